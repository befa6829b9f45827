"""The separators: a folder for each family, the blocks that they share, and the factory."""
