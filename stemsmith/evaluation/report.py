"""Scores as a table for the terminal, and as files."""

import csv
import io
import json
from collections.abc import Mapping
from pathlib import Path

from stemsmith.evaluation.scores import Averages, Scores
from stemsmith.utils.files import write_text
from stemsmith.utils.tables import align


def format_table(columns: Mapping[str, Scores]) -> str:
    """One column for each set of scores on the same songs, beside what doing nothing scores."""
    first = next(iter(columns.values()))
    shown: list[Averages] = [*columns.values(), first["baseline"]]

    def stem_row(name: str, remark: str = "") -> list[str]:
        covered = f"{first['song_counts'][name]} of {len(first['songs'])}"
        return [name + remark, *(_decibels(it["stems"][name]["sdr"]) for it in shown), covered]

    rows = [
        ["SDR (dB)", *columns, "do nothing", "songs"],
        *(stem_row(name) for name in first["stems"] if name not in first["outside_mean"]),
        ["mean", *(_decibels(it["mean"]["sdr"]) for it in shown), ""],
        *(stem_row(name, " (not in mean)") for name in first["outside_mean"]),
    ]
    return align(rows)


def write_report(scores: Scores, folder: Path, run_folder: Path | None = None) -> None:
    write_text(folder / "scores.json", json.dumps(scores, indent=1, ensure_ascii=False) + "\n")
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["song", "stem", "sdr", "baseline_sdr"])
    for song, stems in scores["songs"].items():
        for stem, metrics in stems.items():
            nothing = scores["baseline"]["songs"][song][stem]
            writer.writerow([_as_text(song), _as_text(stem), metrics["sdr"], nothing["sdr"]])
    write_text(folder / "scores.csv", table.getvalue())


def _decibels(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
