"""Scoring a separator on songs with known stems."""
