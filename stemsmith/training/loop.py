"""The training loop, counted in optimizer steps. Every rank takes the same path through it."""

import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ml_collections import ConfigDict

from stemsmith.config.loading import global_batch
from stemsmith.data.batches import Batch
from stemsmith.evaluation.printing import format_table
from stemsmith.training.callbacks import CALLBACK, Callback, call_all
from stemsmith.training.logging.monitor import Monitor, Row
from stemsmith.training.progress import Progress, seed_everything, steps_per_epoch
from stemsmith.training.run.folder import RunFolder
from stemsmith.training.run.selection import ModelSelection
from stemsmith.training.run.triggers import Due, Triggers
from stemsmith.training.trainer import StepResult, Trainer
from stemsmith.training.validation.alarm import GIVE_UP
from stemsmith.training.validation.validator import Interrupted, ValidationResult, Validator
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.errors import UserError, counted
from stemsmith.utils.log import log

EARLY_STOP = "training.early_stop"
_CALMER = "Lower training.lr, set training.grad_clip, or use another training.precision."


@dataclass
class Loop:
    config: ConfigDict
    ranks: Ranks
    trainer: Trainer
    validator: Validator
    folder: RunFolder
    monitor: Monitor
    triggers: Triggers
    progress: Progress
    parts: dict[str, Any]
    """All that has state, apart from the model. It is saved whole."""
    selection: ModelSelection
    callbacks: Sequence[Callback]
    _callback_stop: bool | Exception = False
    """True where a callback has asked to stop, or the error that one raised."""

    def run(self, batches: Iterator[Batch]) -> str | None:
        """Returns what stopped the run, as `Run.stopped_by`, or None after its last epoch."""
        progress, settings = self.progress, self.config.training
        due = Due(cap=self.triggers.step_cap(progress))
        if progress.validation_due:  # --pre_valid, or one that a stop cut short
            with self.trainer.whole():
                due = self._validate_and_save(due)
        elif progress.start_is_due or progress.best_is_lost:
            with self.trainer.whole():
                due = self._validate_start(due)
        elif not progress.step:
            with self.trainer.whole():
                self.selection.alarm.clip_leads = [self.ranks.on_main(self.validator.clip_lead)]
        while True:
            if self._callback_stop:
                self._save_if_healthy()
                if isinstance(self._callback_stop, Exception):
                    raise self._callback_stop
                return CALLBACK
            if settings.give_up_after and self.selection.alarm.streak >= settings.give_up_after:
                return GIVE_UP
            if progress.epochs_done >= settings.num_epochs and not progress.validation_due:
                return None
            if due.signal:
                return signal.Signals(due.signal).name
            if settings.early_stop and progress.validations_without_gain() >= settings.early_stop:
                return EARLY_STOP
            if due.cap:
                return due.cap
            self._step(batches)
            due = self.triggers.after_step(progress)
            progress.validation_due = due.validation
            if any(due):
                with self.trainer.whole():
                    due = self._validate_and_save(due)
            else:
                self._record()

    def _step(self, batches: Iterator[Batch]) -> None:
        config, progress, trainer = self.config, self.progress, self.trainer
        started = time.perf_counter()
        group = self._next_group(batches)
        waited = time.perf_counter() - started

        seed_everything(config.run.seed, progress.step, self.ranks.rank)
        trainer.prepare_step(progress.step, progress.total_steps(config))
        step = trainer.step(group)
        progress.advance(global_batch(config, self.ranks.size), steps_per_epoch(config))
        self.monitor.count(step, progress.epoch, time.perf_counter() - started, waited)
        if step.updated:
            progress.bad_streak = 0
        else:
            progress.skipped_steps += 1
            self._note_fault(step, group)

    def _next_group(self, batches: Iterator[Batch]) -> list[Batch]:
        """Data that fails must not cost the steps before it."""
        group, failure = [], None
        try:
            group = list(islice(batches, self.config.training.gradient_accumulation_steps))
        except UserError as error:
            failure = error
        if self.ranks.max([failure is not None])[0]:
            if (step := self.progress.step) and self._save_if_healthy():
                self.ranks.warn(f"The run is saved at step {step}. Fix this, then continue with --resume:")
            raise next(filter(None, self.ranks.gather(failure)))
        return group

    def _note_fault(self, step: StepResult, group: list[Batch]) -> None:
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

    def _validate_and_save(self, due: Due) -> Due:
        """Validate if it is time, then record and save. In this order, a kill at any point loses nothing."""
        if not self.trainer.is_healthy():
            raise UserError(
                f"At step {self.progress.step} the model produces NaN or infinity, so the run stops with its "
                f"checkpoints intact. {_CALMER}"
            )
        result, is_partial = None, False
        if (self.progress.validation_due or due.cap) and not due.signal:
            result, is_partial = self._validate()
            due = due._replace(signal=self.triggers.signal())
        if not self.progress.validation_due:  # else this step's row waits for its scores
            self._record(result, is_partial)
        self.save()
        return due

    def _validate_start(self, due: Due) -> Due:
        """Scores what a fine-tune has to beat, or the weights that stand in for a branch's lost best checkpoint."""
        progress = self.progress
        try:
            result = self.validator.validate()
        except Interrupted:
            self.save()
            return due._replace(signal=self.triggers.signal())
        if result is not None:
            log.info(f"\nThe start, at step {progress.step}\n{format_table(result.scores)}")
        has_joined = result is not None and self.selection.observe_start(result)
        progress.start_is_due = progress.best_is_lost = False
        if result and has_joined:
            self._record(result, takes_averages=False)
            self.save()
        return due

    def _validate(self) -> tuple[ValidationResult | None, bool]:
        """With whether it is partial."""
        progress, is_partial = self.progress, False
        if not self.ranks.on_main(self.folder.last_checkpoint.exists):
            self.save()  # so that no best checkpoint ever stands without a run to resume
        try:
            result = self.validator.validate()
        except Interrupted:
            return None, False
        except Exception:
            self.save()  # a validation that fails must not cost the steps before it
            raise
        if result is not None:
            log.info(f"\nEpoch {progress.epoch}, step {progress.step}\n{format_table(result.scores)}")
            if (alarm := self.selection.alarm).start is None and alarm.clip_leads:
                alarm.clip_leads.append(self.ranks.on_main(self.validator.clip_lead))
            is_last = not progress.validation_due or progress.epochs_done >= self.config.training.num_epochs
            is_partial = self.selection.observe(result, is_last or self.triggers.step_cap(progress) is not None)
        if progress.validation_due:
            progress.validation_due, self.triggers.validated_at = False, time.monotonic()
        return result, is_partial

    def _record(
        self, result: ValidationResult | None = None, is_partial: bool = False, takes_averages: bool = True
    ) -> None:
        progress = self.progress
        if result or progress.step_in_epoch == 0 or progress.step % self.config.training.log_every == 0:
            row = {
                "epoch": progress.epoch,
                **(self.monitor.take_averages() if takes_averages else {}),
                "train/skipped_steps": progress.skipped_steps,
            }
            row |= result.as_row(is_partial) if result else {}
            details = {}
            if result and not is_partial:
                best = progress.best()
                row |= {"score": result.score, "best_score": best["score"]}
                details = {"best": result.by_song()} if best["step"] == progress.step else {}
            clips = self.validator.clips(result) if result and self.monitor.dashboards else {}
            self.monitor.record(progress.step, row, clips, **details)
            if self.callbacks:
                self._call_back(row, None if is_partial else result)

    def _call_back(self, row: Row, result: ValidationResult | None) -> None:
        try:
            self._callback_stop = self.ranks.on_main(lambda: call_all(self.callbacks, self.progress.step, row, result))
        except Exception as error:  # raised once the run is saved
            self._callback_stop = error

    def _save_if_healthy(self) -> bool:
        with self.trainer.whole():
            if is_healthy := self.trainer.is_healthy():
                self.save()
        return is_healthy

    def save(self) -> None:
        state = {name: part.state_dict() for name, part in self.parts.items()}
        self.ranks.on_main(
            lambda: self.folder.save_last(self.trainer.model, state, self.progress, self.selection.adapters)
        )
        self.ranks.on_main(lambda: self.folder.keep_state(self.progress.step, self.selection.alarm.healthy_step))
        self.triggers.saved_at = time.monotonic()
