"""What a single model, an ensemble and a chain have in common: audio in, named stems out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from ml_collections import ConfigDict
from numpy.typing import ArrayLike
from torch import Tensor, nn
from tqdm import tqdm

from stemsmith.audio.arrays import Audio
from stemsmith.audio.streams import Blocks, Source, even
from stemsmith.checkpoints.identity import Identity
from stemsmith.config.stem_meanings import ModelStems
from stemsmith.config.stems import model_stems, output_stems
from stemsmith.utils.errors import UserError


class NonFiniteOutput(UserError):
    pass


@dataclass(frozen=True)
class Method:
    """How to separate one recording."""

    use_tta: bool = False
    bigshifts: int = 1
    scratch: Path | None = None
    """Where shifted passes are added up, and stems wait for the next model. None is in memory."""
    advance: Callable[[float], object] = lambda seconds: None
    """Is told of each stretch of work, which add up to the recording's length."""
    is_live: bool = False
    """Whether each chunk is separated as soon as it is whole, and not in a batch."""

    def shared_by(self, count: int) -> "Method":
        """For each of `count` separators that hear the whole recording, so that their work adds up to its length."""
        return replace(self, advance=lambda seconds: self.advance(seconds / count))


class BaseSeparator(ABC):
    """Each kind says how it streams, how it leaves out stems and what shapes them. Ensembles and chains hold any."""

    def __init__(self, model: nn.Module, config: ConfigDict, device: torch.device, *, precision: str) -> None:
        self.model, self.config, self.device, self.precision = model, config, device, precision
        self.stems = output_stems(config)
        self.sample_rate: int = config.audio.sample_rate
        self.checkpoints: list[Identity] = []  # what `load` read, with any adapter last

    @property
    def model_stems(self) -> ModelStems:
        return model_stems(self.config, self.stems)

    def latency(self, sample_rate: int) -> int | None:
        """The most samples by which a live output lags. None where the whole recording is needed first."""
        return None

    @abstractmethod
    def stream(self, source: Source, sample_rate: int, method: Method) -> Blocks:
        """Blocks of `(channels, samples)` to blocks of `(stems, channels, samples)`, as many samples in all."""

    @abstractmethod
    def only(self, stems: Sequence[str]) -> "BaseSeparator":
        """Gives just these of its stems, and spares whatever work only the others need."""

    @abstractmethod
    def recipe(self) -> list[object] | None:
        """All that shapes its stems, as plain data. None if the user's code has a part, as that may have changed."""

    def separate(
        self,
        audio: ArrayLike | Tensor,
        sample_rate: int | None = None,
        *,
        use_tta: bool = False,
        bigshifts: int = 1,
        progress: bool = False,
    ) -> dict[str, Audio]:
        """Split `(channels, samples)` or `(samples,)` into float32 arrays of the same shape and rate.

        `use_tta` averages a plain, a channel-swapped and an inverted pass; `bigshifts`, that many rotations in time.
        """
        given = as_audio(audio)
        mixture = np.atleast_2d(given)
        rate = self.sample_rate if sample_rate is None else sample_rate
        if rate <= 0 or bigshifts < 1:
            raise UserError(f"sample_rate must be above 0 and bigshifts at least 1, not {rate} and {bigshifts}.")
        stems, done = np.empty((len(self.stems), *mixture.shape), np.float32), 0
        with progress_bar(math.ceil(mixture.shape[1] / rate + 0.1), progress) as bar:
            for block in self.stream(lambda: even([mixture]), rate, Method(use_tta, bigshifts, advance=bar.update)):
                stems[..., done : done + block.shape[-1]] = block
                done += block.shape[-1]
        return {name: stem.reshape(given.shape) for name, stem in zip(self.stems, stems, strict=True)}


def progress_bar(total: float, show: bool) -> tqdm:
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    return tqdm(total=total, bar_format=layout, leave=False, disable=not show)


def as_audio(audio: ArrayLike | Tensor, may_be_empty: bool = False) -> Audio:
    if isinstance(audio, Tensor):
        audio = (audio.float() if audio.is_floating_point() else audio).numpy(force=True)
    array = np.asarray(audio)
    if array.dtype.kind != "f":
        raise UserError(f"Audio must be floating point, around -1 to 1, not {array.dtype}. Scale it first.")
    if array.ndim not in (1, 2) or len(np.atleast_2d(array)) not in (1, 2):
        raise UserError(
            f"Audio must be (channels, samples) with one or two channels, not {array.shape}. "
            "What soundfile reads needs transposing."
        )
    if not (array.size or may_be_empty) or not np.isfinite(array).all():
        raise UserError("The audio is empty, or holds NaN or infinite samples.")
    return array.astype(np.float32, copy=False)
