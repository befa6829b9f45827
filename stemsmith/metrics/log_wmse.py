"""Nomono's logWMSE: the error's power against the mixture's, both as the ear weighs them."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_DESIGN_RATE = 44100
_RINGING_SECONDS = 0.1
_BLOCK_SAMPLES = 1_000_000  # with its ringing, just fits an FFT of 2 ** 20


def log_wmse(error: Tensor, mixture: Tensor, sample_rate: int, weighted: bool = True) -> Tensor:
    """A score for each row of `(..., samples)`. Higher is better, up to 73.7 for no error."""

    def power(audio: Tensor) -> Tensor:
        return _heard_power(audio, sample_rate) if weighted else audio.square().mean(dim=-1)

    return -4 * (power(error) / power(mixture).clamp(min=1e-16) + 1e-8).log()


def _heard_power(audio: Tensor, sample_rate: int) -> Tensor:
    """Long audio goes in blocks that overlap by the filter's ringing, less the overlaps, which they count twice."""
    samples, ringing = audio.shape[-1], int(_RINGING_SECONDS * sample_rate)
    energy = _heard_energy(audio[..., : _BLOCK_SAMPLES + ringing], sample_rate)
    for start in range(_BLOCK_SAMPLES, samples - ringing, _BLOCK_SAMPLES):
        block = audio[..., start : start + _BLOCK_SAMPLES + ringing]
        energy = energy + _heard_energy(block, sample_rate) - _heard_energy(block[..., :ringing], sample_rate)
    return energy / samples


def _heard_energy(audio: Tensor, sample_rate: int) -> Tensor:
    """The filtered signal's energy by Parseval's theorem, padded so that its ringing does not wrap around."""
    size = 1 << (audio.shape[-1] + int(_RINGING_SECONDS * sample_rate)).bit_length()
    energies = torch.view_as_real(torch.fft.rfft(audio, size)).square().sum(dim=-1)
    return (energies * _bin_weights(size, sample_rate, audio.device)).sum(dim=-1)


@lru_cache(maxsize=4)
@torch.inference_mode(False)  # what validation caches must serve training too
def _bin_weights(size: int, sample_rate: int, device: torch.device) -> Tensor:
    weights = _sensitivity(np.fft.rfftfreq(size, 1 / sample_rate)) / size
    weights[1:-1] *= 2  # these stand for the negative frequencies too
    return torch.from_numpy(weights).float().to(device)


def _sensitivity(hertz: NDArray) -> NDArray:
    """The power gain of the metric's four filters, each an analogue prototype under the bilinear transform."""
    # The published filter takes 4097 points that stop short of Nyquist for 4097 that reach it.
    warped = np.tan(np.pi * np.minimum(hertz / _DESIGN_RATE * 4096 / 4097, 0.5))

    def s(corner: float) -> NDArray:
        return 1j * warped / np.tan(np.pi * corner / _DESIGN_RATE)

    def biquad(corner: float, zeros: list[float], poles: list[float]) -> NDArray:
        return np.polyval(zeros, s(corner)) / np.polyval(poles, s(corner))

    shelf, bell, damping = 10 ** (5 / 40), 10 ** (2.5 / 40), 2**0.5
    high_pass = biquad(120, [1, 0, 0], [1, damping, 1])
    peak = biquad(500, [1, damping / 1.5 * bell, 1], [1, damping / 1.5 / bell, 1])
    high_shelf = shelf * biquad(1500, [shelf, damping * shelf**0.5, 1], [1, damping * shelf**0.5, shelf])
    low_pass = biquad(10_000, [1], [1, 2, 1])
    return np.abs(high_pass * peak * high_shelf * low_pass) ** 2
