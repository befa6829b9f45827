"""Finds each track's delay and polarity against the master.

A track is compared with what is left of the master once the other tracks are taken out, by a cross-correlation that
is whitened to a sharp peak. Each corrected track leaves less, so a bass may become clear only in a later round.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from stemsmith.audio.streams import BLOCK, windows
from stemsmith.data.prepare.balance import Balance
from stemsmith.data.prepare.tracks import Track, in_step

_FRAME = 2 * BLOCK
MAX_DELAY = _FRAME // 4
_ROUNDS = 4
_PEAK_WIDTH = 4  # samples on each side that belong to the peak itself
_CLEAR = 2.5  # times any other peak
_TAPER = np.sin(np.pi / 2 * np.minimum(1, np.minimum(np.arange(_FRAME), np.arange(_FRAME)[::-1]) / 4096)) ** 2


def align(tracks: Sequence[Track], master: Sequence[Track], sample_rate: int) -> tuple[list[Track], list[Track]]:
    """The tracks, corrected, and those of them that sound but gave no clear evidence. What a user has set stays."""
    given, clear = tracks, set()
    tracks = list(tracks)
    for _ in range(_ROUNDS):
        balance = Balance(len(tracks))
        for block in in_step(tracks, master, sample_rate):
            balance.add(block)
        before = [_correction(it) for it in tracks]
        for place, correlation in enumerate(_correlations(tracks, master, sample_rate, balance.gains())):
            if peak := _clear_peak(correlation):
                delay, polarity = before[place]
                tracks[place] = _corrected(given[place], delay + peak[0], polarity * peak[1])
                clear.add(place)
        if before == [_correction(it) for it in tracks]:
            break
    # Where most tracks moved alike it is the master that is off, and the unclear ones must stay with them.
    moves = Counter(_correction(tracks[it]) for it in clear)
    usual = next((move for move, count in moves.items() if count > max(1, len(clear) / 2)), (0, 1))
    tracks = [it if place in clear else _corrected(it, *usual) for place, it in enumerate(tracks)]
    return tracks, [it for place, it in enumerate(tracks) if place not in clear and balance.energies()[place]]


def _correction(track: Track) -> tuple[int, int]:
    return track.delay or 0, track.polarity or 1


def _corrected(given: Track, delay: int, polarity: int) -> Track:
    return replace(given, delay=delay if given.delay is None else given.delay, polarity=given.polarity or polarity)


def _correlations(
    tracks: Sequence[Track], master: Sequence[Track], sample_rate: int, gains: NDArray[np.float64]
) -> NDArray[np.float32]:
    """For each track, by delay from `-MAX_DELAY` to `MAX_DELAY`."""
    cross = np.zeros((len(tracks), _FRAME // 2 + 1), np.complex64)
    weights, taper = gains.astype(np.float32), _TAPER.astype(np.float32)
    for frame in windows((it.sum(axis=1) for it in in_step(tracks, master, sample_rate)), _FRAME, _FRAME):
        spectra = fft.rfft(frame * taper[: frame.shape[1]], _FRAME)
        rest = spectra[-1] - weights @ spectra[:-1]
        for place, own in enumerate(spectra[:-1]):
            target = rest + weights[place] * own
            own_power, target_power = np.abs(own) ** 2, np.abs(target) ** 2
            if own_power.any() and target_power.any():
                scale = min(1, float(target_power.sum()) / float(own_power.sum()))  # its fader may have been down
                # No bin gives more than a half, and it gives the most where this track is all that is left.
                cross[place] += own * target.conj() * (scale**0.5 / (scale * own_power + target_power + 1e-20))
    return np.roll(fft.irfft(cross, _FRAME), MAX_DELAY, axis=1)[:, : 2 * MAX_DELAY + 1]


def _clear_peak(correlation: NDArray[np.float32]) -> tuple[int, int] | None:
    """The delay and the polarity."""
    size = np.abs(correlation)
    peak = int(size.argmax())
    rivals = np.delete(size, slice(max(0, peak - _PEAK_WIDTH), peak + _PEAK_WIDTH + 1))
    if size[peak] <= _CLEAR * rivals.max():
        return None
    if size[peak] <= _CLEAR * size[MAX_DELAY]:  # an equaliser in the mix moves a peak by a sample or two
        return 0, 1 if correlation[peak] > 0 or correlation[MAX_DELAY] > 0 else -1
    return peak - MAX_DELAY, 1 if correlation[peak] > 0 else -1
