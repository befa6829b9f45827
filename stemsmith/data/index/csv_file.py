"""Dataset type 3: a CSV file with the columns `instrum` and `path`, however it was saved."""

import csv
import io
from pathlib import Path
from unicodedata import normalize

from stemsmith.utils.errors import UserError

_STEM_HEADERS = ("instrum", "instrument", "stem")


def read_table(table: Path) -> tuple[list[tuple[str, Path]], list[str]]:
    """Each row's stem and file, and the rows whose file is not there."""
    rows, missing = [], []
    for line, stem, cell in _cells(table):
        if not (stem and cell):
            raise UserError(f"{table}, line {line} has no {'path' if stem else 'instrum'}. Fill it in, or delete it.")
        if file := _locate(cell, table.parent):
            rows.append((stem, file))
        else:
            missing.append(f"line {line} ({cell})")
    if not rows:
        cause = f"none of its files is there, as on {missing[0]}" if missing else "it has only a header"
        raise UserError(f"{table} gives no audio: {cause}. A relative path starts at the table's folder, or here.")
    return rows, missing


def _cells(table: Path) -> list[tuple[int, str, str]]:
    text = _text(table)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != "\t")
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            for row in rows:  # a title may stand above the header
                header = [cell.casefold() for cell in row]
                if "path" in header and (stem := next((it for it in _STEM_HEADERS if it in header), None)):
                    named = ((reader.line_num, dict(zip(header, it, strict=False))) for it in rows if any(it))
                    cells = [(line, it.get(stem, ""), it.get("path", "")) for line, it in named]
                    return [it for it in cells if it[2].casefold() != "path"]  # two tables, joined
        except csv.Error as error:
            raise UserError(f"{table}, line {reader.line_num} is not CSV ({error}). Save it as CSV again.") from error
    raise UserError(
        f"{table} has no header with the columns instrum and path, or is a spreadsheet and must be saved as CSV. "
        "Add the line: instrum,path"
    )


def _text(table: Path) -> str:
    from bs4 import UnicodeDammit  # slow to import

    try:
        content = table.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {table}: {error.strerror}. --dataset_type 3 takes a CSV file.") from error
    # A BOM comes first. The last is Excel's plain CSV; a wrong guess shows as a missing file.
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def _locate(cell: str, folder: Path) -> Path | None:
    slashed = cell.replace("\\", "/")
    for spelling in dict.fromkeys((cell, slashed, normalize("NFC", slashed), normalize("NFD", slashed))):
        try:
            path = Path(spelling).expanduser()
            if found := next(filter(Path.is_file, (folder / path, path)), None):
                return found
        except (OSError, RuntimeError, ValueError):  # not a name that this system allows
            continue
    return None
