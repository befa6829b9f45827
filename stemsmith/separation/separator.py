"""A model with its config: audio in, named stems out."""

import math

import numpy as np
import torch
from ml_collections import ConfigDict
from numpy.typing import ArrayLike
from torch import Tensor, nn

from stemsmith.separation.chunks import overlap_add
from stemsmith.utils.audio import Audio, fit_channels, fit_length, resample
from stemsmith.utils.config import output_stems, separation_chunk
from stemsmith.utils.devices import autocast, is_out_of_memory, pick_device, separation_precision
from stemsmith.utils.errors import UserError


class NonFiniteOutput(UserError):
    pass


class OutOfMemory(UserError):
    pass


class Separator:
    """Moves `model` to `device` and puts it in eval mode. `stemsmith.load` makes one from a checkpoint."""

    def __init__(self, model: nn.Module, config: ConfigDict, device: str | torch.device = "auto") -> None:
        self.device = pick_device(device)
        self.model = model.to(self.device).eval()
        self.config = config
        self.stems = output_stems(config)
        self.sample_rate: int = config.audio.sample_rate
        self.precision = separation_precision(config, self.device)

    def separate(
        self,
        audio: ArrayLike | Tensor,
        sample_rate: int | None = None,
        *,
        use_tta: bool = False,
        progress: bool = False,
    ) -> dict[str, Audio]:
        """Split `(channels, samples)` or `(samples,)` into float32 arrays of the same shape and rate.

        `use_tta` averages a plain, a channel-swapped and an inverted pass.
        """
        given = _as_audio(audio)
        mixture = np.atleast_2d(given)
        rate = self.sample_rate if sample_rate is None else sample_rate
        if rate <= 0:
            raise UserError(f"sample_rate must be above 0, not {rate}.")
        # Lengths round on the way there and back; a little silence keeps the last samples.
        margin = 0 if rate == self.sample_rate else 8 * math.ceil(rate / self.sample_rate)
        converted = resample(fit_length(mixture, mixture.shape[1] + margin), rate, self.sample_rate)
        stems = self._at_model_rate(converted, progress)
        if use_tta:
            stems += self._at_model_rate(converted[::-1], progress)[:, ::-1]
            stems -= self._at_model_rate(-converted, progress)
            stems /= 3
        if not np.isfinite(stems).all():
            raise NonFiniteOutput(
                "The model put out NaN or infinity: its weights are damaged, or overflow in "
                f"{self.precision}. On a GPU, try --set training.precision=fp32."
            )
        return {
            name: fit_length(resample(stem, self.sample_rate, rate), mixture.shape[1]).reshape(given.shape)
            for name, stem in zip(self.stems, stems, strict=True)
        }

    def _at_model_rate(self, mixture: Audio, progress: bool) -> Audio:
        """`(channels, samples)` to `(stems, channels, samples)`, whatever the model's own channels."""
        channels = self.config.audio.num_channels
        if len(mixture) > channels:
            return np.concatenate([self._at_model_rate(one[None], progress) for one in mixture], axis=1)
        if len(mixture) < channels:
            return self._at_model_rate(fit_channels(mixture, channels), progress).mean(axis=1, keepdims=True)

        inference = self.config.inference
        mean, deviation = 0.0, 1.0
        if inference.normalize:
            mono = mixture.mean(axis=0)
            mean, deviation = float(mono.mean()), float(mono.std()) or 1.0
        stems = overlap_add(
            self._run_model,
            torch.from_numpy((mixture - mean) / deviation),
            stems=len(self.stems),
            chunk=separation_chunk(self.config),
            overlap=inference.num_overlap,
            batch_size=inference.batch_size,
            progress=progress,
        )
        return stems.mul_(deviation).add_(mean).numpy()

    @torch.no_grad()
    def _run_model(self, chunks: Tensor) -> Tensor:
        try:
            with autocast(self.device, self.precision):
                return self.model(chunks.to(self.device)).float().cpu()
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise OutOfMemory(
                "Separation ran out of memory. Lower inference.batch_size or inference.chunk_size, with --set."
            ) from error


def rest_name(stems: list[str]) -> str:
    """What to call the mixture minus a stem, without taking a stem's own name."""
    taken = {name.casefold() for name in stems}
    return next(name for name in ("instrumental", "rest", f"not {' '.join(stems)}") if name not in taken)


def _as_audio(audio: ArrayLike | Tensor) -> Audio:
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
    if not array.size or not np.isfinite(array).all():
        raise UserError("The audio is empty, or holds NaN or infinite samples.")
    return array.astype(np.float32, copy=False)
