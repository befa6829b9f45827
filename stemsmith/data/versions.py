"""Finds instruments that are versions of one recording, such as an original and its MP3. Their sum teaches nothing.

Stems that play the same note correlate, and so do the whitened sounds of microphones in one room. Versions do both.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from stemsmith.data.audit import SILENCE
from stemsmith.data.index.songs import Song, Stem
from stemsmith.data.index.stem_names import stem_key
from stemsmith.utils.errors import UnreadableAudio

_SONGS_HEARD = 8
_RATE, _PROBE, _PLACES = 8000, 2**14, (0.25, 0.5, 0.75)
_REACH = 2000  # samples, for a codec's or a plug-in's delay
_LEAST_CORRELATION = 0.5  # Different stems of a real song reach 0.16.
_CLEAR = 10  # deviations of the whitened correlation

Spectra = NDArray[np.complex64]


def versions_among(songs: Sequence[Song]) -> tuple[str, str] | None:
    """Two instruments that sound the same in most of the songs that were heard."""
    together = [stems for stems in _together(songs) if len(stems) > 1]
    heard, alike = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for stems in together[:: -(-len(together) // _SONGS_HEARD) or 1]:
        spectra = dict(_audible_spectra(stems))
        for first, second in combinations(sorted(spectra), 2):
            heard[first, second] += 1
            alike[first, second] += _sound_the_same(spectra[first], spectra[second])
    return next((pair for pair in heard if alike[pair] > heard[pair] / 2), None)


def _together(songs: Sequence[Song]) -> list[Mapping[str, Stem]]:
    """Each song's stems. Loose files belong together where their paths differ only in the instrument's name."""
    loose: defaultdict[tuple[str, ...], dict[str, Stem]] = defaultdict(dict)
    for song in (song for song in songs if len(song.stems) == 1):
        [stem] = song.stems.values()
        path = stem.added[0].file.path
        words = map(stem_key, (*path.parts[:-1], path.stem))
        loose[tuple(word for word in words if word not in stem.keys)] |= song.stems
    return [*(song.stems for song in songs), *loose.values()]


def _audible_spectra(stems: Mapping[str, Stem]) -> Iterator[tuple[str, Spectra]]:
    room = max(0, min(stem.length_at(_RATE) for stem in stems.values()) - _PROBE)
    starts = {int(share * room) for share in _PLACES}
    for name, stem in stems.items():
        try:
            probes = np.stack([stem.read(_RATE, 1, start, _PROBE)[0] for start in starts])
        except UnreadableAudio:  # it is named when training reads it
            continue
        if np.abs(probes).mean() >= SILENCE:
            probes -= probes.mean(axis=1, keepdims=True)
            yield name, fft.rfft(probes * np.hanning(_PROBE).astype(np.float32))


def _sound_the_same(first: Spectra, second: Spectra) -> bool:
    cross = (first * second.conj()).sum(axis=0)
    plain, whitened = np.abs(fft.irfft(np.stack([cross, cross / (np.abs(cross) + 1e-30)])))
    lags = np.arange(-_REACH, _REACH + 1)
    lag = lags[whitened[lags].argmax()]
    scale = 2 * np.linalg.norm(first) * np.linalg.norm(second) / _PROBE
    return bool(plain[lag] > _LEAST_CORRELATION * scale and whitened[lag] > _CLEAR * np.sqrt(np.mean(whitened**2)))
