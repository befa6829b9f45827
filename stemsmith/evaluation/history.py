"""What a run's `metrics.jsonl` says, whether the run has ended or is writing a line this moment."""

import json
import math
import re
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
    marks: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By each step that the run marked as its best so far, the `weights` and their scores by song."""

    @classmethod
    def read(cls, folder: Path) -> "History":
        history = cls(folder)
        for step, row in _rows(folder / METRICS_FILE):
            history.last_step = step
            if isinstance(best := row.get("best"), dict) and best.get("weights") in VALID:
                history.marks[step] = best
            for key, value in row.items():
                if isinstance(value, (int, float)) and math.isfinite(value):
                    history.curves[key.casefold()][step] = value
        return history

    def scores(self, figure: str, weights: str) -> Curve:
        return self.curves[f"{VALID[weights]}/{figure}".casefold()]

    @property
    def has_checkpoints(self) -> bool:
        """False for a copy of the logs alone, which cannot tell what files the run has."""
        return any(self.folder.glob("*.ckpt"))

    def best(self, monitored: str) -> tuple[int, str] | None:
        """The step and the weights of the best checkpoint that is in the folder.

        A higher score without a file is from before the songs were changed, or from a parent that has pruned it.
        """
        scores = {(step, kind): score for kind in VALID for step, score in self.scores(monitored, kind).items()}
        if self.has_checkpoints:
            names = " ".join(file.name for file in self.folder.glob("model_*.ckpt"))
            saved = re.findall(r"_ep_\d+_\w+?_(-?\d+\.\d{4})", names)
            scores = {place: score for place, score in scores.items() if f"{score:.4f}" in saved}
        marked = [(step, mark["weights"]) for step, mark in self.marks.items()]  # earlier releases mark none
        if marked and marked[-1] in scores:
            return marked[-1]
        return max(scores, key=lambda place: (scores[place], place in marked, -place[0]), default=None)

    def last(self, monitored: str) -> tuple[int, str] | None:
        """Likewise of the last checkpoint, if it is there and its weights were scored."""
        is_scored = self.last_step in self.scores(monitored, "raw")
        return (self.last_step, "raw") if is_scored and any(self.folder.glob("last_*.ckpt")) else None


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
        log.warning(f"Skipped these lines of {path}, which are not JSON objects with a step: {some_of(damaged)}")
