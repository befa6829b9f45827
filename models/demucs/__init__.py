"""Hybrid Transformer Demucs, the fourth version of Demucs."""
