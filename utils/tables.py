"""Tables for the terminal."""

from collections.abc import Sequence


def align(rows: Sequence[Sequence[str]]) -> str:
    """Labels to the left, and figures to the right."""
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "   ".join([label.ljust(label_width), *map(str.rjust, cells, widths)]).rstrip() for label, *cells in rows
    )


def format_score(score: float | None, sign: str = "") -> str:
    """To two places, and never as -0.00. Give a `sign` of + for a difference."""
    return "-" if score is None else f"{round(score, 2) + 0.0:{sign}.2f}"
