"""Shows and records a run's progress: the bar, `metrics.jsonl` and any dashboards."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

from tqdm import tqdm

from stemsmith.audio.arrays import Audio
from stemsmith.config.loading import global_batch
from stemsmith.training.logging import metrics_file
from stemsmith.training.trainer import StepResult, Trainer
from stemsmith.utils.log import log
from stemsmith.utils.memory import peak_memory_gib

Row = dict[str, float | None]
Clips = Mapping[str, tuple[Audio, int]]
"""By name, audio with its sample rate."""

_FURTHEST_END = 3e9  # seconds. A date far beyond that overflows the clock.


class Dashboard(Protocol):
    name: str

    def open(self, step: int) -> None: ...
    def log(self, step: int, values: Mapping[str, float], clips: Clips) -> None: ...
    def alert(self, step: int, text: str) -> None: ...
    def close(self, failed: bool) -> None: ...


class Monitor:
    """Nothing that goes wrong here stops training. On ranks other than the main one, it only counts."""

    def __init__(self, trainer: Trainer, metrics_path: Path, dashboards: list[Dashboard]) -> None:
        self.trainer, self.metrics_path = trainer, metrics_path
        self.dashboards = dashboards if trainer.ranks.is_main else []
        self._started = time.monotonic()
        self._pending: list[tuple[float, float, float, float]] = []  # loss, norm, seconds, seconds waited
        self._terms: dict[str, list[float]] = {}
        self._complained: set[str] = set()

    @contextmanager
    def watching(self, step: int, total_steps: int, job_started: float) -> Iterator[None]:
        """`training.max_minutes` counts from `job_started`, which may lie in an earlier stage."""
        self.dashboards = [it for it in self.dashboards if self._attempt(it.name, partial(it.open, step))]
        limit = self.trainer.config.training.max_steps
        self._steps_planned, self._steps_taken = min(total_steps, limit or total_steps) - step, 0
        self._watched_since, self._job_started = time.monotonic(), job_started
        self._bar = tqdm(
            initial=step,
            total=total_steps,
            unit="step",
            smoothing=0,  # so that the time left counts validation
            mininterval=0.2 if sys.stderr.isatty() else 30,
            maxinterval=60,
            dynamic_ncols=True,
            disable=log.disabled or not self.trainer.ranks.is_main,
        )
        failed = True
        try:
            yield
            failed = False
        finally:
            self._bar.close()
            for dashboard in self.dashboards:
                self._attempt(dashboard.name, partial(dashboard.close, failed))

    def count(self, step: StepResult, epoch: int, seconds: float, waited: float) -> None:
        self._pending.append((step.loss, step.grad_norm, seconds, waited))
        for name, value in step.terms.items():
            self._terms.setdefault(name, []).append(value)
        self._bar.set_description(f"epoch {epoch}", refresh=False)
        self._steps_taken += 1
        loss = _finite_mean(loss for loss, *_ in self._pending)
        self._bar.set_postfix({"loss": loss, "ends": self._end()}, refresh=False)
        self._bar.update()

    def _end(self) -> str:
        """When this stage's last step is due, on the local clock. The pace so far includes validation."""
        now, limit = time.monotonic(), self.trainer.config.training.max_minutes
        seconds = (now - self._watched_since) / self._steps_taken * max(0, self._steps_planned - self._steps_taken)
        seconds = min(seconds, max(0, self._job_started + 60 * limit - now) if limit else _FURTHEST_END)
        form = "%H:%M" if seconds < 12 * 3600 else "%Y-%m-%d %H:%M"
        return time.strftime(form, time.localtime(time.time() + seconds))

    def take_averages(self) -> Row:
        """The training figures since the last call."""
        if not self._pending:
            return {}
        losses, norms, seconds, waits = zip(*self._pending, strict=True)
        terms, self._pending, self._terms = self._terms, [], {}
        config = self.trainer.config
        samples = len(losses) * global_batch(config, self.trainer.ranks.size) * config.audio.chunk_size
        return {
            "train/loss": _finite_mean(losses),
            **{f"train/loss/{name}": _finite_mean(values) for name, values in terms.items()},
            "train/grad_norm": _finite_mean(norms),
            "train/lr": self.trainer.optimization.lr,
            "train/audio_seconds_per_second": samples / config.audio.sample_rate / sum(seconds),
            "train/data_wait_share": sum(waits) / sum(seconds),
            "train/peak_memory_gib": peak_memory_gib(self.trainer.device),
        }

    def record(self, step: int, values: Mapping[str, float | None], clips: Clips, **file_only: object) -> None:
        """At most once a step, so that everything shares one axis."""
        if self.trainer.ranks.is_main:
            row = {"step": step, "seconds": round(time.monotonic() - self._started, 2), **values, **file_only}
            self._attempt(self.metrics_path.name, partial(metrics_file.append, self.metrics_path, row))
        numbers = {name: value for name, value in values.items() if value is not None}
        for dashboard in self.dashboards:
            self._attempt(dashboard.name, partial(dashboard.log, step, numbers, clips))

    def alert(self, step: int, text: str) -> None:
        for dashboard in self.dashboards:
            self._attempt(dashboard.name, partial(dashboard.alert, step, text))

    def state_dict(self) -> dict[str, Any]:
        terms = {name: list(values) for name, values in self._terms.items()}
        return {"seconds": time.monotonic() - self._started, "pending": list(self._pending), "terms": terms}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._started, self._pending = time.monotonic() - saved["seconds"], list(saved["pending"])
        self._terms = {name: list(values) for name, values in saved["terms"].items()}

    def _attempt(self, name: str, action: Callable[[], None]) -> bool:
        try:
            action()
        except Exception as error:
            if name not in self._complained:
                log.warning(f"Logging to {name} failed, and training continues: {error}")
                self._complained.add(name)
            return False
        return True


def _finite_mean(values: Iterable[float]) -> float | None:
    finite = [value for value in values if math.isfinite(value)]
    return fmean(finite) if finite else None
