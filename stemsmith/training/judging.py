"""Validation inside a run: scores the raw and the averaged weights, and picks the better."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.data.batches import collate
from stemsmith.data.examples import ExampleSource
from stemsmith.data.songs import Song
from stemsmith.evaluation.scores import Scores, merge
from stemsmith.evaluation.validation import progress_over, read_recording, score_songs
from stemsmith.separation.separator import NonFiniteOutput, OutOfMemory, Separator
from stemsmith.training.monitor import Clips, Row
from stemsmith.training.trainer import Trainer
from stemsmith.utils.audio import Audio
from stemsmith.utils.devices import autocast
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log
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
    sdr: float

    def as_row(self) -> Row:
        row = {}
        for weights, scores in self.scores.items():
            prefix = "valid" if weights == "raw" else "valid_ema"
            row[f"{prefix}/sdr"] = scores["mean"]["sdr"]
            row |= {f"{prefix}/sdr/{stem}": metrics["sdr"] for stem, metrics in scores["stems"].items()}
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
        scores, means = {}, {}
        for name, model in models.items():
            shares = ranks.gather(ranks.together(partial(self._score_share, model)))
            if problem := next((share for share in shares if isinstance(share, str)), None):
                self._warn(f"The {name} weights got no score. {problem}")
                continue
            scores[name] = merge([it for it in shares if not isinstance(it, str)], [song.name for song in self.songs])
            if (mean := scores[name]["mean"]["sdr"]) is not None:
                means[name] = mean
        if not means:
            self._warn("This validation gave no score, so no best checkpoint. Silent stems are never scored.")
            return None
        winner = max(means, key=means.__getitem__)
        return Verdict(scores, winner, models[winner], means[winner])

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

    def _score_share(self, model: nn.Module) -> Scores | str:
        """This rank's songs, or the reason why the run should go on without a score."""
        trainer = self.trainer
        try:
            if trainer.ema is not None and model is trainer.ema.module:
                with autocast(trainer.device, trainer.precision):
                    trainer.ema.fit_batch_norm(self._training_mixtures())
            separator = Separator(model, self.config, trainer.device)
            songs = self.songs[trainer.ranks.rank :: trainer.ranks.size]
            seconds = self.config.training.valid_max_seconds
            return score_songs(separator, self._until_stopped(songs), max_seconds=seconds)
        except NonFiniteOutput as error:
            return str(error)
        except Exception as error:
            survivable = isinstance(error, OutOfMemory) or not isinstance(error, UserError)
            if survivable and self.config.run.safe_mode:
                return f"{type(error).__name__}: {error}"
            raise

    def _until_stopped(self, songs: Sequence[Song]) -> Iterator[Song]:
        for song in progress_over(songs, show=self.trainer.ranks.is_main):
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
