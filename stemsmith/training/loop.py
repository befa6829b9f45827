"""The training loop, counted in optimizer steps."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from ml_collections import ConfigDict

from stemsmith.data.batches import Batch
from stemsmith.evaluation.report import format_table
from stemsmith.training.judging import Judge, Verdict
from stemsmith.training.monitor import Monitor, Row
from stemsmith.training.run_folder import RunFolder
from stemsmith.training.state import Progress, RandomState
from stemsmith.training.trainer import Step, Trainer
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log


def steps_per_epoch(config: ConfigDict) -> int:
    """`num_steps` counts batches. Rounding up keeps every accumulation group whole."""
    return math.ceil(config.training.num_steps / config.training.gradient_accumulation_steps)


@dataclass
class Loop:
    config: ConfigDict
    trainer: Trainer
    judge: Judge
    folder: RunFolder
    monitor: Monitor
    progress: Progress = field(default_factory=Progress)

    @property
    def epoch(self) -> int:
        """Counted from 1; 0 is before any step."""
        return math.ceil(self.progress.step / steps_per_epoch(self.config))

    def run(self, batches: Iterator[Batch]) -> None:
        settings, epoch_steps = self.config.training, steps_per_epoch(self.config)
        if self.config.run.pre_valid:
            self._record({}, self._validate())
        while self.progress.step < settings.num_epochs * epoch_steps:
            step = self._step(batches)
            if self.progress.step % epoch_steps == 0:
                self._finish_epoch(step)
            elif self.progress.step % settings.log_every == 0:
                self._record(self._training_row())

    def _step(self, batches: Iterator[Batch]) -> Step:
        started = time.perf_counter()
        group = list(islice(batches, self.config.training.gradient_accumulation_steps))
        step = self.trainer.step(group)
        self.progress.step += 1
        self.progress.next_example += sum(len(batch.mixture) for batch in group)
        self.progress.skipped_steps += not step.updated
        self.monitor.count(step, self.epoch, time.perf_counter() - started)
        return step

    def _finish_epoch(self, last: Step) -> None:
        row = self._training_row()
        if not math.isfinite(last.loss):
            raise UserError(
                f"The loss is NaN or infinite at step {self.progress.step}, so the run stops with its earlier "
                "checkpoints intact. Lower training.lr, set training.grad_clip, or use another training.precision."
            )
        try:
            if verdict := self._validate():
                self.trainer.scheduler.step(verdict.sdr)
        finally:  # a validation that fails must not cost the epoch
            parts = {"progress": self.progress, "random": RandomState(self.trainer.device)}
            self.folder.save_last(self.trainer.model, self.trainer.stateful_parts() | parts)
        self._record(row, verdict)

    def _validate(self) -> Verdict | None:
        verdict = self.judge.judge()
        if verdict is None:
            log.warning(f"Epoch {self.epoch} got no score, so no best checkpoint. Are the validation stems silent?")
            return None
        log.info(f"\nEpoch {self.epoch}, step {self.progress.step}\n{format_table(verdict.scores)}")
        history = self.progress.history
        history.append({"epoch": self.epoch, "step": self.progress.step, "weights": verdict.winner, "sdr": verdict.sdr})
        records = self.progress.records()
        if records[-1] is history[-1]:
            path = self.folder.save_best(verdict.model, records)
            log.info(f"Best so far, with the {verdict.winner} weights: {path}")
        return verdict

    def _training_row(self) -> Row:
        current = {"train/lr": self.trainer.lr, "train/skipped_steps": self.progress.skipped_steps}
        return self.monitor.take_averages() | current

    def _record(self, row: Row, verdict: Verdict | None = None) -> None:
        scores = verdict.as_row() if verdict else {}
        clips = self.judge.clips(verdict) if verdict and self.monitor.wandb else {}
        self.monitor.record(self.progress.step, {"epoch": self.epoch, **row, **scores}, clips)
