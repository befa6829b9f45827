"""From song folders to batches."""
