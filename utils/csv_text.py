"""CSV as spreadsheets save it and read it."""

import csv
import io
from collections.abc import Callable, Iterable
from pathlib import Path

from stemsmith.utils.errors import UserError


def read_rows(
    table: Path, is_header: Callable[[list[str]], bool], advice: str = ""
) -> list[tuple[int, dict[str, str]]] | None:
    """Each row's line, and its cells by lower-case column. None without a header. `advice` is for a missing file."""
    text = _text(table, advice)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != "\t")
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            for row in rows:  # a title may stand above the header
                if is_header(header := [cell.casefold() for cell in row]):
                    return [(reader.line_num, dict(zip(header, it, strict=False))) for it in rows if any(it)]
        except csv.Error as error:
            raise UserError(f"{table}, line {reader.line_num} is not CSV ({error}). Save it as CSV again.") from error
    return None


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    table = io.StringIO()
    csv.writer(table).writerows([as_text(it) if isinstance(it, str) else it for it in row] for row in rows)
    return table.getvalue()


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _text(table: Path, advice: str) -> str:
    from bs4 import UnicodeDammit  # slow to import

    try:
        content = table.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {table}: {error.strerror}.{advice}") from error
    # A BOM comes first. The last is Excel's plain CSV; a wrong guess shows as a missing file.
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
