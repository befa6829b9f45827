"""How close an estimate is to its reference. Higher is always better. See docs/reference/metrics.md."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

import numpy as np
import torch
from ml_collections import ConfigDict
from numpy.typing import NDArray
from torch import Tensor

from stemsmith.audio.arrays import Audio
from stemsmith.metrics.l1_snr import whole_song_l1_snr
from stemsmith.metrics.log_wmse import log_wmse
from stemsmith.metrics.spectral_distances import magnitude_distance, mel_gaps, mel_stft_distance, stft_distance

SILENT_PEAK = 1e-4  # -80 dBFS: above 16-bit dither, below anything played
_GAP_FFT, _GAP_FFTS = 4096, (1024, 2048, 4096, 8192)


def sdr(reference: Audio, estimate: Audio) -> float:
    """The whole-song SDR of the MDX challenges, in dB."""
    signal = np.square(reference, dtype=np.float64).sum()
    error = np.square(reference - estimate, dtype=np.float64).sum()
    return _decibels(signal, error)


def _decibels(signal: float, error: float) -> float:
    return 10 * math.log10((signal + 1e-8) / (error + 1e-8))


@dataclass
class Sums:
    """All that `sdr` and the levels need of one stem, added up block by block."""

    peak: float = 0.0
    peak_of_rest: float = 0.0
    signal: float = 0.0
    estimate: float = 0.0
    error: float = 0.0
    mixture: float = 0.0
    signal_by_mixture: float = 0.0

    def add(self, reference: Audio, estimate: Audio, mixture: Audio) -> None:
        error = reference - estimate
        self.peak = max(self.peak, float(np.abs(reference).max()))
        self.peak_of_rest = max(self.peak_of_rest, float(np.abs(mixture - reference).max()))
        self.signal += _dot(reference, reference)
        self.estimate += _dot(estimate, estimate)
        self.error += _dot(error, error)
        self.mixture += _dot(mixture, mixture)
        self.signal_by_mixture += _dot(reference, mixture)

    @property
    def is_silent(self) -> bool:
        return self.peak < SILENT_PEAK

    @property
    def equals_input(self) -> bool:
        """All else in the mixture is silent, so doing nothing is perfect, and its score would swamp every mean."""
        return not self.is_silent and self.peak_of_rest < SILENT_PEAK

    @property
    def sdr(self) -> float:
        return _decibels(self.signal, self.error)

    def sdr_of_mixture(self, gain: float) -> float:
        """Had the estimate been the mixture times `gain`."""
        return _decibels(self.signal, max(0, self.signal - 2 * gain * self.signal_by_mixture + gain**2 * self.mixture))


def sounding_seconds(references: Iterable[Audio], sample_rate: int) -> NDArray[np.bool_]:
    """The windows that museval scores: those in which no reference is all zeros."""
    return np.all([_seconds(audio, sample_rate).any(axis=(0, 2)) for audio in references], axis=0)


def csdr(reference: Audio, estimate: Audio, sample_rate: int, counted: NDArray[np.bool_]) -> float | None:
    """museval's SDR. Its three error terms add up to `estimate - reference`, so their filters cancel."""
    windows = (_seconds(audio, sample_rate) for audio in (reference, reference - estimate))
    signal, error = (np.einsum("cws,cws->w", it, it, dtype=np.float64)[counted] for it in windows)
    if not counted.any():
        return None
    return float(np.median(10 * np.log10(signal / np.maximum(error, 1e-15 * signal))))  # JSON has no infinity


def _seconds(audio: Audio, sample_rate: int) -> Audio:
    """`(channels, windows, samples)`. A last part of a second is dropped, unless it is all that there is."""
    size = min(sample_rate, audio.shape[1])
    return audio[:, : audio.shape[1] // size * size].reshape(len(audio), -1, size)


def _dot(one: Audio, other: Audio) -> float:
    return float(np.einsum("cs,cs->", one, other, dtype=np.float64))


@dataclass
class Pair:
    """One stem of one song, holding what several metrics share."""

    reference: Audio
    estimate: Audio
    mixture: Audio
    sample_rate: int
    counted_seconds: NDArray[np.bool_]
    config: ConfigDict
    device: torch.device
    _gaps: dict[int, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def tensors(self) -> tuple[Tensor, Tensor]:
        """The estimate, then the reference."""
        return self.tensor(self.estimate), self.tensor(self.reference)

    def tensor(self, audio: Audio) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(audio)).to(self.device)

    def gaps(self, n_fft: int) -> tuple[float, float]:
        if n_fft not in self._gaps:
            self._gaps[n_fft] = mel_gaps(*self.tensors, self.sample_rate, n_fft)
        return self._gaps[n_fft]


def whole_song_sdr(pair: Pair) -> float:
    return sdr(pair.reference, pair.estimate)


def median_sdr(pair: Pair) -> float | None:
    return csdr(pair.reference, pair.estimate, pair.sample_rate, pair.counted_seconds)


def si_sdr(pair: Pair) -> float:
    """Against the reference at the gain that fits best, one for all channels."""
    target = np.float32(_dot(pair.estimate, pair.reference) / _dot(pair.reference, pair.reference)) * pair.reference
    error = target - pair.estimate
    return 10 * math.log10(_dot(target, target) / (_dot(error, error) + 1e-8) + 1e-8)


def k_sdr(pair: Pair) -> float:
    """From 0 at `-limit` dB to 100 at `limit`, most steeply at the bottom."""
    limit = pair.config.training.k_sdr
    return 100 * math.log1p(min(max(whole_song_sdr(pair), -limit), limit) + limit) / math.log1p(2 * limit)


def l1_snr(pair: Pair) -> float:
    return whole_song_l1_snr(*pair.tensors)


def mean_log_wmse(pair: Pair) -> float:
    return float(log_wmse(torch.sub(*pair.tensors), pair.tensor(pair.mixture), pair.sample_rate).mean())


def l1_freq(pair: Pair) -> float:
    return _out_of_100(10 * magnitude_distance(*pair.tensors))


def aura_stft(pair: Pair) -> float:
    return _out_of_100(10 * stft_distance(*pair.tensors))


def aura_mrstft(pair: Pair) -> float:
    return _out_of_100(10 * mel_stft_distance(*pair.tensors, pair.sample_rate))


def bleedless(pair: Pair) -> float:
    return _out_of_100(pair.gaps(_GAP_FFT)[0])


def fullness(pair: Pair) -> float:
    return _out_of_100(pair.gaps(_GAP_FFT)[1])


def bleedless_mr(pair: Pair) -> float:
    return fmean(_out_of_100(pair.gaps(size)[0]) for size in _GAP_FFTS)


def fullness_mr(pair: Pair) -> float:
    return fmean(_out_of_100(pair.gaps(size)[1]) for size in _GAP_FFTS)


def _out_of_100(distance: float) -> float:
    return 100 / (1 + distance)
