"""From a dataset as it lies on disk to its songs."""
