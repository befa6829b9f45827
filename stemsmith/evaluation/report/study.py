"""A comparison of runs as tables for the terminal, as CSV, and as a page."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stemsmith.evaluation.comparison import Difference, format_interval
from stemsmith.evaluation.report.page import render
from stemsmith.evaluation.report.paper_table import PaperTable
from stemsmith.evaluation.report.plots import overlaid_charts, unit_of, with_unit
from stemsmith.evaluation.report.writing import write_texts
from stemsmith.evaluation.runs import RunRecord, Study
from stemsmith.evaluation.scores import labelled
from stemsmith.utils.csv_text import as_csv
from stemsmith.utils.errors import some_of
from stemsmith.utils.tables import align, format_score

Table = list[list[str]]

_MOST_KEYS_ACROSS = 5  # unless there are still more runs
_LONGEST_VALUE = 32


def format_study(study: Study) -> str:
    parts, settings = [], _settings(study)
    beside = {row[0]: row[1:] for row in settings[1:]} if _are_few(study) else {}
    for label, runs in study.groups.items():
        ranking = [["run", labelled(study.figure), "best step", "last step", "time", *(study.keys if beside else [])]]
        ranking += [[run.name, *_figures(run, study.figure), *beside.get(run.name, [])] for run in runs]
        parts.append(f"Scored on {label or 'the validation songs'}:\n{align(ranking)}")
        if tests := [[run.name, *_tested(study.tests[run.name])] for run in runs if run.name in study.tests]:
            heads = [f"against {runs[0].name}", "difference", "95% interval", "wins", "losses", "songs", "verdict"]
            parts.append(align([heads, *tests]))
    parts += [] if _are_few(study) else [align(settings)]
    data = [f"The runs also differ in {', '.join(study.paths)}."] if study.paths else []
    for key, values in _who_had_which(study).items():
        data += [f"  {key} of {some_of(names, 10)}: {value}" for value, names in values.items()]
    return "\n\n".join(filter(None, [*parts, "\n".join(data + study.notes)]))


def write_study_csv(study: Study, path: Path) -> None:
    write_texts({path: _csv(study)})


def write_study_page(study: Study, folder: Path, of_seeds: Sequence[PaperTable] = ()) -> None:
    """Not as `index.html`, so that it may share a folder with a report."""
    page = render(
        "runs.html",
        study=study,
        rankings={label: _ranking_with_verdicts(study, runs) for label, runs in study.groups.items()},
        of_seeds=of_seeds,
        settings=_settings(study) if study.keys else [],
        data=_who_had_which(study),
        charts=overlaid_charts(study),
    )
    write_texts({folder / "runs.html": page, folder / "runs.csv": _csv(study)})


def _ranking_with_verdicts(study: Study, runs: Sequence[RunRecord]) -> Table:
    """The verdict follows the score, so that a phone shows both without scrolling."""
    unit = " (dB)" if unit_of(study.figure) else ""
    heads = ["verdict", f"difference{unit}", f"95% interval{unit}", "songs"] if len(runs) > 1 else []
    rows = [["run", with_unit(study.figure), *heads, "best step", "last step", "time (h:mm:ss)"]]
    for run in runs:
        score, *progress = _figures(run, study.figure)
        verdict = ["not ranked" if score == "-" else "first" if run is runs[0] else "not tested", "", "", ""]
        if test := study.tests.get(run.name):
            verdict = [test.verdict, *_tested(test)[:2], f"{test.wins} won, {test.losses} lost"]
        rows.append([run.name, score, *verdict[: len(heads)], *progress])
    return rows


def _figures(run: RunRecord, figure: str) -> list[str]:
    score, step, steps, seconds = _standing(run, figure)
    clock = "-" if seconds is None else f"{seconds // 3600:.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60 // 1:02.0f}"
    return [format_score(score), "-" if step is None else str(step), str(steps), clock]


def _tested(test: Difference) -> list[str]:
    counts = map(str, (test.wins, test.losses, test.songs))
    return [format_score(test.gain, "+"), format_interval(test), *counts, test.verdict]


def _are_few(study: Study) -> bool:
    return len(study.keys) <= max(_MOST_KEYS_ACROSS, len(study.runs))


def _settings(study: Study) -> Table:
    """A row for each run, or for each key where those are many."""
    names, by_key = [run.name for run in study.runs], [[key, *_shown(study.runs, key)] for key in study.keys]
    if _are_few(study):
        return [list(row) for row in zip(["run", *names], *by_key, strict=True)]
    return [["setting", *names], *by_key]


def _who_had_which(study: Study) -> dict[str, dict[str, list[str]]]:
    """By each key that names data or weights, then by its whole value, the runs that had it."""
    found: dict[str, dict[str, list[str]]] = {key: defaultdict(list) for key in study.paths}
    for key, values in found.items():
        for run in study.runs:
            value = run.settings.get(key) or "none"
            values["; ".join(map(str, value)) if isinstance(value, list) else str(value)].append(run.name)
    return found


def _csv(study: Study) -> str:
    tested = ["difference", "interval_low", "interval_high", "wins", "losses", "songs", "verdict"]
    songs = ["scored_on"] if any(study.groups) else []
    rows: list[list[Any]] = [["run", study.figure, "best_step", "steps", "seconds", *study.keys, *tested]]
    rows[0] += [*study.paths, *songs]
    for label, runs in study.groups.items():
        for run in runs:
            values = {key: _text(value) if isinstance(value, list) else value for key, value in run.settings.items()}
            row = [run.name, *_standing(run, study.figure), *map(values.get, study.keys)]
            if test := study.tests.get(run.name):
                row += [test.gain, *(test.interval or (None, None)), test.wins, test.losses, test.songs, test.verdict]
            else:
                row += [None] * len(tested)
            rows.append([*row, *map(values.get, study.paths), *([label] if songs else [])])
    return as_csv(rows)


def _standing(run: RunRecord, figure: str) -> tuple[float | None, int | None, int, float | None]:
    """The ranked checkpoint's score and step, then the steps and seconds of the whole run so far."""
    history = run.history
    seconds = history.curves["seconds"].get(history.last_step)
    return run.score(figure), run.ranked[0] if run.ranked else None, history.last_step, seconds


def _shown(runs: Sequence[RunRecord], key: str) -> list[str]:
    """Long values lose what they all begin with, then their ends, but only as far as they stay distinct."""
    values = [run.settings.get(key) for run in runs]
    texts = [
        "-" if value is None else f"{value:.12g}" if isinstance(value, float) else _text(value) for value in values
    ]
    long = {text for text in texts if len(text) > _LONGEST_VALUE}
    shared = os.path.commonprefix(list(long)) if len(long) > 1 else ""  # noqa: RUF071  # of any text
    start = max(shared.rfind(" "), shared.rfind("/"), 0)  # at the item or the name in which they differ
    short = {text: f"...{text[start:]}" if start else text for text in long}
    cut = {
        text: rest if len(rest) <= _LONGEST_VALUE else rest[: _LONGEST_VALUE - 3] + "..."
        for text, rest in short.items()
    }
    shown = cut if len(set(cut.values())) == len(long) else short
    return [shown.get(text, text) for text in texts]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
