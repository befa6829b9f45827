"""Scores as tables for the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stemsmith.evaluation.scores import Averages, Metrics, Scores, folders_apart, labelled
from stemsmith.utils.errors import counted, some_of
from stemsmith.utils.tables import align, format_score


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


def _sdr_table(columns: Mapping[str, Scores]) -> str:
    first = next(iter(columns.values()))
    shown: list[Averages] = [*columns.values(), first["baseline"]]

    def stem_row(name: str, remark: str = "") -> list[str]:
        covered = f"{first['song_counts'][name]} of {len(first['songs'])}"
        return [
            name + remark,
            *(format_score(it["stems"][name]["sdr"]) for it in shown),
            first["baseline_kind"][name],
            covered,
        ]

    rows = [
        ["SDR (dB)", *columns, "do nothing", "by giving", "songs"],
        *(stem_row(name) for name in first["stems"] if name not in first["outside_mean"]),
        ["mean", *(format_score(it["mean"]["sdr"]) for it in shown), "", ""],
        *(stem_row(name, " (not in mean)") for name in first["outside_mean"]),
    ]
    return "\n".join([align(rows), *_remarks(first)])


def _remarks(scores: Scores) -> Iterator[str]:
    if names := scores["degradations"]:
        yield f"The songs were degraded first ({', '.join(names)}), so these scores do not compare with clean ones."
    for stem, songs in scores["equal_to_input"].items():
        yield (
            f"The score of {stem} leaves out {counted(len(songs), 'song')} whose input already equals that stem: "
            f"{some_of(songs)}."
        )


def _metric_table(title: str, metrics: Sequence[str], scores: Mapping[str, Any], nothing: Metrics | None = None) -> str:
    columns = [*scores["stems"].items(), ("mean", scores["mean"]), *([("do nothing", nothing)] if nothing else [])]
    rows = ([labelled(metric), *(format_score(it.get(metric)) for _, it in columns)] for metric in metrics)
    return align([[title, *(name for name, _ in columns)], *rows])
