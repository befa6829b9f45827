"""The scores of an estimate against its reference."""
