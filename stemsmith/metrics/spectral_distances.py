"""Distances between the spectrograms of whole songs, summed block by block. Audio is `(channels, samples)`."""

import math
from collections.abc import Iterable
from functools import cache
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stemsmith.metrics.spectra import mel_db, mel_filters, stft_blocks

_TAPS = 101


def magnitude_distance(estimate: Tensor, reference: Tensor) -> float:
    """The mean gap between magnitudes. The window is rectangular, as MSST's is."""
    window = torch.ones(2048, device=reference.device)
    total, cells = 0.0, 0
    for ours, theirs in zip(*(stft_blocks(audio, 1024, window) for audio in (estimate, reference)), strict=True):
        total += float((ours.abs() - theirs.abs()).abs().sum())
        cells += ours.numel()
    return total / cells


def mel_gaps(estimate: Tensor, reference: Tensor, sample_rate: int, n_fft: int) -> tuple[float, float]:
    """By how many dB the estimate is too loud, over the mel cells in which it is; and likewise too quiet."""
    gap = torch.sub(*(mel_db(audio, sample_rate, n_fft, n_fft // 4, n_fft // 8) for audio in (estimate, reference)))
    excess, lack = (float(it.sum()) / max(1, int(it.count_nonzero())) for it in (gap.relu(), (-gap).relu()))
    return excess, lack


def stft_distance(estimate: Tensor, reference: Tensor, n_fft: int = 1024, filters: Tensor | None = None) -> float:
    """auraloss's `STFTLoss`: spectral convergence plus the mean gap between log magnitudes."""

    def magnitudes(audio: Tensor) -> Iterable[Tensor]:
        for block in stft_blocks(audio, n_fft // 4, torch.hann_window(n_fft, device=audio.device)):
            magnitude = block.abs().clamp(min=1e-4)
            # At high sample rates a low band can hold no bin.
            yield magnitude if filters is None else (filters @ magnitude).clamp(min=1e-20)

    error, energy, log_gap, cells = 0.0, 0.0, 0.0, 0
    for ours, theirs in zip(magnitudes(estimate), magnitudes(reference), strict=True):
        error += float((ours - theirs).square().sum())
        energy += float(ours.square().sum())  # the estimate's, since MSST hands it over as the target
        log_gap += float((ours / theirs).log().abs().sum())
        cells += ours.numel()
    return math.sqrt(error / energy) + log_gap / cells


def mel_stft_distance(estimate: Tensor, reference: Tensor, sample_rate: int) -> float:
    """`stft_distance` after A-weighting, in 128 mel bands, averaged over three resolutions."""
    estimate, reference = (_a_weighted(audio, sample_rate) for audio in (estimate, reference))
    return fmean(
        stft_distance(estimate, reference, size, mel_filters(sample_rate, size, 128, reference.device))
        for size in (1024, 2048, 4096)
    )


def _a_weighted(audio: Tensor, sample_rate: int) -> Tensor:
    # By NumPy: torch's convolution unfolds a song to a hundred times its size.
    rows = [np.convolve(row, _a_weighting(sample_rate))[_TAPS // 2 : -(_TAPS // 2)] for row in audio.numpy(force=True)]
    return torch.from_numpy(np.stack(rows)).to(audio.device)


@cache
def _a_weighting(sample_rate: int) -> NDArray[np.float32]:
    """The curve of IEC 61672 as auraloss fits it: a short linear-phase filter, by least squares."""
    from scipy import signal  # slow to import

    poles = -2 * np.pi * np.array([20.598997, 20.598997, 107.65265, 737.86223, 12194.217, 12194.217])
    digital = signal.bilinear_zpk(np.zeros(4), poles, poles[-1] ** 2 * 10 ** (1.9997 / 20), sample_rate)
    hertz, response = signal.freqz_zpk(*digital, worN=512, fs=sample_rate)
    return signal.firls(_TAPS, hertz, np.abs(response), fs=sample_rate).astype(np.float32)
