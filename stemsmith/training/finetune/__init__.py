"""Starting from another model's weights, or from its stems."""
