"""Where marks go, in percent of a plot. The page draws them, so they follow its width and its colours."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

Points = Sequence[Sequence[float]]

_MOST_POINTS = 300
_CHARTS = {
    "Training loss": {"train/loss": "loss"},
    "Validation SDR (dB)": {"valid/sdr": "raw weights", "valid_ema/sdr": "averaged"},
}


class Axis(NamedTuple):
    ticks: list[float]

    @classmethod
    def around(cls, values: Sequence[float]) -> "Axis":
        """A few round numbers that enclose the values."""
        low, high = min(values, default=0), max(values, default=0)
        if math.isclose(low, high, abs_tol=1e-9):
            low, high = low - 1, high + 1
        decade = 10 ** math.floor(math.log10((high - low) / 5))
        step = next(it * decade for it in (1, 2, 5, 10, 20) if it * decade * 5 >= high - low)
        return cls([step * number for number in range(math.floor(low / step), math.ceil(high / step) + 1)])

    def percent(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    lines: dict[str, Points]


def training_charts(metrics_file: Path) -> list[Chart]:
    history, charts = _read_history(metrics_file), []
    for title, labels in _CHARTS.items():
        if lines := {label: _thinned(history[key]) for key, label in labels.items() if key in history}:
            steps, values = zip(*(point for line in lines.values() for point in line), strict=True)
            charts.append(Chart(title, Axis.around([0, *steps]), Axis.around(values), lines))
    return charts


def _read_history(path: Path) -> dict[str, list[tuple[float, float]]]:
    history = defaultdict(list)
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # cut short by a kill, or not ours
            row = json.loads(line)
            step = float(row["step"])
            for key, value in row.items():
                if isinstance(value, (int, float)) and math.isfinite(value):
                    history[key].append((step, value))
    return history


def _thinned(points: Points) -> Points:
    """Neighbours averaged, so that a long run makes no heavier a page."""
    return [part.mean(axis=0).tolist() for part in np.array_split(np.array(points), min(len(points), _MOST_POINTS))]
