"""Scores as tables for the terminal, and as files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stemsmith.evaluation.report.excerpts import find_excerpts, remove_excerpts
from stemsmith.evaluation.report.page import folders_apart, render_page
from stemsmith.evaluation.scores import Averages, Metrics, Scores, labelled
from stemsmith.utils.csv_text import as_csv
from stemsmith.utils.errors import counted
from stemsmith.utils.outputs import output_files
from stemsmith.utils.tables import align

if TYPE_CHECKING:
    from stemsmith.checkpoints.identity import Identity


def format_table(columns: Mapping[str, Scores]) -> str:
    """One column for each set of scores on the same songs, beside what doing nothing scores.

    Further metrics and separate folders follow in tables of their own.
    """
    tables = [_sdr_table(columns)]
    for name, scores in columns.items():
        if further := [metric for metric in scores["mean"] if metric != "sdr"]:
            tables.append(_metric_table(name, further, scores, scores["baseline"]["mean"]))
        for label, part in folders_apart(scores).items():
            title = f"{name} on {label} ({counted(len(part['songs']), 'song')})"
            tables.append(_metric_table(title, list(scores["mean"]), part))
    return "\n\n".join(tables)


def write_report(scores: Scores, folder: Path, checkpoints: Sequence["Identity"] = (), subject: str = "") -> None:
    """The page plays what `write_excerpts` wrote for these scores. `subject` is shown after the checkpoints."""
    excerpts = find_excerpts(folder, scores["songs"])
    texts = {
        "scores.json": json.dumps(scores, indent=1, ensure_ascii=False) + "\n",
        "scores.csv": _csv(scores),
        "index.html": render_page(scores, excerpts.values(), checkpoints, subject),
    }
    write_texts({folder / name: text for name, text in texts.items()})
    remove_excerpts(folder, keep=excerpts)


def write_texts(texts: Mapping[Path, str]) -> None:
    with output_files(list(texts)) as files:
        for file, text in zip(files, texts.values(), strict=True):
            file.write(text.encode(errors="backslashreplace"))  # names need not be valid Unicode


def _sdr_table(columns: Mapping[str, Scores]) -> str:
    first = next(iter(columns.values()))
    shown: list[Averages] = [*columns.values(), first["baseline"]]

    def stem_row(name: str, remark: str = "") -> list[str]:
        covered = f"{first['song_counts'][name]} of {len(first['songs'])}"
        return [
            name + remark,
            *(_figure(it["stems"][name]["sdr"]) for it in shown),
            first["baseline_kind"][name],
            covered,
        ]

    rows = [
        ["SDR (dB)", *columns, "do nothing", "which is", "songs"],
        *(stem_row(name) for name in first["stems"] if name not in first["outside_mean"]),
        ["mean", *(_figure(it["mean"]["sdr"]) for it in shown), "", ""],
        *(stem_row(name, " (not in mean)") for name in first["outside_mean"]),
    ]
    return align(rows)


def _metric_table(title: str, metrics: Sequence[str], scores: Mapping[str, Any], nothing: Metrics | None = None) -> str:
    columns = [*scores["stems"].items(), ("mean", scores["mean"]), *([("do nothing", nothing)] if nothing else [])]
    rows = ([labelled(metric), *(_figure(it.get(metric)) for _, it in columns)] for metric in metrics)
    return align([[title, *(name for name, _ in columns)], *rows])


def _csv(scores: Scores) -> str:
    metrics = list(dict.fromkeys(["sdr", *scores["mean"]]))
    figures = [prefix + metric for metric in metrics for prefix in ("", "baseline_")]
    folders = {song: [label] for label, part in folders_apart(scores).items() for song in part["songs"]}
    rows: list[list[object]] = [["song", "stem", *figures, *(["folder"] if folders else [])]]
    for song, stems in scores["songs"].items():
        for stem, achieved in stems.items():
            both = achieved, scores["baseline"]["songs"][song][stem]
            rows.append([song, stem, *(it.get(metric) for metric in metrics for it in both), *folders.get(song, [])])
    return as_csv(rows)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
