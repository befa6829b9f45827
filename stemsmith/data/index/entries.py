"""A song as it lies on disk, before any of its files is opened."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    path: Path
    track: int = 0


@dataclass(frozen=True)
class Entry:
    """A song. In a dataset of loose files, one file."""

    name: str
    place: Path
    parts: dict[str, list[Source]]
    """By `stem_key`."""
    root: int = 0
    """Which of the given folders holds it."""
    title: str = ""
    """Its name within that folder, which a namesake in another shares."""
    has_fine_stems: bool = False
    """Its `other` is by convention all that no other instrument names."""
