"""Finds a filtered and delayed copy of one sound in another, and estimates it so that it can be subtracted.

Two stems that merely play together have unrelated phases. A copy keeps one phase difference at each frequency, wherever
the stem's own sound rests. So each cell of the spectrogram counts by how far the source stands out there, and the
differences are averaged over time. Instruments in unison agree in a few bands, and a copy in all that its source has.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from stemsmith.audio.arrays import Audio

Spectra = NDArray[np.complex64]
"""`(..., frames, bins)`"""

_LONGEST_DELAY = 0.05  # In seconds, which is 17 m of air.
_FRAME = 8192
_HIGHEST_HZ = 6000  # Above this, the clean stems of one session often share their noise.
_FLOOR = 2e-3  # A cell of this magnitude is near the noise of 16 bits, and says nothing.
_STANDS_OUT = 4  # A cell counts fully where the source is this many times the stem.
_NARROWEST_BAND, _BANDS_AN_OCTAVE = 8, 3
_BANDS_HEARD, _DEVIATIONS = 8, 2.5  # The best bands count, each by what it has above chance.
_FIT_FRAME, _FIT_ROUNDS = 4096, 3


class Match(NamedTuple):
    agreement: float
    """0 for unrelated sounds, and 1 where the stem is nothing but a copy."""
    delay: int
    """In samples."""


def spectra_of(audio: Audio, size: int = _FRAME) -> Spectra:
    """Frames at half overlap, under a window with which `_audio_of` inverts them."""
    hop = size // 2
    padded = np.pad(audio, [(0, 0)] * (audio.ndim - 1) + [(hop, hop + -audio.shape[-1] % hop)])
    return fft.rfft(sliding_window_view(padded, size, axis=-1)[..., ::hop, :] * _window(size))


def match(stem: Spectra, source: Spectra, rate: int) -> Match:
    """Of two mono passages."""
    bins = np.arange(min(round(_HIGHEST_HZ * _FRAME / rate), stem.shape[-1]))
    stem, source = stem[:, : len(bins)], source[:, : len(bins)]
    own, theirs = np.abs(stem) + _FLOOR, np.abs(source)
    weights = np.square(np.minimum(theirs / (_STANDS_OUT * own), 1)) * (own > 2 * _FLOOR)
    phases = (stem * source.conj() * (weights / (own * (theirs + _FLOOR)))).sum(axis=0)
    totals, chance = weights.sum(axis=0), np.square(weights).sum(axis=0)

    # Each bin gets the same chance spread, and then each octave the same say.
    correlation = np.abs(fft.ifft(phases / np.sqrt((chance + 1e-3) * np.maximum(bins, _NARROWEST_BAND)), _FRAME))
    reach = min(round(_LONGEST_DELAY * rate), _FRAME // 3)
    delays = np.arange(-reach, reach + 1)
    delay = int(delays[correlation[delays].argmax()])

    aligned, starts = phases * np.exp(2j * np.pi * bins * delay / _FRAME), _band_starts(len(bins))
    summed, total, variance = (np.add.reduceat(values, starts) for values in (aligned, totals, chance))
    beyond_chance = np.maximum(np.abs(summed) - _DEVIATIONS * np.sqrt(variance), 0) / (total + 1e-9)
    return Match(float(np.sort(beyond_chance)[-_BANDS_HEARD:].mean()), delay)


def fitted_copy(stem: Audio, source: Audio, delay: int) -> Audio:
    """What `stem` holds of `source`, by a filter from each of its channels to each of the stem's.

    Plain least squares would fit the stem's own sound too. Each round here trusts cells where the last left little.
    """
    length = stem.shape[-1]
    shifted = np.pad(source, ((0, 0), (max(delay, 0), max(-delay, 0))))[:, max(-delay, 0) :][:, :length]
    # (bins, channels, frames)
    heard, played = (
        np.ascontiguousarray(spectra_of(audio, _FIT_FRAME).transpose(2, 0, 1)) for audio in (stem, shifted)
    )
    copy = np.zeros_like(heard)
    for _ in range(_FIT_ROUNDS):
        left = np.square(np.abs(heard - copy)).sum(axis=1, keepdims=True)
        # With its neighbours, so that a cell which is small by chance does not decide.
        left = left + np.roll(left, 1, axis=0) + np.roll(left, -1, axis=0) + _FLOOR**2
        weighted = (played.conj() / left).transpose(0, 2, 1)
        gram = played @ weighted
        # The ridge keeps the filter small where the source is mono, or has nothing.
        ridge = 1e-4 * np.trace(gram, axis1=1, axis2=2).real[:, None, None] + 1
        copy = heard @ weighted @ np.linalg.inv(gram + ridge * np.eye(len(source), dtype=np.float32)) @ played
    return _audio_of(copy.transpose(1, 2, 0))[:, :length]


def _audio_of(spectra: Spectra) -> Audio:
    frames = fft.irfft(spectra)
    frames *= _window(frames.shape[-1])
    first_halves, second_halves = np.split(frames, 2, axis=-1)
    return (second_halves[:, :-1] + first_halves[:, 1:]).reshape(len(spectra), -1).astype(np.float32)


def _window(size: int) -> Audio:
    """Its square adds up to 1 at half overlap. It leaks far less than a sine would, which has that property too."""
    return np.sin(np.pi / 2 * np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2).astype(np.float32)


def _band_starts(bins: int) -> list[int]:
    starts = [_NARROWEST_BAND // 2]
    while starts[-1] < bins:
        starts.append(max(starts[-1] + _NARROWEST_BAND, round(starts[-1] * 2 ** (1 / _BANDS_AN_OCTAVE))))
    return starts[:-1]
