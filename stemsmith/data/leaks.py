"""Finds validation songs among the training songs by their sound: renamed, recoded, louder or cut.

The index's levels point to a few likely places, and only those are heard.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from stemsmith.data.audit import SILENCE
from stemsmith.data.loudness import WINDOWS_A_SECOND, Levels
from stemsmith.data.songs import Song, Stem
from stemsmith.utils.errors import UnreadableAudio

_PROBE_WINDOWS, _CANDIDATES = 48, 4
_RATE, _LEAST_CORRELATION = 8000, 0.95


def leaks(training: Sequence[Song], validation: Sequence[Song], instruments: Sequence[str]) -> dict[str, str]:
    """By validation song, the training song that holds the same audio."""
    found: dict[str, str] = {}
    for name in instruments:
        owners = [song for song in training if name in song.stems]
        curves = [_decibels(song.stems[name].levels()) for song in owners]
        firsts, joined = np.cumsum([0, *map(len, curves)]), np.concatenate([np.zeros(0), *curves])
        for song in (it for it in validation if name in it.stems and it.name not in found):
            stem = song.stems[name]
            for own, theirs in _likely_places(stem.levels(), joined):
                owner = int(np.searchsorted(firsts, theirs, side="right")) - 1
                if _sound_alike(stem, own, owners[owner].stems[name], theirs - int(firsts[owner])):
                    found[song.name] = f"its {name} is that of {owners[owner].name}"
                    break
    return found


def _decibels(levels: Levels) -> Levels:
    return 20 * np.log10(np.maximum(levels, SILENCE))


def _likely_places(levels: Levels, joined: Levels) -> Iterator[tuple[int, int]]:
    """The loudest window of a stem, with each window of `joined` that may be the same."""
    size = min(_PROBE_WINDOWS, len(levels) - 1, len(joined))  # the last window is seldom full
    if size < 2 or levels.max() < SILENCE:
        return
    loudest = int(levels[:-1].argmax())
    first = int(np.clip(loudest - size // 2, 0, len(levels) - 1 - size))
    probe = _decibels(levels[first : first + size])
    probe -= probe.mean()
    # The variance of the difference, up to a constant. A change of gain leaves it alone.
    misfit = _sums(joined**2, size) - _sums(joined, size) ** 2 / size - 2 * np.correlate(joined, probe)
    for place in np.argpartition(misfit, min(_CANDIDATES, len(misfit) - 1))[:_CANDIDATES]:
        yield loudest, int(place) + loudest - first


def _sound_alike(stem: Stem, window: int, other: Stem, other_window: int) -> bool:
    step = _RATE // WINDOWS_A_SECOND
    try:
        probe = stem.read(_RATE, 1, max(0, window - 2) * step, 4 * step)[0].astype(float)
        around = other.read(_RATE, 1, max(0, other_window - 4) * step, 9 * step)[0].astype(float)
    except UnreadableAudio:
        return False
    scale = np.sqrt(np.maximum(_sums(around**2, len(probe)), 1e-9) * max(probe @ probe, 1e-9))
    return bool((np.abs(np.correlate(around, probe)) / scale).max() > _LEAST_CORRELATION)


def _sums(values: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """Of each run of `size`."""
    totals = np.append(0, values.cumsum())
    return totals[size:] - totals[:-size]
