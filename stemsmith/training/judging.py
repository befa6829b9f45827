"""Validation inside a run: scores the raw and the averaged weights, and picks the better."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.data.batches import collate
from stemsmith.data.examples import Examples
from stemsmith.data.songs import Song
from stemsmith.evaluation.scores import Scores
from stemsmith.evaluation.validation import read_recording, score_songs
from stemsmith.separation.separator import NonFiniteOutput, Separator
from stemsmith.training.trainer import Trainer
from stemsmith.training.wandb_log import Clips
from stemsmith.utils.devices import autocast
from stemsmith.utils.log import log

BATCH_NORM_BATCHES = 16
CLIP_SONGS, CLIP_SECONDS = 2, 8


@dataclass(frozen=True)
class Verdict:
    scores: dict[str, Scores]
    """Under `raw` and `ema`."""
    winner: str
    model: nn.Module
    sdr: float

    def as_row(self) -> dict[str, float | None]:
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
    examples: Examples

    def judge(self) -> Verdict | None:
        """None where no weights got a score."""
        models = {"raw": self.trainer.model}
        if (ema := self.trainer.ema) is not None and ema.n_averaged > 0:
            with autocast(self.trainer.device, self.trainer.precision):
                ema.fit_batch_norm(self._training_mixtures())
            models["ema"] = ema.module
        scores, means = {}, {}
        for name, model in models.items():
            try:
                scores[name] = score_songs(Separator(model, self.config, self.trainer.device), self.songs)
            except NonFiniteOutput as error:
                log.warning(f"The {name} weights got no score. {error}")
                continue
            if (mean := scores[name]["mean"]["sdr"]) is not None:
                means[name] = mean
        if not means:
            return None
        winner = max(means, key=means.__getitem__)
        return Verdict(scores, winner, models[winner], means[winner])

    def clips(self, verdict: Verdict) -> Clips:
        """The middle of the first few songs, mixed and as the winner separates it."""
        separator = Separator(verdict.model, self.config, self.trainer.device)
        scored = [song for song in self.songs if song.name in verdict.scores[verdict.winner]["songs"]]
        clips = {}
        for number, song in enumerate(scored[:CLIP_SONGS], start=1):
            mixture, _, rate = read_recording(song, self.config)
            start = max(0, mixture.shape[1] - CLIP_SECONDS * rate) // 2
            excerpt = mixture[:, start : start + CLIP_SECONDS * rate]
            for name, audio in {"mixture": excerpt, **separator.separate(excerpt, rate)}.items():
                clips[f"song{number}/{name}"] = audio, rate
        return clips

    def _training_mixtures(self) -> Iterator[Tensor]:
        size = self.config.training.batch_size
        for start in range(0, BATCH_NORM_BATCHES * size, size):
            yield collate(self.examples, range(start, start + size)).mixture.to(self.trainer.device)
