"""Leaves that know nothing of a run."""
