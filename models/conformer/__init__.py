"""MSST's plain conformer, whose tokens are whole frames."""
