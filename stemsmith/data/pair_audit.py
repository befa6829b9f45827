"""Finds pairs whose halves are out of line or unrelated. They teach nothing, and the loss does not say why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from stemsmith.data.index.loudness import WINDOWS_A_SECOND
from stemsmith.data.index.songs import Song, Stem
from stemsmith.utils.errors import UnreadableAudio, counted, some_of

_PROBE_SECONDS, _REACH_SECONDS = 4, 2
_IN_LINE = 2  # samples: a filter's own delay
_RIVAL = 0.7  # an echo or a repeated bar may match a little better than the sound itself
# Peaks of the correlation, in deviations. Among all lags, two unrelated stems' attacks reach 24 by chance.
_CLEAR_IN_LINE, _CLEAR_ELSEWHERE = 6, 30

_UNRELATED = "seems unrelated to its partner, or is misaligned by an unknown time"
_OUT_OF_LINE, _FLIPPED = "is misaligned with its partner", "has the opposite polarity"


def pair_findings(songs: Sequence[Song]) -> Iterator[str]:
    faults: defaultdict[str, list[str]] = defaultdict(list)
    for song in songs:
        if song.mixture and (found := _correlation(song.mixture, list(song.stems.values()))) is not None:
            fault, detail = _fault(found)
            if fault:
                faults[fault].append(song.name + detail)
    for fault, names in faults.items():
        yield f"In {len(names)} of {counted(len(songs), 'pair')} the input {fault}: {some_of(names, 20)}."


def _fault(correlation: NDArray[np.float32]) -> tuple[str | None, str]:
    middle, peak, deviation = len(correlation) // 2, np.abs(correlation).max(), correlation.std()
    in_line = max(correlation[middle - _IN_LINE : middle + _IN_LINE + 1], key=abs)
    if abs(in_line) > max(_RIVAL * peak, _CLEAR_IN_LINE * deviation):
        return _FLIPPED if in_line < 0 else None, ""
    if peak <= _CLEAR_ELSEWHERE * deviation:
        return _UNRELATED, ""
    lag = int(np.abs(correlation).argmax()) - middle
    return _OUT_OF_LINE, f" ({counted(abs(lag), 'sample')} {'late' if lag > 0 else 'early'})"


def _correlation(wet: Stem, stems: Sequence[Stem]) -> NDArray[np.float32] | None:
    """By lag, with 0 in the middle, around the loudest moment. Whitened, or a held note would match at any lag."""
    from scipy import signal  # slow to import

    levels, rate = max((it.levels() for it in stems), key=np.sum), wet.files[0].sample_rate
    if not levels.any():
        return None
    size, reach = _PROBE_SECONDS * rate, _REACH_SECONDS * rate
    start = max(0, int(levels.argmax()) * rate // WINDOWS_A_SECOND - size // 2)
    try:
        probe = np.sum([it.read(rate, 1, start, size)[0] for it in stems], axis=0) * signal.windows.tukey(size)
        around = wet.read(rate, 1, start - reach, size + 2 * reach)[0]
    except UnreadableAudio:  # the index has reported it
        return None
    length = fft.next_fast_len(len(around), real=True)
    cross = fft.rfft(around, length) * fft.rfft(probe, length).conj()
    return fft.irfft(cross / np.maximum(np.abs(cross), 1e-30), length)[: 2 * reach + 1]
