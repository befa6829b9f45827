"""Finds validation songs among the training songs by their sound: renamed, recoded, louder or cut.

The index's levels point to a few likely places, and only those are heard.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, signal
from scipy.spatial import KDTree

from stemsmith.data.audit import SILENCE
from stemsmith.data.index.loudness import WINDOWS_A_SECOND, Levels
from stemsmith.data.index.songs import Song, Stem
from stemsmith.utils.errors import UnreadableAudio

_PROBE_SIZES = (48, 32, 16, 8, 4, 2)  # in windows; each needs a tree, so there are few
_FEATURES, _NEIGHBOURS, _CANDIDATES = 8, 64, 4
_RATE, _LEAST_CORRELATION = 8000, 0.95


def leaks(training: Sequence[Song], validation: Sequence[Song], instruments: Sequence[str]) -> dict[str, str]:
    """By validation song, the training song that holds the same audio."""
    found: dict[str, str] = {}
    for name in instruments:
        for song, owner, _ in same_stems([song for song in validation if song.name not in found], training, name):
            found[song.name] = f"its {name} is that of {owner.name}"
    return found


def same_stems(songs: Sequence[Song], among: Sequence[Song], name: str) -> Iterator[tuple[Song, Song, float]]:
    """Each song whose stem `name` is also in another song, with that one and the seconds by which it is later there."""
    owners = [song for song in among if name in song.stems]
    curves = [_decibels(song.stems[name].levels()) for song in owners]
    firsts, places = np.cumsum([0, *map(len, curves)]), _Places(np.concatenate([np.zeros(0), *curves]))
    spans = {id(owner): range(first, last) for owner, first, last in zip(owners, firsts, firsts[1:], strict=False)}
    for song in (song for song in songs if name in song.stems):
        stem = song.stems[name]
        for own, place in places.like(stem.levels(), but=spans.get(id(song), range(0))):
            owner = int(np.searchsorted(firsts, place, side="right")) - 1
            if _sound_alike(stem, own, owners[owner].stems[name], theirs := place - int(firsts[owner])):
                yield song, owners[owner], (theirs - own) / WINDOWS_A_SECOND
                break


def _decibels(levels: Levels) -> Levels:
    return 20 * np.log10(np.maximum(levels, SILENCE))


class _Places:
    """Every stretch of the training songs' levels, in a k-d tree of its rough shape, so that a search skips most."""

    def __init__(self, curve: Levels) -> None:
        self._curve = curve
        self._trees: dict[int, tuple[KDTree, NDArray[np.intp]]] = {}

    def like(self, levels: Levels, but: range) -> Iterator[tuple[int, int]]:
        """The loudest window of a stem, with each window of the curve outside `but` that may be the same."""
        longest = min(len(levels) - 1, len(self._curve))  # the last window is seldom full
        if not (size := next((it for it in _PROBE_SIZES if it <= longest), 0)) or levels.max() < SILENCE:
            return
        loudest = int(levels[:-1].argmax())
        first = int(np.clip(loudest - size // 2, 0, len(levels) - 1 - size))
        probe = _decibels(levels[first : first + size])
        tree, starts = self._tree(size)
        distances, nearest = tree.query(_shapes(probe, size)[0], _NEIGHBOURS, eps=0.5)
        near = starts[nearest[np.isfinite(distances)]]
        near = near[(near + loudest - first < but.start) | (near + loudest - first >= but.stop)]
        misfits = (sliding_window_view(self._curve, size)[near] - probe).var(axis=1)  # a gain leaves it alone
        for place in near[np.argsort(misfits)[:_CANDIDATES]]:
            yield loudest, int(place) + loudest - first

    def _tree(self, size: int) -> tuple[KDTree, NDArray[np.intp]]:
        if size not in self._trees:
            starts = np.flatnonzero(_sums((self._curve > _decibels(np.zeros(1))).astype(float), size))  # not silent
            self._trees[size] = KDTree(_shapes(self._curve, size)[starts], balanced_tree=False), starts
        return self._trees[size]


def _shapes(curve: Levels, size: int) -> NDArray[np.float64]:
    """The lowest cosine coefficients of each run of `size`, less the constant one, which is its gain."""
    basis = fft.dct(np.eye(size), axis=0, norm="ortho")[1 : 1 + _FEATURES]
    return np.stack([np.correlate(curve, it) for it in basis], axis=1)


def _sound_alike(stem: Stem, window: int, other: Stem, other_window: int) -> bool:
    step = _RATE // WINDOWS_A_SECOND
    try:
        probe = stem.read(_RATE, 1, max(0, window - 2) * step, 4 * step)[0].astype(float)
        around = other.read(_RATE, 1, max(0, other_window - 4) * step, 9 * step)[0].astype(float)
    except UnreadableAudio:
        return False
    scale = np.sqrt(np.maximum(_sums(around**2, len(probe)), 1e-9) * max(probe @ probe, 1e-9))
    return bool((np.abs(signal.correlate(around, probe, "valid", "fft")) / scale).max() > _LEAST_CORRELATION)


def _sums(values: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """Of each run of `size`."""
    totals = np.append(0, values.cumsum())
    return totals[size:] - totals[:-size]
