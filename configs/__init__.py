"""YAML recipes, found by name."""
