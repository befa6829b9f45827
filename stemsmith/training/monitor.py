"""Shows and records a run's progress: the bar, `metrics.jsonl` and wandb."""

import json
import math
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from types import TracebackType

from tqdm import tqdm

from stemsmith.training.trainer import Step
from stemsmith.training.wandb_log import Clips, WandbLog

Row = dict[str, float | None]


class Monitor:
    def __init__(
        self, metrics_file: Path, total_steps: int, audio_seconds_per_step: float, wandb: WandbLog | None
    ) -> None:
        self.metrics_file, self.audio_seconds_per_step, self.wandb = (metrics_file, audio_seconds_per_step, wandb)
        self._started = time.monotonic()
        self._steps: list[Step] = []
        self._step_seconds = 0.0
        # No smoothing, so that the time left counts validation. A log file gets fewer redraws than a terminal.
        self._bar = tqdm(
            total=total_steps,
            unit="step",
            smoothing=0,
            dynamic_ncols=True,
            mininterval=0.2 if sys.stderr.isatty() else 30,
        )

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._bar.close()
        if self.wandb:
            self.wandb.close(failed=error is not None)

    def count(self, step: Step, epoch: int, seconds: float) -> None:
        self._steps.append(step)
        self._step_seconds += seconds
        self._bar.set_description(f"epoch {epoch}", refresh=False)
        self._bar.set_postfix(loss=_finite_mean(step.loss for step in self._steps), refresh=False)
        self._bar.update()

    def take_averages(self) -> Row:
        """The training figures since the last call."""
        steps, seconds = self._steps, self._step_seconds
        self._steps, self._step_seconds = [], 0.0
        return {
            "train/loss": _finite_mean(step.loss for step in steps),
            "train/grad_norm": _finite_mean(step.grad_norm for step in steps),
            "train/audio_seconds_per_second": len(steps) * self.audio_seconds_per_step / seconds,
        }

    def record(self, step: int, values: Mapping[str, float | None], clips: Clips) -> None:
        """At most once a step, so that everything shares one axis."""
        row = {"step": step, "seconds": round(time.monotonic() - self._started, 2), **values}
        with self.metrics_file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        if self.wandb:
            self.wandb.log(step, values, clips)


def _finite_mean(values: Iterable[float]) -> float | None:
    finite = [value for value in values if math.isfinite(value)]
    return fmean(finite) if finite else None
