"""The separators: one band-split network, its parts and its factory."""
