"""Finds each track's delay and polarity against the master.

A track is compared with what is left of the master once the other tracks are taken out, by a cross-correlation that
is whitened to a sharp peak. Each track in its right place leaves less, so a bass may become clear only in a later
round. Moves that are merely likely are tried out for that reason, and kept only if they become clear.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from stemsmith.audio.streams import BLOCK, windows
from stemsmith.data.prepare.balance import Balance, Gains
from stemsmith.data.prepare.tracks import Track, in_step

_FRAME = 2 * BLOCK
MAX_DELAY = _FRAME // 4
_ROUNDS = 8
_PROGRESS_DB = 0.5
_EXACT_DB = 40  # the master is a sum of the tracks, and nothing else
_ABOVE_NOISE = 6  # standard deviations
_PEAK_WIDTH = 4  # samples on each side that belong to the peak itself
_CLEAR = 2.5  # times any other peak
_TAPER = np.sin(np.pi / 2 * np.minimum(1, np.minimum(np.arange(_FRAME), np.arange(_FRAME)[::-1]) / 4096)) ** 2


class _Move(NamedTuple):
    delay: int = 0
    polarity: int = 1


def align(tracks: Sequence[Track], master: Sequence[Track], sample_rate: int) -> tuple[list[Track], list[Track]]:
    """The tracks, corrected, and those of them that sound but gave no clear evidence. What a user has set stays."""
    balance = _balance(tracks, master, sample_rate)
    # A gain for each track can make up for a delay between tracks that share a sound, so the plain sum comes first.
    clear, agreement = _search(tracks, master, sample_rate, balance, Balance.unit_gains)
    if agreement < _EXACT_DB:
        clear, _ = _search(tracks, master, sample_rate, balance, Balance.best_gains)
    # Where most tracks moved alike it is the master that is off, and the unclear ones must stay with them.
    usual = next((it for it, count in Counter(clear.values()).items() if count > max(1, len(clear) / 2)), _Move())
    aligned = [_moved(it, clear.get(place, usual)) for place, it in enumerate(tracks)]
    return aligned, [tracks[it] for it in balance.audible() if it not in clear]


def _search(
    tracks: Sequence[Track],
    master: Sequence[Track],
    sample_rate: int,
    balance: Balance,
    fit: Callable[[Balance], Gains],
) -> tuple[dict[int, _Move], float]:
    """The clear moves by track, and the agreement with the master that was reached. `balance` is that at the start."""
    clear: dict[int, _Move] = {}
    trial, agreement = [_moved(it, _Move()) for it in tracks], balance.agreement(fit(balance))
    for _ in range(_ROUNDS):
        before, has_news = list(trial), False
        correlations = _correlations(trial, master, sample_rate, fit(balance))
        for place in balance.audible():
            likely, sure = _read_peak(correlations[place], trial[place], agreement >= _EXACT_DB)
            trial[place] = _moved(tracks[place], likely or clear.get(place, _Move()))
            if sure:
                has_news |= sure != clear.get(place, _Move())
                clear[place] = sure
        if trial == before:
            break
        balance = _balance(trial, master, sample_rate)
        earlier, agreement = agreement, balance.agreement(fit(balance))
        if not has_news and agreement < earlier + _PROGRESS_DB:
            break
    return clear, agreement


def _moved(given: Track, move: _Move) -> Track:
    delay = move.delay if given.delay is None else given.delay
    return replace(given, delay=delay, polarity=given.polarity or move.polarity)


def _balance(tracks: Sequence[Track], master: Sequence[Track], sample_rate: int) -> Balance:
    balance = Balance(len(tracks))
    for block in in_step(tracks, master, sample_rate):
        balance.add(block)
    return balance


def _correlations(
    tracks: Sequence[Track], master: Sequence[Track], sample_rate: int, gains: Gains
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


def _read_peak(correlation: NDArray[np.float32], track: Track, is_exact: bool) -> tuple[_Move | None, _Move | None]:
    """The move that is worth a try, and the one for which the evidence is clear. Both count from the file as it is."""
    size, unmoved = np.abs(correlation), MAX_DELAY - (track.delay or 0)
    peak = int(size.argmax())
    if size[peak] <= _ABOVE_NOISE * np.sqrt(np.mean(size**2)):
        return None, None
    move = _Move(peak - unmoved, (track.polarity or 1) * (1 if correlation[peak] > 0 else -1))
    if size[peak] <= _CLEAR * np.delete(size, slice(max(0, peak - _PEAK_WIDTH), peak + _PEAK_WIDTH + 1)).max():
        return move, None
    # An equaliser in the mix shifts a peak by a sample or two, which is no delay.
    if not is_exact and 0 <= unmoved < len(size) and size[peak] <= _CLEAR * size[unmoved]:
        return move, _Move(0, move.polarity) if correlation[peak] * correlation[unmoved] > 0 else None
    return move, move
