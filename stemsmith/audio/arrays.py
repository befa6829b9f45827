"""Audio in memory."""

from collections.abc import Iterable

import numpy as np
import soxr
from numpy.typing import NDArray

Audio = NDArray[np.float32]


def resample(audio: Audio, from_rate: int, to_rate: int) -> Audio:
    return audio if from_rate == to_rate else soxr.resample(audio.T, from_rate, to_rate).T


def fit_channels(audio: Audio, channels: int) -> Audio:
    if len(audio) == channels:
        return audio
    return np.repeat(audio.mean(axis=0, keepdims=True), channels, axis=0)


def fit_length(audio: Audio, length: int) -> Audio:
    """Cut, or pad with silence."""
    missing = length - audio.shape[1]
    return np.pad(audio, ((0, 0), (0, missing))) if missing > 0 else audio[:, :length]


def gain_to_fit(stems: Iterable[Audio]) -> float:
    """One gain for all, with which none clips in an integer format."""
    return 1 / max(1.0, *(float(np.abs(stem).max(initial=0)) for stem in stems))
