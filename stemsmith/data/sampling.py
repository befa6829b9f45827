"""Which song an example comes from, and where in it. Silence is avoided by the index, with no audio read."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from numpy.random import Generator
from numpy.typing import NDArray

from stemsmith.data.index.loudness import WINDOWS_A_SECOND, chunk_means
from stemsmith.data.index.songs import Song, Stem

_PLACES_MSST_TRIES = 10
_SONGS_TRIED = 10  # a song may have loud moments, yet no loud chunk


class Place(NamedTuple):
    song: Song
    start: int
    is_audible: bool = True


class Pool:
    """Songs to draw from: for one stem, or with `stem` None for all at once."""

    def __init__(
        self, songs: Sequence[Song], stem: str | None, config: ConfigDict, weights: Sequence[float] | None
    ) -> None:
        self.stem, self.audio = stem, config.audio
        self.songs = [song for song in songs if stem is None or stem in song.stems]
        chances = np.array([self._audible_share(song) for song in self.songs])
        if not chances.any():
            chances = np.ones(len(self.songs))
        if weights:
            roots = np.array([song.root for song in self.songs], dtype=int)
            totals = np.bincount(roots, chances, len(weights))
            weighted = chances * np.divide(weights, totals, out=np.zeros(len(weights)), where=totals > 0)[roots]
            chances = weighted if weighted.any() else chances
        self._edges = None if (chances == chances[:1]).all() else chances.cumsum()

    def draw(self, size: int, rng: Generator) -> Place:
        for _ in range(_SONGS_TRIED):
            if self._edges is None:
                song = self.songs[int(rng.integers(len(self.songs)))]
            else:
                song = self.songs[int(np.searchsorted(self._edges, rng.random() * self._edges[-1], side="right"))]
            if (place := self._place(song, size, rng)).is_audible:
                break
        return place

    def left_out(self) -> list[Song]:
        """The songs without one chunk that reaches `audio.min_mean_abs`, where others have."""
        if not self.audio.min_mean_abs:
            return []
        size = self.audio.chunk_size
        quiet = [it for it in self.songs if not self._audible_stems(it, size)[1].any()]
        return quiet if len(quiet) < len(self.songs) else []

    def _stems(self, song: Song) -> list[Stem]:
        return [song.stems[self.stem]] if self.stem else list(song.stems.values())

    def _audible_share(self, song: Song) -> float:
        """So that a stem with one bar of sound is not drawn as often as one that plays throughout."""
        if not (least := self.audio.min_mean_abs):
            return 1
        levels = (stem.levels() for stem in self._stems(song))
        return max(np.count_nonzero(it >= least) / (len(it) or 1) for it in levels)

    def _last_start(self, song: Song, size: int) -> int:
        return max(0, max(stem.length_at(self.audio.sample_rate) for stem in self._stems(song)) - size)

    def _audible_stems(self, song: Song, size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Starts of chunks, and how many stems are audible in each."""
        last = self._last_start(song, size)
        edges = np.append(np.arange(0, last or 1, max(1, self.audio.sample_rate // WINDOWS_A_SECOND)), last)
        return edges, _audible(self._stems(song), edges, size, self.audio).sum(axis=0)

    def _place(self, song: Song, size: int, rng: Generator) -> Place:
        if not self.audio.min_mean_abs:
            return Place(song, int(rng.integers(self._last_start(song, size) + 1)))
        edges, counts = self._audible_stems(song, size)
        # The fullest places, as often as MSST's retries would find one. A rare stem must not cost the rest of its song.
        fullest = counts == counts.max()
        best = np.append(fullest if rng.random() > (1 - fullest.mean()) ** _PLACES_MSST_TRIES else counts > 0, False)
        edge = rng.choice(np.flatnonzero(best)) if best.any() else 0
        latest = edges[edge + 1 if best[edge + 1] else edge]  # between two good starts, any is good
        return Place(song, int(rng.integers(edges[edge], latest, endpoint=True)), bool(counts.any()))


class EveryChunk:
    """Dataset type 5: each chunk at half overlap once, in a new order for each epoch.

    After resuming at another batch size, epochs no longer line up with passes over the data.
    """

    def __init__(self, songs: Sequence[Song], config: ConfigDict, batch: int) -> None:
        audio, self.seed, self.songs = config.audio, config.run.seed, songs
        lasts = (
            max(it.length_at(audio.sample_rate) for it in song.stems.values()) - audio.chunk_size for song in songs
        )
        self.starts = [np.arange(0, max(0, last) + 1, audio.chunk_size // 2) for last in lasts]
        if audio.min_mean_abs:
            pairs = zip(songs, self.starts, strict=True)
            kept = [at[_audible(list(it.stems.values()), at, audio.chunk_size, audio).any(axis=0)] for it, at in pairs]
            self.starts = kept if any(map(len, kept)) else self.starts
        self._ends = np.cumsum([len(it) for it in self.starts])
        self.count = int(self._ends[-1])
        self.epoch = -(-self.count // batch) * batch
        """Examples in an epoch: its last step is filled with chunks from its first."""

    def place(self, index: int) -> Place:
        epoch, position = divmod(index, self.epoch)
        chunk = _order(self.seed, epoch, self.count)[position % self.count]
        song = int(np.searchsorted(self._ends, chunk, side="right"))
        return Place(self.songs[song], int(self.starts[song][chunk - self._ends[song]]))


def stems_to_balance(songs: Sequence[Song], outputs: Sequence[str], most_common: float) -> list[str]:
    """Dataset type 7 picks among these. Stems that over `most_common` of the songs have come along anyway."""
    counts = Counter(name for song in songs for name in song.stems)
    return [name for name in outputs if counts[name] <= most_common * len(songs)] or list(outputs)


def _audible(stems: Sequence[Stem], starts: NDArray[np.int64], size: int, audio: ConfigDict) -> NDArray[np.bool_]:
    """(stems, starts)"""
    return np.array([chunk_means(it.levels(), starts, size, audio.sample_rate) for it in stems]) >= audio.min_mean_abs


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch, 5]).permutation(count)
