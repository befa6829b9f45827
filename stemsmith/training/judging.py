"""Validation inside a run: scores the raw and the averaged weights, and picks the better."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.data.batches import collate
from stemsmith.data.examples import ExampleSource
from stemsmith.data.songs import Song
from stemsmith.evaluation.scores import Averages, FolderScores, Scores, merge
from stemsmith.evaluation.scoring import Recording, Scorer, read_recording, score_songs
from stemsmith.evaluation.validation import songs_by_folder, with_progress
from stemsmith.separation.separator import NonFiniteOutput, OutOfMemory, Separator
from stemsmith.training.criterion import Criterion
from stemsmith.training.monitor import Clips, Row
from stemsmith.training.trainer import Trainer
from stemsmith.utils.audio import Audio
from stemsmith.utils.devices import autocast
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import as_paths
from stemsmith.utils.log import log
from stemsmith.utils.metric_names import metrics_to_score
from stemsmith.utils.signals import StopRequest

BATCH_NORM_BATCHES = 16
CLIP_SONGS, CLIP_SECONDS = 2, 8


class Interrupted(UserError):
    """A stop signal came. A pre-empted job has seconds to save, and validation can take minutes."""


@dataclass(frozen=True)
class Verdict:
    scores: dict[str, Scores]
    """Under `raw` and `ema`."""
    winner: str
    model: nn.Module
    score: float
    """The winner's, by the run's criterion."""

    def as_row(self) -> Row:
        row: Row = {}
        for weights, scores in self.scores.items():
            prefix = "valid" if weights == "raw" else "valid_ema"
            row |= _named(prefix, scores)
            for label, folder in scores["folders"].items():
                row |= _named(f"{prefix}/folders/{label}", folder)
        return row


def _named(prefix: str, scores: Averages | FolderScores) -> Row:
    row: Row = {}
    for metric, mean in scores["mean"].items():
        row[f"{prefix}/{metric}"] = mean
        row |= {f"{prefix}/{metric}/{stem}": metrics[metric] for stem, metrics in scores["stems"].items()}
    return row


@dataclass(frozen=True)
class Judge:
    config: ConfigDict
    trainer: Trainer
    songs: Sequence[Song]
    examples: ExampleSource
    stop: StopRequest

    def judge(self) -> Verdict | None:
        """The same on every rank. None where no weights got a score."""
        ranks, ema = self.trainer.ranks, self.trainer.ema
        models = {"raw": self.trainer.model} | ({"ema": ema.module} if ema is not None and ema.n_averaged else {})
        everyone = ranks.gather(ranks.together(partial(self._score_share, models)))
        criterion = Criterion.of(self.config)
        folders = songs_by_folder(self.songs, as_paths(self.config.run.valid_path or []))
        scores, figures = {}, {}
        for name in models:
            shares = [share[name] for share in everyone]
            if problem := next((share for share in shares if isinstance(share, str)), None):
                self._warn(f"The {name} weights got no score. {problem}")
                continue
            order = [song.name for song in self.songs]
            scores[name] = merge([it for it in shares if not isinstance(it, str)], order, folders)
            if (figure := criterion.read(scores[name])) is not None:
                figures[name] = figure
        if not figures:
            self._warn("This validation gave no score, so no best checkpoint. Silent stems are never scored.")
            return None
        winner = max(figures, key=figures.__getitem__)
        return Verdict(scores, winner, models[winner], figures[winner])

    def clips(self, verdict: Verdict) -> Clips:
        """The middle of the first few songs, mixed and as the winner separates it."""
        separator = Separator(verdict.model, self.config, self.trainer.device)
        scored = [song for song in self.songs if song.name in verdict.scores[verdict.winner]["songs"]]
        clips: dict[str, tuple[Audio, int]] = {}
        for number, song in enumerate(scored[:CLIP_SONGS], start=1):
            try:
                mixture, _, rate = read_recording(song, self.config, CLIP_SECONDS)
                stems = separator.separate(mixture, rate)
            except UserError as error:
                log.warning(f"No clip of {song.name}: {error}")
                continue
            clips |= {f"song{number}/{name}": (audio, rate) for name, audio in {"mixture": mixture, **stems}.items()}
        return clips

    def _score_share(self, models: dict[str, nn.Module]) -> dict[str, Scores | str]:
        """For each model this rank's songs, or the reason why the run should go on without its score."""
        config, trainer = self.config, self.trainer
        scores: dict[str, Scores] = {}
        problems: dict[str, str] = {}

        def estimate(name: str, separator: Separator, _: str, recording: Recording) -> dict[str, Audio] | None:
            with self._surviving([name], problems):
                if name not in problems:
                    return separator.separate(recording.mixture, recording.sample_rate)
            return None

        if trainer.ema is not None and "ema" in models:
            with self._surviving(["ema"], problems), autocast(trainer.device, trainer.precision):
                trainer.ema.fit_batch_norm(self._training_mixtures())
        with self._surviving(list(models), problems):
            metrics = metrics_to_score([*(config.run.metrics or ()), config.run.metric_for_scheduler])
            scores = score_songs(
                Scorer(config, metrics, trainer.device),
                {name: partial(estimate, name, Separator(it, config, trainer.device)) for name, it in models.items()},
                self._until_stopped(self.songs[trainer.ranks.rank :: trainer.ranks.size]),
                max_seconds=config.training.valid_max_seconds,
            )
        return {**scores, **problems}

    @contextmanager
    def _surviving(self, names: Sequence[str], problems: dict[str, str]) -> Iterator[None]:
        """Note an error that costs these models their score, but not the run its life."""
        try:
            yield
        except NonFiniteOutput as error:
            problems.update(dict.fromkeys(names, str(error)))
        except Exception as error:
            survivable = isinstance(error, OutOfMemory) or not isinstance(error, UserError)
            if not (survivable and self.config.run.safe_mode):
                raise
            problems.update(dict.fromkeys(names, f"{type(error).__name__}: {error}"))

    def _until_stopped(self, songs: Sequence[Song]) -> Iterator[Song]:
        for song in with_progress(songs, len(songs), show=self.trainer.ranks.is_main):
            if self.stop.signal:
                raise Interrupted
            yield song

    def _training_mixtures(self) -> Iterator[Tensor]:
        size = self.config.training.batch_size
        for start in range(0, BATCH_NORM_BATCHES * size, size):
            yield collate(self.examples, range(start, start + size)).mixture.to(self.trainer.device)

    def _warn(self, message: str) -> None:
        if self.trainer.ranks.is_main:
            log.warning(message)
