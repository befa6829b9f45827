"""A comparison of runs as tables for the terminal, as CSV, and as a page."""

import json
from pathlib import Path
from typing import Any

from stemsmith.evaluation.comparison import format_interval
from stemsmith.evaluation.report.page import render
from stemsmith.evaluation.report.plots import overlaid_charts
from stemsmith.evaluation.report.writing import write_texts
from stemsmith.evaluation.runs import RunRecord, Study
from stemsmith.evaluation.scores import labelled
from stemsmith.utils.csv_text import as_csv
from stemsmith.utils.tables import align

Table = list[list[str]]

_MOST_KEYS_ACROSS = 5  # unless there are still more runs
_LONGEST_VALUE = 32


def format_study(study: Study) -> str:
    tables = [align(it) for it in _tables(study) if it]
    return "\n\n".join(filter(None, [*tables, "\n".join(study.notes)]))


def write_study_csv(study: Study, path: Path) -> None:
    write_texts({path: _csv(study)})


def write_study_page(study: Study, folder: Path) -> None:
    """Not as `index.html`, so that it may share a folder with a report."""
    ranking, settings, tests = _tables(study)
    charts = overlaid_charts(study.runs, study.figure)
    page = render("runs.html", study=study, ranking=ranking, settings=settings, tests=tests, charts=charts)
    write_texts({folder / "runs.html": page, folder / "runs.csv": _csv(study)})


def _tables(study: Study) -> tuple[Table, Table, Table]:
    """The ranking; the settings, where they are too many to go beside it; the paired tests."""
    across = study.keys if len(study.keys) <= max(_MOST_KEYS_ACROSS, len(study.runs)) else []
    ranking = [["run", labelled(study.figure), "at step", "of", "time", *across]]
    for run in study.runs:
        score, step, steps, seconds = _standing(run, study.figure)
        figures = ["-" if score is None else f"{score:.2f}", "-" if step is None else str(step), str(steps)]
        clock = (
            "-" if seconds is None else f"{seconds // 3600:.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60 // 1:02.0f}"
        )
        ranking.append([run.name, *figures, clock, *(_shown(run.settings.get(key)) for key in across)])

    down = [[key, *(_shown(run.settings.get(key)) for run in study.runs)] for key in study.keys if not across]
    settings = [["setting", *(run.name for run in study.runs)], *down]
    tests = [[f"against {study.runs[0].name}", "difference", "95% interval", "wins", "losses", "songs", "verdict"]]
    for name, it in study.tests.items():
        tests.append(
            [name, f"{it.gain:+.2f}", format_interval(it), *map(str, (it.wins, it.losses, it.songs)), it.verdict]
        )
    return ranking, settings if down else [], tests if study.tests else []


def _csv(study: Study) -> str:
    tested = ["difference", "interval_low", "interval_high", "wins", "losses", "songs", "verdict"]
    rows: list[list[Any]] = [["run", study.figure, "best_step", "steps", "seconds", *study.keys, *tested]]
    for run in study.runs:
        values = (run.settings.get(key) for key in study.keys)
        row = [run.name, *_standing(run, study.figure), *(_text(it) if isinstance(it, list) else it for it in values)]
        if it := study.tests.get(run.name):
            row += [it.gain, *(it.interval or (None, None)), it.wins, it.losses, it.songs, it.verdict]
        rows.append(row + [None] * (len(rows[0]) - len(row)))
    return as_csv(rows)


def _standing(run: RunRecord, figure: str) -> tuple[float | None, int | None, int, float | None]:
    """The best checkpoint's score and step, then the steps and seconds of the whole run so far."""
    history = run.history
    seconds = history.curves["seconds"].get(history.last_step)
    return run.score(figure), run.best[0] if run.best else None, history.last_step, seconds


def _shown(value: Any) -> str:
    text = "-" if value is None else f"{value:g}" if isinstance(value, float) else _text(value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
