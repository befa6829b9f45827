"""Runs that differ only in their seed, taken together: each group's mean and deviation, and a test between groups."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from stemsmith.config.loading import resolve_config, separation_chunk
from stemsmith.config.schema import properties_of
from stemsmith.config.stages import first_seed
from stemsmith.evaluation.history import VALID
from stemsmith.evaluation.runs import RunRecord
from stemsmith.models.factory import build_network, has_own_network
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.log import muted

Figures = dict[str, float]
"""By a metric's name, followed by `/<stem>` unless it is the mean over stems."""


class Size(NamedTuple):
    parameters: int
    operations: float
    """To separate a second of audio, without overlap."""


class SeedGroup(NamedTuple):
    name: str
    runs: list[RunRecord]
    figures: list[Figures]
    """For each run."""

    def values(self, figure: str) -> list[float]:
        """Empty unless every run has it, so that no mean is over fewer runs than the table says."""
        return [found[figure] for found in self.figures] if all(figure in found for found in self.figures) else []

    def size(self) -> Size | None:
        """None for a network that only the user's code can build."""
        import torch  # slow to import

        from stemsmith.models.operations import count_operations

        with suppress(UserError), muted():
            config = resolve_config(self.runs[0].history.folder / "config.yaml")
            if not has_own_network(config):
                with torch.device("meta"):
                    network = build_network(config).eval()
                samples = separation_chunk(config)
                operations = count_operations(network, config, samples, backward=False)
                parameters = sum(weight.numel() for weight in network.parameters() if weight.requires_grad)
                return Size(parameters, operations * config.audio.sample_rate / samples)
        return None


class Gap(NamedTuple):
    """Between two groups' means."""

    difference: float
    interval: tuple[float, float] | None
    """Welch's, at 95%. None where a group has a single run."""

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "needs more seeds"
        return "better" if self.interval[0] > 0 else "worse" if self.interval[1] < 0 else "tie"


def gap_between(first: Sequence[float], other: Sequence[float]) -> Gap:
    from scipy import stats  # slow to import

    difference = fmean(other) - fmean(first)
    if min(len(first), len(other)) < 2:
        return Gap(difference, None)
    if not (stdev(first) or stdev(other)):
        return Gap(difference, (difference, difference))
    low, high = stats.ttest_ind(other, first, equal_var=False).confidence_interval()
    return Gap(difference, (float(low), float(high)))


def seed_groups(runs: Sequence[RunRecord], figure: str, report: str | None = None) -> tuple[list[SeedGroup], list[str]]:
    """Best first, with notes. `report` names a folder in each run whose `scores.json` stands in for its validation."""
    alike: dict[str, dict[int, RunRecord]] = defaultdict(dict)
    repeats = []
    for run in sorted((run for run in runs if run.ranked), key=lambda run: run.name):
        seed = first_seed(run.settings.get("run.seed") or 0, run.settings.get("run.stage") or 1)
        if alike[_recipe(run)].setdefault(seed, run) is not run:
            repeats.append(run.name)
    members = [list(by_seed.values()) for by_seed in alike.values()]
    scored = {run.name: _reported(run, report) if report else _validated(run) for group in members for run in group}
    groups = [
        SeedGroup(name, group, [scored[run.name][0] for run in group])
        for name, group in zip(_names(members), members, strict=True)
    ]
    groups.sort(key=lambda group: (not group.values(figure), -fmean(group.values(figure) or [0])))
    notes = (
        [f"These runs are left out of the groups, because they repeat another run's seed: {some_of(repeats, 10)}."]
        if repeats
        else []
    )
    if len({songs for _, songs in scored.values() if songs}) > 1:
        notes.append("The runs were not all scored on the same songs, so these groups cannot be compared fairly.")
    if uneven := [group.name for group in groups if len({run.history.last_step for run in group.runs}) > 1]:
        notes.append(f"Not all runs of these groups took the same number of steps: {some_of(uneven, 10)}.")
    return groups, notes


def _recipe(run: RunRecord) -> str:
    """All that shaped the run but its seed. A later stage's start is the run's own earlier one."""
    own = {"run.seed", *(["run.start_check_point"] if (run.settings.get("run.stage") or 1) > 1 else [])}
    kept = {
        key: value
        for key, value in run.settings.items()
        if key not in own and (properties_of(key).locates == "input" or not properties_of(key).per_machine)
    }
    return json.dumps(kept | {"ranks": len(run.settings.get("run.device_ids") or [0])}, sort_keys=True, default=str)


def _names(groups: Sequence[Sequence[RunRecord]]) -> list[str]:
    """What each group's folders begin with, where that tells the groups apart. Else its first run's name."""
    stems = [os.path.commonprefix([run.name for run in group]) for group in groups]  # noqa: RUF071  # of any text
    names = [stem.removesuffix("seed").removesuffix("seed_").rstrip("_-/\\. ") for stem in stems]
    return [
        name if name and names.count(name) == 1 else group[0].name for name, group in zip(names, groups, strict=True)
    ]


def _validated(run: RunRecord) -> tuple[Figures, frozenset[str]]:
    """The figures of the weights that the run's folder loads, and the songs that they cover."""
    assert run.ranked
    step, prefix = run.ranked[0], f"{VALID[run.ranked[1]]}/"
    curves = ((name, curve) for name, curve in run.history.curves.items() if name.startswith(prefix))
    figures = {name.removeprefix(prefix): curve[step] for name, curve in curves if step in curve}
    return figures, frozenset((run.by_song or {}).get("songs", ()))


def _reported(run: RunRecord, report: str) -> tuple[Figures, frozenset[str]]:
    file = Path(run.history.folder, report, "scores.json")
    advice = f"Write it with valid.py --start_check_point {run.history.folder} --report {file.parent}."
    try:
        scores: dict[str, Any] = json.loads(file.read_bytes())
        figures = dict(scores["mean"])
        for stem, metrics in scores["stems"].items():
            figures |= {f"{metric}/{stem}".casefold(): value for metric, value in metrics.items()}
        return {name: float(value) for name, value in figures.items() if value is not None}, frozenset(scores["songs"])
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. {advice}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} does not hold scores by stem. {advice}") from error
