"""Optimizers, schedules and the moving average."""
