"""Scores as tables, files and a page."""
