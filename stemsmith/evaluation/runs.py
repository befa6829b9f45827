"""Run folders side by side: which is best, by how much, and what was set differently."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from stemsmith.config.loading import read_config, resolve_config
from stemsmith.evaluation.comparison import Difference, Report, compare, report_of
from stemsmith.evaluation.history import METRICS_FILE, History
from stemsmith.metrics.table import metrics_to_score
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.fields import plain
from stemsmith.utils.log import muted
from stemsmith.utils.names import dotted_items, matches_any

_CONFIG_FILE = "config.yaml"
_PATHS = ("run.*_path", "run.start_check_point", "run.lora_checkpoint_peft", "run.teacher", "run.held_out")
_NO_SETTINGS = ("run.results_path", "run.resume_from")
_BY_SONG = "The paired test averages each song first. As some stems are silent, it differs a little from the scores."


class RunRecord(NamedTuple):
    name: str
    settings: dict[str, Any]
    """By dotted key."""
    history: History
    monitored: str
    best: tuple[int, str] | None
    """The best checkpoint's step and weights."""

    def score(self, figure: str) -> float | None:
        """Of the best checkpoint, whichever figure chose it."""
        return self.history.scores(figure, self.best[1]).get(self.best[0]) if self.best else None


class Study(NamedTuple):
    figure: str
    """What ranks the runs: a metric, followed by `/<stem>` unless it is the mean over stems."""
    runs: list[RunRecord]
    """Best first."""
    keys: list[str]
    """The settings that differ."""
    tests: dict[str, Difference]
    """By name, a run against the best."""
    notes: list[str]


def is_run(folder: Path) -> bool:
    return all(os.path.isfile(folder / it) for it in (_CONFIG_FILE, METRICS_FILE))  # noqa: PTH113  # never raises


def runs_in(path: Path) -> list[Path]:
    """A run folder itself, or a sweep's trials."""
    return [path] if is_run(path) else sorted(filter(is_run, path.glob("*")))


def read_run(folder: Path, name: str) -> RunRecord:
    written = read_config(folder / _CONFIG_FILE)
    settings = dict(dotted_items(written))
    with suppress(UserError), muted():  # so that a key which a later release added is no difference
        settings = dict(dotted_items(plain(resolve_config(written)))) | settings
    metric, stem = settings.get("run.metric_for_scheduler") or "sdr", settings.get("run.stem_for_scheduler")
    monitored, history = f"{metric}/{stem}".casefold() if stem else metric, History.read(folder)
    return RunRecord(name, settings, history, monitored, history.best(monitored))


def compare_runs(folders: Sequence[Path], metric: str | None = None) -> Study:
    """Each run is represented by its best checkpoint. Every metric rises with quality."""
    runs = [read_run(folder, name) for folder, name in _names(folders).items()]
    monitored = list(dict.fromkeys(run.monitored for run in runs))
    figure = metrics_to_score(metric)[-1] if metric else monitored[0] if len(monitored) == 1 else "sdr"
    runs.sort(key=lambda run: ((score := run.score(figure)) is None, -(score or 0)))
    if metric and runs[0].score(figure) is None and any(run.best for run in runs):
        raise UserError(f"No run has scored {metric}. Leave --metric out, or use valid.py --metrics {metric} --report.")

    every_key = dict.fromkeys(key for run in runs for key in run.settings if key not in _NO_SETTINGS)
    keys = [key for key in every_key if any(run.settings.get(key) != runs[0].settings.get(key) for run in runs)]
    paths = [key for key in keys if matches_any(key, _PATHS)]
    notes = [f"The runs also differ in {', '.join(paths)}."] if paths else []
    if len(monitored) > 1:
        notes.append(f"The runs chose their best checkpoints by {' or '.join(monitored)}. They are ranked by {figure}.")
    notes += [f"{it.name} branches from {parent}." for it in runs if (parent := it.settings.get("run.resume_from"))]
    tests, remarks = _paired_tests(runs, figure)
    return Study(figure, runs, [key for key in keys if key not in paths], tests, notes + remarks)


def _paired_tests(runs: Sequence[RunRecord], figure: str) -> tuple[dict[str, Difference], list[str]]:
    """Each run against the first, with notes on what was left out, and on why a run has no test."""
    tests, notes, untested = {}, [], defaultdict(list)
    for run in runs:
        if (score := run.score(figure)) is None:
            untested[f"Not scored by {figure}" if run.best else "No validation yet"].append(run.name)
        elif run is runs[0]:
            top = score
        elif isinstance(test := _against_the_best(runs[0], run, figure), str):
            untested[test].append(run.name)
        else:
            tests[run.name], left_out = test
            notes += left_out or ([] if abs(tests[run.name].gain - (score - top)) < 0.005 else [_BY_SONG])
    return tests, [*dict.fromkeys(notes), *(f"{why}: {some_of(names, 10)}." for why, names in untested.items())]


def _names(folders: Sequence[Path]) -> dict[Path, str]:
    """Each folder once, less what all their paths begin with."""
    places = {os.path.abspath(it): it for it in {it.resolve(): it for it in folders}.values()}  # noqa: PTH100
    with suppress(ValueError):  # on different drives
        shared = os.path.commonpath([Path(it).parent for it in places])
        return {folder: os.path.relpath(place, shared) for place, folder in places.items()}
    return {folder: place for place, folder in places.items()}


def _against_the_best(best: RunRecord, run: RunRecord, figure: str) -> tuple[Difference, list[str]] | str:
    """The paired test with what it left out, or the reason why there is none."""
    metric, _, stem = figure.partition("/")
    first, second = _by_song(best, metric), _by_song(run, metric)
    if first is None or second is None:
        whose = f"{best.name} keeps" if first is None else "these keep"
        return f"No paired test, as {whose} no scores by song (compare reports from valid.py instead)"
    if first.songs.keys() != second.songs.keys():
        return f"No paired test, and no fair ranking, as these scored other songs than {best.name}"
    with suppress(UserError, KeyError):  # nothing is left to pair
        stems, mean, _, left_out = compare(first, second)
        return (stems[stem], []) if stem else (mean, left_out)
    return f"No paired test, and no fair ranking, as these scored other stems or passages than {best.name}"


def _by_song(run: RunRecord, metric: str) -> Report | None:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        return report_of(run.name, run.history.marked[1], metric) if run.history.marked else None
    return None
