"""Weights and adapters on disk, and how they get into a network and out of it."""
