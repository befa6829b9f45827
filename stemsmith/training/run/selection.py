"""Model selection: what a validation means for the best checkpoints, the plateau and the alarm."""

from dataclasses import dataclass

from stemsmith.training.finetune.first_weights import Adapters
from stemsmith.training.logging.monitor import Monitor
from stemsmith.training.optim.schedules import Plateau
from stemsmith.training.progress import Progress, Validation
from stemsmith.training.run.folder import RunFolder
from stemsmith.training.run.outcome import way_back
from stemsmith.training.trainer import Trainer
from stemsmith.training.validation.alarm import Alarm
from stemsmith.training.validation.validator import ValidationResult
from stemsmith.utils.log import log

_TIMES_TO_LAST = 3  # partial validations over the same songs, after which those are the validation set


@dataclass
class ModelSelection:
    trainer: Trainer
    folder: RunFolder
    monitor: Monitor
    progress: Progress
    alarm: Alarm
    adapters: Adapters | None
    all_songs: list[str]
    """The validation songs' fingerprints when the job began."""

    def observe(self, result: ValidationResult, is_last: bool) -> bool:
        """Returns whether the validation is partial, and so decides nothing."""
        self._drop_unlike_history(result)
        is_partial = not self._competes(result, is_last)
        if not is_partial and self.progress.start_is_due:
            self._note_start(result)
        self._keep(result, is_partial)
        if not is_partial:
            self._watch(result)
            if self.progress.validation_due and self.progress.step:
                self.trainer.schedule.observe(result.score)
        return is_partial

    def observe_start(self, result: ValidationResult) -> bool:
        """A validation before the job's first step, which steers nothing. Returns whether it joined the history."""
        progress = self.progress
        if result.songs != progress.scored_songs:
            return False
        self._drop_unlike_history(result)
        if progress.start_is_due:
            self._note_start(result)
        if progress.best_is_lost:
            self._keep(result, is_partial=False)
        return progress.best_is_lost

    def _note_start(self, result: ValidationResult) -> None:
        self.progress.start_score, self.progress.start_step = result.score, self.progress.step
        if reading := result.reading(self.progress.step, self.trainer.config):
            self.alarm.start = reading.raw_lead

    def _drop_unlike_history(self, result: ValidationResult) -> None:
        progress = self.progress
        if progress.may_count_inputs and progress.history and result.scores[result.winner]["equal_to_input"]:
            self.alarm.start = None
            reason = "The earlier scores counted songs whose input already is the reference."
            self.trainer.ranks.warn(f"{reason} {self.start_afresh(result.songs)}")
        progress.may_count_inputs = False

    def start_afresh(self, songs: list[str]) -> str:
        """Forget the scores so far, for ones over `songs`. Returns what the user should know."""
        had_scores, schedule = bool(self.progress.history), self.trainer.schedule
        self.progress.forget_scores(songs)
        self.alarm.forget_scores()
        schedule.plateau = Plateau(scale=schedule.plateau.scale)
        moved = " Earlier best checkpoints move to the subfolder superseded, as their scores cannot be compared."
        return "The best score is reset." + (moved if had_scores else "")

    def _competes(self, result: ValidationResult, is_last: bool) -> bool:
        """Scores over different songs never do. But where the songs have changed for good, the contest starts anew."""
        progress, warn = self.progress, self.trainer.ranks.warn
        if result.songs == progress.scored_songs:
            progress.partial_songs = []
            return True
        progress.partial_songs = [*progress.partial_songs, result.songs][-_TIMES_TO_LAST:]
        lasts = progress.partial_songs == [result.songs] * _TIMES_TO_LAST or result.songs == self.all_songs
        if lasts or (is_last and not progress.history):
            warn(f"The validation songs differ from the earlier ones. {self.start_afresh(result.songs)}")
            return True
        warn(
            "This validation is partial: a song is missing, damaged or replaced. It does not count for the best "
            f"checkpoint, the plateau schedule or training.early_stop, unless {_TIMES_TO_LAST} validations in a row "
            "score the same songs."
        )
        return False

    def _keep(self, result: ValidationResult, is_partial: bool) -> None:
        progress, config = self.progress, self.trainer.config
        validation = Validation(
            epoch=progress.epoch,
            step=progress.step,
            weights=result.winner,
            score=result.score,
            sdr=result.scores[result.winner]["mean"]["sdr"],
            scheduled=progress.validation_due,
            file=None,
            permanent=config.run.save_weights_every_epoch and progress.step_in_epoch == 0,
        )
        name = self.folder.scored_name(result, progress.epoch)
        earned = not is_partial and progress.earns_checkpoint(result.score, config)
        is_taken = any(it["file"] == name and it["score"] >= result.score for it in progress.history)
        if not is_partial:
            progress.history.append(validation)
        if validation["permanent"] or (earned and not is_taken):
            # In the run folder itself, the best is chosen by the scores in the names.
            path = self.folder.path / ("partial" if is_partial else "") / name
            self.trainer.ranks.on_main(
                lambda: self.folder.save_scored(path, result, validation, progress, self.adapters)
            )
            validation["file"] = name
            is_best = not is_partial and progress.best() is validation
            log.info(f"{'Best so far, with' if is_best else 'Saved'} the {result.winner} weights: {path}")

    def _watch(self, result: ValidationResult) -> None:
        step, alarm, config = self.progress.step, self.alarm, self.trainer.config
        if reading := result.reading(step, config):
            alarm.observe(reading, config)
        if reading and alarm.message and self.trainer.ranks.is_main:
            text = f"{alarm.message} {way_back(self.folder, alarm)}"
            log.warning(f"This run is failing. {text}")
            if alarm.streak in (1, config.training.give_up_after):  # an alert may wake someone
                self.monitor.alert(step, text)
