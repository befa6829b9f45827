"""Makes a mixture as loud as a released song, under a peak limiter."""

import math

import numpy as np
from numpy.random import Generator

from stemsmith.audio.arrays import Audio
from stemsmith.data.effects.table import Ranges

CEILING = 0.98
_LOOKAHEAD_SECONDS = 0.005
_RELEASE_DB = 10  # by which the gain recovers in the release time
_MOST_GAIN_DB = 30  # A fade or a room's noise stays quiet.
_ROUNDS, _CLOSE_DB = 4, 0.3
_SHORTEST_SECONDS = 0.5  # Loudness is defined on blocks of 0.4 s.


def gain_curve(mixture: Audio, rate: int, ranges: Ranges, rng: Generator) -> Audio:
    """A gain for each sample. Stems that are all multiplied by it still add up to the mastered mixture."""
    target, release = rng.uniform(*ranges["lufs"]), rng.uniform(*ranges["release_ms"]) / 1000
    peaks_db = 20 * np.log10(np.maximum(np.abs(mixture).max(axis=0), 1e-9) / CEILING, dtype=float)
    gain, drive_db = np.ones(mixture.shape[1], np.float32), 0.0
    # The limiter takes back some of each rise, so the level is approached in rounds.
    for number in range(_ROUNDS):
        missing = target - loudness(mixture * gain, rate)
        if math.isinf(missing) or (number and (abs(missing) < _CLOSE_DB or drive_db == _MOST_GAIN_DB)):
            break
        drive_db = min(drive_db + missing, _MOST_GAIN_DB)
        gain = (10 ** ((drive_db - _reduction_db(peaks_db + drive_db, rate, release)) / 20)).astype(np.float32)
    return gain


def loudness(audio: Audio, rate: int) -> float:
    """In LUFS, by ITU-R BS.1770. That of silence is minus infinity."""
    import pyloudnorm  # slow to import

    repeats = math.ceil(_SHORTEST_SECONDS * rate / audio.shape[1])
    return float(pyloudnorm.Meter(rate).integrated_loudness(np.tile(audio, repeats).T))


def _reduction_db(excess_db: np.ndarray, rate: int, release: float) -> np.ndarray:
    """Never less than the excess. It sets in smoothly before a peak, and falls off evenly after it."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    decay = np.arange(len(excess_db)) * _RELEASE_DB / (release * rate)
    released = np.maximum.accumulate(np.maximum(excess_db, 0) + decay) - decay
    width = 2 * round(_LOOKAHEAD_SECONDS * rate / 2) + 1
    return uniform_filter1d(maximum_filter1d(released, width), width)
