"""The training loop, counted in optimizer steps. Every rank takes the same path through it."""

import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ml_collections import ConfigDict

from stemsmith.data.batches import Batch
from stemsmith.evaluation.report import format_table
from stemsmith.training.cadence import Cadence, Due
from stemsmith.training.judging import Interrupted, Judge, Verdict
from stemsmith.training.monitor import Monitor
from stemsmith.training.run_folder import RunFolder
from stemsmith.training.state import Progress, Validation, global_batch, records, seed_everything, steps_per_epoch
from stemsmith.training.trainer import Step, Trainer
from stemsmith.utils.errors import UserError, counted
from stemsmith.utils.log import log
from stemsmith.utils.ranks import Ranks

EARLY_STOP = "training.early_stop"
_CALMER = "Lower training.lr, set training.grad_clip, or use another training.precision."


@dataclass
class Loop:
    config: ConfigDict
    ranks: Ranks
    trainer: Trainer
    judge: Judge
    folder: RunFolder
    monitor: Monitor
    cadence: Cadence
    progress: Progress
    parts: dict[str, Any]
    """All that has state, apart from the model. It is saved and restored whole."""

    def run(self, batches: Iterator[Batch]) -> str | None:
        """Returns the signal or config key that stopped the run, or None after its last epoch."""
        progress, settings = self.progress, self.config.training
        due = Due(cap=self.cadence.step_cap(progress))
        if progress.validation_due:  # --pre_valid, or one that a stop cut short
            due = self._take_stock(due)
        while True:
            if progress.epochs_done >= settings.num_epochs and not progress.validation_due:
                return None
            if due.signal:
                return signal.Signals(due.signal).name
            if settings.early_stop and progress.validations_without_gain() >= settings.early_stop:
                return EARLY_STOP
            if due.cap:
                return due.cap
            self._step(batches)
            due = self.cadence.after_step(progress)
            progress.validation_due = due.validation
            if any(due):
                due = self._take_stock(due)
            else:
                self._record()

    def _step(self, batches: Iterator[Batch]) -> None:
        config, progress, trainer = self.config, self.progress, self.trainer
        started = time.perf_counter()
        group = list(islice(batches, config.training.gradient_accumulation_steps))
        waited = time.perf_counter() - started

        seed_everything(config.run.seed, progress.step, self.ranks.rank)
        trainer.optimization.scale_lr(trainer.schedule.factor(progress.step, progress.total_steps(config)))
        step = trainer.step(group)
        progress.advance(global_batch(config, self.ranks.size), steps_per_epoch(config))
        self.monitor.count(step, progress.epoch, time.perf_counter() - started, waited)
        if step.updated:
            progress.bad_streak = 0
        else:
            progress.skipped_steps += 1
            self._note_fault(step, group)

    def _note_fault(self, step: Step, group: list[Batch]) -> None:
        if step.fault is None:
            return
        progress = self.progress
        progress.bad_streak += 1
        if step.suspect:
            kept = self.folder.save_bad_batch(progress.step, self.ranks.rank, group, step.fault)
            log.warning(f"Step {progress.step} is skipped: {step.fault}." + (f" Its batch is {kept}" if kept else ""))
        if progress.bad_streak >= self.config.training.max_bad_steps:
            raise UserError(
                f"{counted(progress.bad_streak, 'step')} in a row failed ({step.fault}), so the run stops with its "
                f"checkpoints intact. See {self.folder.bad_batches}. {_CALMER}"
            )

    def _take_stock(self, due: Due) -> Due:
        """Validate if it is time, then record and save. In this order, a kill at any point loses nothing."""
        if not self.trainer.is_healthy():
            raise UserError(
                f"At step {self.progress.step} the model puts out NaN or infinity, so the run stops with its "
                f"checkpoints intact. {_CALMER}"
            )
        verdict = None
        if (self.progress.validation_due or due.cap) and not due.signal:
            verdict = self._validate()
            due = due._replace(signal=self.cadence.signal())
        if not self.progress.validation_due:  # else this step's row waits for its scores
            self._record(verdict)
        self._save()
        return due

    def _validate(self) -> Verdict | None:
        progress = self.progress
        if not self.ranks.on_main(self.folder.last_checkpoint.exists):
            self._save()  # so that no best checkpoint ever stands without a run to resume
        try:
            verdict = self.judge.judge()
        except Interrupted:
            return None
        except Exception:
            self._save()  # a validation that fails must not cost the steps before it
            raise
        if verdict is not None:
            self._keep(verdict)
            if progress.validation_due and progress.step:
                self.trainer.schedule.observe(verdict.score)
        if progress.validation_due:
            progress.validation_due, self.cadence.validated_at = False, time.monotonic()
        return verdict

    def _keep(self, verdict: Verdict) -> None:
        progress = self.progress
        log.info(f"\nEpoch {progress.epoch}, step {progress.step}\n{format_table(verdict.scores)}")
        validation = Validation(
            epoch=progress.epoch,
            step=progress.step,
            weights=verdict.winner,
            score=verdict.score,
            sdr=verdict.scores[verdict.winner]["mean"]["sdr"],
            scheduled=progress.validation_due,
            file=None,
            permanent=self.config.run.save_weights_every_epoch and progress.step_in_epoch == 0,
        )
        progress.history.append(validation)
        is_best = records(progress.history)[-1] is validation
        if is_best or validation["permanent"]:
            path = self.ranks.on_main(lambda: self.folder.save_scored(verdict, validation, self.parts.get("adapters")))
            validation["file"] = path.name
            log.info(f"{'Best so far, with' if is_best else 'Saved'} the {verdict.winner} weights: {path}")

    def _record(self, verdict: Verdict | None = None) -> None:
        progress = self.progress
        if verdict or progress.step_in_epoch == 0 or progress.step % self.config.training.log_every == 0:
            row = {
                "epoch": progress.epoch,
                **self.monitor.take_averages(),
                "train/skipped_steps": progress.skipped_steps,
            }
            clips = self.judge.clips(verdict) if verdict and self.monitor.dashboards else {}
            self.monitor.record(progress.step, row | (verdict.as_row() if verdict else {}), clips)

    def _save(self) -> None:
        state = {name: part.state_dict() for name, part in self.parts.items()}
        self.ranks.on_main(
            lambda: self.folder.save_last(self.trainer.model, state, self.progress, self.parts.get("adapters"))
        )
        self.cadence.saved_at = time.monotonic()
