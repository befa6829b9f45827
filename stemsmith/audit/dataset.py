"""The songs to audit. Each file is a stem under its own name, so no config is needed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from stemsmith.audio.streams import Blocks
from stemsmith.data.audit import SILENCE
from stemsmith.data.index.entries import Entry
from stemsmith.data.index.layouts import list_songs
from stemsmith.data.index.songs import Song, index_songs
from stemsmith.data.index.stem_names import SUMS_OF_STEMS, WHOLE_SONGS, StemNames, stem_key
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log

_ACCOMPANIMENT = ("drums", "bass", "other")
_USUAL_STEMS = (*_ACCOMPANIMENT, "vocals")


@dataclass(frozen=True)
class AuditedSong:
    """All its stems come at the highest rate, channel count and length among them."""

    song: Song
    entry: Entry

    @property
    def name(self) -> str:
        return self.song.name

    @property
    def rate(self) -> int:
        return max(file.sample_rate for stem in self.song.stems.values() for file in stem.files)

    @property
    def channels(self) -> int:
        return max(file.channels for stem in self.song.stems.values() for file in stem.files)

    @property
    def length(self) -> int:
        return max(stem.length_at(self.rate) for stem in self.song.stems.values())

    @property
    def seconds(self) -> float:
        return self.length / self.rate

    @property
    def audible(self) -> list[str]:
        return [name for name, stem in self.song.stems.items() if (stem.levels() >= SILENCE).any()]

    def stream(self, stem: str) -> Blocks:
        return self.song.stems[stem].stream(self.rate, self.channels, 0, self.length)

    def stacked(self, stems: Iterable[str]) -> Blocks:
        """`(stems, channels, samples)`"""
        return map(np.stack, zip(*map(self.stream, stems), strict=True))


class _FileNames(StemNames):
    def __init__(self, instruments: Iterable[str]) -> None:
        unset = dict.fromkeys(("target_instrument", "stem_files", "other_fix"))
        super().__init__(ConfigDict({"training": {"instruments": list(instruments), **unset}}))
        self.expected = []

    def is_song(self, folder: Path, keys: Collection[str], root: Path) -> bool:
        return len(keys) > 1 or super().is_song(folder, keys, root)

    def assign(self, keys: Collection[str], fold_the_rest: bool = False) -> dict[str, list[str]]:
        """A ready-made sum holds copies of its parts. It is a stem only where they are not there."""
        parts = [key for key in keys if key not in (*WHOLE_SONGS, *SUMS_OF_STEMS)]
        sums = [key for key in keys if key in SUMS_OF_STEMS and not set(parts) & set(_ACCOMPANIMENT)]
        return {key: [key] for key in parts + sums[:1]}


def find_songs(root: Path) -> tuple[list[AuditedSong], list[str]]:
    """The songs, and the reason for each file that cannot be read."""
    listing = list_songs([root], _FileNames(_USUAL_STEMS), "train")
    if sum(stem_key(entry.place.name) in _USUAL_STEMS for entry in listing.entries) > 1:
        raise UserError(
            f"{root} has a folder for each stem. The audit compares a song's stems, so it needs a folder for each song."
        )
    index = index_songs(listing, _FileNames(_USUAL_STEMS), with_loudness=True)
    for choice in index.choices:
        log.info(choice)
    for note in index.notes:
        if not (index.unused and note.startswith("No instrument uses")):  # Those are the sums.
            log.warning(note)
    entries = {entry.name: entry for entry in listing.entries}
    return [AuditedSong(song, entries[song.name]) for song in index.songs], index.unreadable
