"""Where a teacher is unsure, read off the stems that it has made.

A model that cannot tell whose a sound is gives each candidate a share of it. True stems are nearly uncorrelated, but
such estimates are not: for an estimate `e` of the mixture `x`, `e . (x - e)` is the squared error that the model itself
expects. Doubt is that as a share of `e . x`. It is 0 where the model gives all of a sound or none, and 0.5 where it
halves everything.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stemsmith.audio.streams import windows
from stemsmith.data.index.songs import Song
from stemsmith.utils.files import atomic_write

_SILENCE = 1e-8  # mean square, which is -80 dBFS


def doubt_of(song: Song) -> NDArray[np.float16]:
    """`(stems + 1, seconds)`: of each stem and, last, of them all. NaN is silence. It is kept beside the stems."""
    file = folder_of(song) / "doubt.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(file)
    doubt = _measure(song)
    with atomic_write(file) as opened:
        np.save(opened, doubt)
    return doubt


def folder_of(song: Song) -> Path:
    return song.parts[0].files[0].path.parent


def doubtful_starts(curves: Sequence[NDArray[np.float16]], seconds: int, share: float) -> list[NDArray[np.bool_]]:
    """For each song and second, whether the chunk that starts there is among the `share` most doubtful of all."""
    chunks = [_means(curve, seconds) for curve in curves]
    audible = np.concatenate([means[~np.isnan(means)] for means in chunks])
    limit = np.quantile(audible, 1 - share) if audible.size else np.inf
    return [means > limit for means in chunks]


def _means(curve: NDArray[np.float16], seconds: int) -> NDArray[np.float32]:
    """Over the audible ones among `seconds`, from each second on."""
    totals, counts = (
        np.convolve(values.astype(np.float32), np.ones(seconds, np.float32))[seconds - 1 :]
        for values in (np.nan_to_num(curve), ~np.isnan(curve))
    )
    return np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)


def _measure(song: Song) -> NDArray[np.float16]:
    file = song.parts[0].files[0]
    streams = (stem.stream(file.sample_rate, file.channels, 0, file.frames) for stem in song.parts)
    columns = []
    for stems in windows(map(np.stack, zip(*streams, strict=True)), file.sample_rate, file.sample_rate):
        powers = np.square(stems).mean(axis=(1, 2)), (stems * stems.sum(axis=0)).mean(axis=(1, 2))
        own, with_mixture = (np.append(power, power.sum()) for power in powers)
        doubt = np.clip(1 - own / np.maximum(with_mixture, _SILENCE), 0, 1)
        columns.append(np.where(own > _SILENCE, doubt, np.nan))
    return np.array(columns, np.float16).T
