"""Run folders side by side: which is best, by how much, and what was set differently."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from stemsmith.config.effect_sections import validation_effects
from stemsmith.config.loading import read_config, resolve_config
from stemsmith.config.schema import properties_of
from stemsmith.evaluation.comparison import Difference, Report, compare, report_of, scored_on
from stemsmith.evaluation.history import METRICS_FILE, VALID, History
from stemsmith.metrics.table import metrics_to_score
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.fields import plain
from stemsmith.utils.log import muted
from stemsmith.utils.names import dotted_items

_CONFIG_FILE = "config.yaml"
_APART = "Runs whose validation songs were not degraded alike are ranked apart, as their scores cannot be compared."
_BY_SONG = (
    "The paired test averages each song's stems first. Some stems are silent, so its differences are not exactly "
    "those of the scores."
)


class RunRecord(NamedTuple):
    name: str
    settings: dict[str, Any]
    """By dotted key."""
    history: History
    monitored: str
    best: tuple[int, str] | None
    """The best checkpoint's step and weights."""

    @property
    def ranked(self) -> tuple[int, str] | None:
        """The step and weights that the folder loads: the best checkpoint's, or else the last one's."""
        return self.best or self.history.last(self.monitored)

    @property
    def by_song(self) -> dict[str, Any] | None:
        """What the run recorded of those weights' scores, under the names of `scores.json`."""
        mark = self.history.marks.get(self.ranked[0]) if self.ranked else None
        return mark if mark and self.ranked and mark["weights"] == self.ranked[1] else None

    @property
    def degradations(self) -> dict[str, dict[str, Any]]:
        """By each effect that its validation songs went through, the settings that shaped it."""
        # Only the record tells whether recorded pairs were spared the reverb. Earlier releases have only the config.
        return {} if (self.by_song or {}).get("degradations") == [] else validation_effects(self.settings)

    def score(self, figure: str) -> float | None:
        """Of the weights that are ranked, whichever figure chose them."""
        return self.history.scores(figure, self.ranked[1]).get(self.ranked[0]) if self.ranked else None


class Study(NamedTuple):
    figure: str
    """What ranks the runs: a metric, followed by `/<stem>` unless it is the mean over stems."""
    groups: dict[str, list[RunRecord]]
    """By what they were scored on, the runs that can be ranked together, best first. Unnamed if all were on clean."""
    keys: list[str]
    """The settings that differ, other than paths."""
    paths: list[str]
    """The settings that differ and say which data or weights a run had."""
    tests: dict[str, Difference]
    """By name, a run against the best of its group."""
    notes: list[str]

    @property
    def runs(self) -> list[RunRecord]:
        return [run for group in self.groups.values() for run in group]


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
    """Each run is represented by the checkpoint that its folder loads. Every metric rises with quality."""
    runs = [read_run(folder, name) for folder, name in _names(folders).items()]
    monitored = list(dict.fromkeys(run.monitored for run in runs))
    scored = [name for run in runs for name in run.settings.get("run.metrics") or ()]
    figure = metrics_to_score([metric], scored)[-1] if metric else monitored[0] if len(monitored) == 1 else "sdr"
    if metric and all(run.score(figure) is None for run in runs) and any(run.ranked for run in runs):
        raise UserError(f"No run has scored {metric}. Leave --metric out, or use valid.py --metrics {metric} --report.")
    groups = _by_degradations(runs)
    for group in groups.values():
        group.sort(key=lambda run: (run.score(figure) is None, -(run.score(figure) or 0)))
    runs = [run for group in groups.values() for run in group]

    every_key = dict.fromkeys(key for run in runs for key in run.settings if properties_of(key).locates != "run")
    keys = [key for key in every_key if any(run.settings.get(key) != runs[0].settings.get(key) for run in runs)]
    paths = [key for key in keys if properties_of(key).locates]
    notes = [_APART] if len(groups) > 1 else []
    if len(monitored) > 1:
        notes.append(f"The runs chose their best checkpoints by {' or '.join(monitored)}. They are ranked by {figure}.")
    notes += [f"{run.name} branches from {parent}." for run in runs if (parent := run.settings.get("run.resume_from"))]
    if names := [run.name for run in runs if run.ranked and not run.best]:
        notes.append(
            f"These runs have no best checkpoint, so they are ranked by their last weights: {some_of(names, 10)}."
        )
    if names := [run.name for run in runs if run.ranked and not run.history.has_checkpoints]:
        notes.append(
            f"These runs have no checkpoint at all, so their scores come from their logs: {some_of(names, 10)}."
        )
    tests: dict[str, Difference] = {}
    for group in groups.values():
        found, remarks = _paired_tests(group, figure)
        tests |= found
        notes += remarks
    return Study(figure, groups, [key for key in keys if key not in paths], paths, tests, list(dict.fromkeys(notes)))


def _by_degradations(runs: Sequence[RunRecord]) -> dict[str, list[RunRecord]]:
    """Clean songs come first, and the rest in the order given, so that the order says nothing about the scores."""
    if not any(run.degradations for run in runs):
        return {"": list(runs)}
    alike = defaultdict(list)
    for run in sorted(runs, key=lambda run: bool(run.degradations)):
        alike[json.dumps(run.degradations, sort_keys=True, default=str)].append(run)
    labels = [scored_on(list(group[0].degradations)) for group in alike.values()]
    groups, seen = {}, Counter[str]()
    for label, group in zip(labels, alike.values(), strict=True):
        seen[label] += 1
        groups[f"{label} (setting {seen[label]})" if labels.count(label) > 1 else label] = group
    return groups


def _paired_tests(runs: Sequence[RunRecord], figure: str) -> tuple[dict[str, Difference], list[str]]:
    """Each run against the first, with notes on what was left out, and on why a run has no test."""
    tests, notes, untested = {}, [], defaultdict(list)
    for run in runs:
        if (score := run.score(figure)) is None:
            untested[_why_unscored(run, figure)].append(run.name)
        elif run is runs[0]:
            top = score
        elif isinstance(test := _against_the_best(runs[0], run, figure), str):
            untested[test].append(run.name)
        else:
            tests[run.name], left_out = test
            notes += left_out or ([] if abs(tests[run.name].gain - (score - top)) < 0.005 else [_BY_SONG])
    return tests, [*notes, *(f"{why}: {some_of(names, 10)}." for why, names in untested.items())]


def _why_unscored(run: RunRecord, figure: str) -> str:
    if run.ranked:
        return f"These runs were not scored by {figure}"
    if any(run.history.scores("sdr", weights) for weights in VALID):
        return "These runs are not ranked, because none of their checkpoints has a score"
    return "These runs have not validated yet"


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
        whose = f"{best.name} keeps" if first is None else "they keep"
        return f"These runs cannot be tested, because {whose} no scores by song (compare reports from valid.py instead)"
    if first.songs.keys() != second.songs.keys():
        return f"These runs cannot be tested or fairly ranked, because they validated on other songs than {best.name}"
    with suppress(UserError, KeyError):  # nothing is left to pair
        stems, mean, _, left_out = compare(first, second)
        return (stems[stem], []) if stem else (mean, left_out)
    return (
        "These runs cannot be tested or fairly ranked, because they validated on other stems or passages than "
        f"{best.name}"
    )


def _by_song(run: RunRecord, metric: str) -> Report | None:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        record = run.by_song and run.by_song | {"degradations": list(run.degradations)}  # earlier releases lack them
        return report_of(run.name, record, metric) if record else None
    return None
