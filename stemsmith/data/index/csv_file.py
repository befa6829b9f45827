"""Dataset type 3: a CSV file with the columns `instrum` and `path`, however it was saved."""

from pathlib import Path
from unicodedata import normalize

from stemsmith.utils.csv_text import read_rows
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
        raise UserError(
            f"{table} gives no audio: {cause}. A relative path starts at the table's folder, or else at the working "
            "folder."
        )
    return rows, missing


def _cells(table: Path) -> list[tuple[int, str, str]]:
    rows = read_rows(
        table, lambda it: "path" in it and not set(it).isdisjoint(_STEM_HEADERS), " --dataset_type 3 takes a CSV file."
    )
    if rows is None:
        raise UserError(
            f"{table} has no header with the columns instrum and path, or is a spreadsheet and must be saved as CSV. "
            "Add the line: instrum,path"
        )
    cells = [
        (line, next((row[it] for it in _STEM_HEADERS if it in row), ""), row.get("path", "")) for line, row in rows
    ]
    return [it for it in cells if it[2].casefold() != "path"]  # two tables, joined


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
