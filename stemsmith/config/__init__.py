"""The config: YAML, its keys and its checks. Nothing here imports torch."""
