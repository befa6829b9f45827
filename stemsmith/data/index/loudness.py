"""Where a file is audible: its mean absolute value in each quarter of a second, in one byte."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stemsmith.audio.reading import AudioFile
from stemsmith.utils.errors import UnreadableAudio

WINDOWS_A_SECOND = 4
Levels = NDArray[np.float64]

# Steps of half a decibel, from -120 dBFS. Zero is silence.
_LEVEL_OF_CODE = np.append(0, 10 ** ((np.arange(1, 256) / 2 - 120) / 20))
_FULL_SCALE = 32767 / 32768


class Loudness(NamedTuple):
    codes: bytes
    clipped: int
    """Samples that stay at full scale after the one before."""
    damage: str | None
    """What stopped the reading. The rest counts as silent."""


def measure_loudness(file: AudioFile) -> Loudness:
    means, clipped, damage = [], 0, None
    window = max(1, file.sample_rate // WINDOWS_A_SECOND)
    try:
        for block in file.blocks(window):
            magnitude = np.abs(block)
            means.append(magnitude.sum() / (window * file.channels))
            if magnitude.max() >= _FULL_SCALE:
                clipped += int(((magnitude[:, 1:] >= _FULL_SCALE) & (block[:, 1:] == block[:, :-1])).sum())
    except UnreadableAudio as error:
        damage = str(error)
    codes = np.searchsorted(_LEVEL_OF_CODE, means, side="right") - 1
    return Loudness(codes.astype(np.uint8).tobytes(), clipped, damage)


def levels_of(files: Sequence[bytes]) -> Levels:
    """Of their sum, taking them to be unrelated."""
    if len(files) == 1:
        return _LEVEL_OF_CODE[np.frombuffer(files[0], np.uint8)]
    length = max(map(len, files))
    return np.linalg.norm([levels_of([codes.ljust(length, b"\0")]) for codes in files], axis=0)


def chunk_means(levels: Levels, starts: NDArray[np.int64], size: int, sample_rate: int) -> Levels:
    """The mean absolute value of the chunk at each start. Both count samples at `sample_rate`."""
    window = sample_rate / WINDOWS_A_SECOND
    edges, totals = window * np.arange(len(levels) + 1), window * np.append(0, levels.cumsum())
    return (np.interp(starts + size, edges, totals) - np.interp(starts, edges, totals)) / size
