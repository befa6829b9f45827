"""What the generated pages share."""

import re
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([cell.replace("|", r"\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def as_text(help_text: str) -> str:
    """Help is written for a terminal, where `<song>` is no tag and `*` no emphasis. Code in backticks is left alone."""
    pieces = re.split(r"(`[^`]*`)", " ".join(help_text.split()))
    return "".join(piece if piece[:1] == "`" else piece.replace("<", "&lt;").replace("*", r"\*") for piece in pieces)
