"""Validation inside a run: scores the raw and the averaged weights, and picks the better."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.audio.arrays import Audio
from stemsmith.config.stems import output_stems
from stemsmith.data.batches import collate
from stemsmith.data.examples import ExampleSource
from stemsmith.data.index.fingerprints import as_it_is_now, fingerprint
from stemsmith.data.index.songs import Song
from stemsmith.evaluation.recording import SongReader
from stemsmith.evaluation.scores import Averages, FolderScores, Scores, SongResult
from stemsmith.evaluation.scoring import Scorer, separating, unchanged
from stemsmith.evaluation.validation import Failure, Outcomes, describe, score_songs, scores_of
from stemsmith.metrics.own import MetricFailed
from stemsmith.metrics.table import METRICS
from stemsmith.separation.batching import Batcher, OutOfMemory
from stemsmith.separation.separator import Separator
from stemsmith.training.logging.monitor import Clips, Row
from stemsmith.training.trainer import Trainer
from stemsmith.training.validation.alarm import Reading, lead_of
from stemsmith.training.validation.monitored_metric import MonitoredMetric
from stemsmith.utils.devices import autocast
from stemsmith.utils.errors import UnreadableAudio, UserError
from stemsmith.utils.files import as_paths
from stemsmith.utils.log import log
from stemsmith.utils.own_code import Code
from stemsmith.utils.signals import StopRequest

BATCH_NORM_BATCHES = 16
CLIP_SONGS, CLIP_SECONDS = 2, 8
_CLIPS_TRIED = 4


class Interrupted(UserError):
    """A stop signal came. A pre-empted job has seconds to save, and validation can take minutes."""


@dataclass(frozen=True)
class ValidationResult:
    scores: dict[str, Scores]
    """Under `raw` and `ema`."""
    winner: str
    model: nn.Module
    score: float
    """The winner's, by the run's monitored metric."""
    songs: list[str]
    """The fingerprints of those that were scored, sorted."""
    output_db: dict[str, dict[str, float]]
    """By weights and stem, the estimates' power over the references'."""

    def reading(self, step: int, config: ConfigDict) -> Reading | None:
        raw = "raw" if "raw" in self.scores else self.winner
        lead, raw_lead = (lead_of(self.scores[it], config) for it in (self.winner, raw))
        return None if lead is None or raw_lead is None else Reading(step, lead, raw_lead, self.output_db[raw])

    def as_row(self, is_partial: bool = False) -> Row:
        """A partial one goes under names of its own, so that no curve or dashboard mixes the two."""
        row: Row = {}
        for weights, scores in self.scores.items():
            prefix = ("partial_" if is_partial else "") + ("valid" if weights == "raw" else "valid_ema")
            row |= _named(prefix, scores)
            for label, folder in scores["folders"].items():
                row |= _named(f"{prefix}/folders/{label}", folder)
        return row

    def by_song(self) -> dict[str, object]:
        """What `compare` needs for its paired test, under the names of `scores.json`."""
        scores: Mapping[str, object] = self.scores[self.winner]
        keys = "songs", "outside_mean", "reference_db", "equal_to_input", "degradations"
        return {"weights": self.winner} | {key: scores[key] for key in keys}


def _named(prefix: str, scores: Averages | FolderScores) -> Row:
    row: Row = {}
    for metric, mean in scores["mean"].items():
        row[f"{prefix}/{metric}"] = mean
        row |= {f"{prefix}/{metric}/{stem}": metrics[metric] for stem, metrics in scores["stems"].items()}
    return row


def _output_db(outcomes: Outcomes, stems: Sequence[str]) -> dict[str, float]:
    scored, levels = [outcome for outcome in outcomes.values() if isinstance(outcome, SongResult)], {}
    for stem in stems:
        if songs := [song for song in scored if stem in song.reference_db]:
            reference = sum(10 ** (song.reference_db[stem] / 10) for song in songs)
            levels[stem] = 10 * math.log10(max(1e-20, sum(song.estimate_power[stem] for song in songs) / reference))
    return levels


class Validator:
    def __init__(
        self,
        config: ConfigDict,
        trainer: Trainer,
        songs: Sequence[Song],
        examples: ExampleSource,
        stop: StopRequest,
        own_metrics: Mapping[str, Code],
    ) -> None:
        self.config, self.trainer, self.songs, self.examples, self.stop = config, trainer, songs, examples, stop
        self._batcher = Batcher(trainer.device, config.inference.batch_size)  # one that was halved stays so
        self._own = songs[trainer.ranks.rank :: trainer.ranks.size]
        self._at_start = {song.name: fingerprint(song) for song in self._own}
        self.all_songs = sorted(it for share in trainer.ranks.gather(self._at_start) for it in share.values())
        """Their fingerprints when the job began."""
        self._latest: dict[str, str] = {}
        """The fingerprints of this rank's songs when they were last opened."""
        names = [*(config.run.metrics or ()), config.run.metric_for_scheduler]
        self._metrics = [own_metrics.get(name, name) for name in names]
        if own_metrics:
            trainer.ranks.on_all(lambda: self._try_metrics(own_metrics.values()))

    def validate(self) -> ValidationResult | None:
        """The same on every rank. None where no weights got a score."""
        config, ranks, ema = self.config, self.trainer.ranks, self.trainer.ema
        models = {"raw": self.trainer.model} | ({"ema": ema.module} if ema is not None and ema.n_averaged else {})
        shares = ranks.gather(ranks.on_all(partial(self._score_share, models)))
        monitored, roots = MonitoredMetric.of(config), as_paths(config.run.valid_path or [])
        scores, figures, levels = {}, {}, {}
        for name in models:
            outcomes = {song: outcome for share in shares for song, outcome in share[name].items()}
            if faults := [it.reason for it in outcomes.values() if isinstance(it, Failure) and not it.is_the_songs]:
                ranks.warn(f"The {name} weights got no score. {faults[0]}")
                continue
            scores[name] = scores_of(outcomes, config, self.songs, roots)
            levels[name] = _output_db({song.name: outcomes[song.name] for song in self.songs}, output_stems(config))
            if (figure := monitored.read(scores[name])) is not None:
                figures[name] = figure
        if not figures:
            ranks.warn(
                "This validation gave no score, so it cannot produce a best checkpoint. Silent stems are never scored."
            )
            return None
        winner = max(figures, key=figures.__getitem__)
        fingerprints = {song: now for share in ranks.gather(self._latest) for song, now in share.items()}
        scored = sorted(fingerprints[song] for song in scores[winner]["songs"])
        return ValidationResult(scores, winner, models[winner], figures[winner], scored, levels)

    def clip_lead(self) -> float | None:
        """The raw weights' lead over doing nothing, on the first clip that has a score. It is always the same clip."""
        config = self.config
        seconds = min(CLIP_SECONDS, 4 * config.audio.chunk_size / config.audio.sample_rate)
        metrics = [name for name in METRICS if name == config.run.metric_for_scheduler]  # An own one has no say.
        try:
            scorer, estimator = self._scorer(metrics), separating(self._separator(self.trainer.model))
            for song in self.songs[:_CLIPS_TRIED]:
                result = scorer.score_song(SongReader(song, config, seconds), estimator)
                if (lead := lead_of(scores_of({song.name: result}, config, [song]), config)) is not None:
                    return lead
        except Exception as error:  # a network's own may be of any kind, and must not cost the run
            if not isinstance(error, UserError):  # which validation will report
                log.warning(f"The alarm has no score from before the first step. {describe(error)}")
        return None

    def clips(self, result: ValidationResult) -> Clips:
        """The middle of the first few songs, mixed and as the winner separates it."""
        separator = self._separator(result.model)
        scored = [song for song in self.songs if song.name in result.scores[result.winner]["songs"]]
        clips: dict[str, tuple[Audio, int]] = {}
        for number, song in enumerate(scored[:CLIP_SONGS], start=1):
            try:
                mixture, _, rate = SongReader(song, self.config, CLIP_SECONDS).hold()
                stems = separator.separate(mixture, rate)
            except UserError as error:
                log.warning(f"No clip of {song.name}: {error}")
                continue
            clips |= {f"song{number}/{name}": (audio, rate) for name, audio in {"mixture": mixture, **stems}.items()}
        return clips

    def _separator(self, model: nn.Module) -> Separator:
        separator = Separator(model, self.config, self.trainer.device)
        separator.batcher = self._batcher
        return separator

    def _scorer(self, metrics: Iterable[Code]) -> Scorer:
        return Scorer(self.config, metrics, self.trainer.device, self._require_running)

    def _try_metrics(self, metrics: Iterable[Code]) -> None:
        """Scores doing nothing on a clip, so that a fault in the user's own metric does not wait for an epoch."""
        scorer = self._scorer(metrics)
        seconds = min(CLIP_SECONDS, self.config.training.valid_max_seconds or CLIP_SECONDS)
        for song in self.songs:
            with suppress(UnreadableAudio):  # Validation will report it.
                if scorer.score_song(SongReader(song, self.config, seconds), unchanged(scorer.stems)).reference_db:
                    return

    def _score_share(self, models: dict[str, nn.Module]) -> dict[str, Outcomes]:
        """Returns the outcomes of this rank's songs, for each set of weights."""
        trainer, failed = self.trainer, dict[str, Outcomes]()
        if trainer.ema is not None and "ema" in models:
            try:
                with autocast(trainer.device, trainer.precision):
                    trainer.ema.fit_batch_norm(self._training_mixtures())
            except Exception as error:
                if not self._is_survivable(error):
                    raise
                failed["ema"] = {"before any song": Failure(describe(error), is_the_songs=False)}
        estimators = {name: separating(self._separator(model)) for name, model in models.items() if name not in failed}
        scorers, show = [(self._scorer(self._metrics), estimators)], trainer.ranks.is_main
        return score_songs(scorers, self._own, self._open, self._is_survivable, show_progress=show) | failed

    def _open(self, song: Song) -> SongReader:
        self._require_running()
        now = self._latest[song.name] = fingerprint(song)
        current = song if now == self._at_start[song.name] else as_it_is_now(song)
        return SongReader(current, self.config, self.config.training.valid_max_seconds)

    def _is_survivable(self, error: Exception) -> bool:
        """Whether the error costs these weights their score, but not the run its life."""
        is_a_mistake = isinstance(error, UserError) and not isinstance(error, (OutOfMemory, MetricFailed))
        return self.config.run.safe_mode and not is_a_mistake

    def _require_running(self) -> None:
        if self.stop.signal:
            raise Interrupted

    def _training_mixtures(self) -> Iterator[Tensor]:
        size = self.config.training.batch_size
        for start in range(0, BATCH_NORM_BATCHES * size, size):
            mixture = collate(self.examples, range(start, start + size)).mixture
            yield from mixture.to(self.trainer.device).split(self.trainer.fit.size)
