"""What a run's `metrics.jsonl` says, whether the run has ended or is writing a line this moment."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.log import log

METRICS_FILE = "metrics.jsonl"
VALID = {"raw": "valid", "ema": "valid_ema"}
"""By weights, the prefix of their scores."""

Curve = dict[int, float]
"""By step."""


@dataclass
class History:
    """A `figure` is a metric's name, followed by `/<stem>` unless it is the mean over stems."""

    folder: Path
    curves: dict[str, Curve] = field(default_factory=lambda: defaultdict(dict))
    """By their names in lower case, as a config may spell a stem in any."""
    last_step: int = 0
    marked: tuple[int, dict[str, Any]] | None = None
    """The latest step that the run marked as its best, with the `weights` and their scores by song."""

    @classmethod
    def read(cls, folder: Path) -> "History":
        history = cls(folder)
        for step, row in _rows(folder / METRICS_FILE):
            history.last_step = step
            if isinstance(best := row.get("best"), dict) and best.get("weights") in VALID:
                history.marked = step, best
            for key, value in row.items():
                if isinstance(value, (int, float)) and math.isfinite(value):
                    history.curves[key.casefold()][step] = value
        return history

    def scores(self, figure: str, weights: str) -> Curve:
        return self.curves[f"{VALID[weights]}/{figure}".casefold()]

    def best(self, monitored: str) -> tuple[int, str] | None:
        """The step and the weights of the best checkpoint."""
        if self.marked:
            return self.marked[0], self.marked[1]["weights"]
        # Earlier releases mark none. A higher score without a checkpoint is from before the songs were changed.
        names = " ".join(file.name for file in self.folder.glob("model_*.ckpt"))
        ranks = {
            (step, weights): (f"_{score:.4f}" in names, score, -step)
            for weights in VALID
            for step, score in self.scores(monitored, weights).items()
        }
        return max(ranks, key=ranks.__getitem__, default=None)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        lines = path.read_bytes().splitlines(keepends=True)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    damaged = []
    for number, line in enumerate(lines, start=1):
        try:
            row = json.loads(line)
            yield int(row["step"]), row
        except (ValueError, KeyError, TypeError, OverflowError):
            if line.strip() and line.endswith(b"\n"):  # or else it is still being written
                damaged.append(number)
    if damaged:
        log.warning(f"Passed over lines of {path} that are no JSON object with a step: {some_of(damaged)}")
