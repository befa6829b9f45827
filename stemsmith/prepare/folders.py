"""Finds the songs in a folder of multitracks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from stemsmith.audio.finding import is_track
from stemsmith.prepare import medleydb
from stemsmith.prepare.assignment import IGNORE, MASTER, UNKNOWN, assign
from stemsmith.prepare.plan import key_of
from stemsmith.prepare.record import fingerprint
from stemsmith.prepare.vocabulary import all_known, listed, meaning_of, without_number, words_of
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.files import walk
from stemsmith.utils.log import log

_STEMS_OF_A_SONG = 3


@dataclass(frozen=True)
class Folder:
    name: str
    """The song's, and its path in the output."""
    path: Path
    files: list[Path]

    @property
    def tracks(self) -> list[Path]:
        """Its files, as paths within it."""
        return [file.relative_to(self.path) for file in self.files]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {key_of(track): fingerprint(self.path / track) for track in self.tracks}


def find_folders(source: Path) -> list[Folder]:
    """A song is a folder with audio in it, at any depth, along with subfolders such as `Drums` or `Audio Files`."""
    audio = {folder: found for folder, files in walk(source) if (found := list(filter(is_track, files)))}
    if not audio:
        raise UserError(f"No audio in {source}. Give a folder with a folder of tracks for each song.")
    parts = set(_parts(source, audio))
    homes = {folder: next(place for place in (folder, *folder.parents) if place not in parts) for folder in audio}
    own_name, loose = source.resolve().name, audio.get(source, [])
    assigned = assign(own_name, [Path(file.name) for file in loose])
    named = [track for track in assigned if track.note != UNKNOWN and track.stem != MASTER]
    has_tracks = len(named) > max(1, len(loose) / 2) and source / own_name not in homes.values()
    is_a_song = has_tracks or set(homes.values()) == {source}
    songs: dict[Path, list[Path]] = defaultdict(list)
    for folder, home in homes.items():
        # Among songs, a folder called `Drums` is a song too.
        outermost = source.joinpath(*folder.relative_to(source).parts[:1])
        songs[home if is_a_song or home != source else outermost] += audio[folder]
    if loose and not is_a_song:
        del songs[source]
        log.warning(
            f"Skipped this audio, which is not inside a song's folder: {some_of(file.name for file in loose)}. If it "
            "is a song, move it into a folder of its own."
        )
    names = {home: own_name if home == source else home.relative_to(source).as_posix() for home in songs}
    return [Folder(names[home], home, files) for home, files in songs.items()]


def _parts(source: Path, audio: Mapping[Path, Sequence[Path]]) -> Iterator[Path]:
    """The folders that belong to the folder above them."""
    within: dict[Path, list[Path]] = defaultdict(list)
    for folder, files in audio.items():
        for place in (folder, *folder.parents)[: len(folder.parts) - len(source.parts)]:
            within[place] += files
    children = defaultdict(list)
    for folder in within:
        children[folder.parent].append(folder)
    for parent, folders in children.items():
        sure = [folder for folder in folders if _is_listed(folder.name) or medleydb.is_part(folder)]
        kinds = {folder: _kind_of_group(folder, within[folder]) for folder in folders}
        yield from sure
        # `Choir` alone may be a song's title, and `Violin 1` beside `Violin 2` another recording.
        if sure or parent in audio or (all(kinds.values()) and len(set(kinds.values())) > 1):
            yield from (folder for folder, kind in kinds.items() if kind)


def _is_listed(name: str) -> bool:
    return "".join(without_number(words_of(name))) in listed("folders")


def _kind_of_group(folder: Path, files: Sequence[Path]) -> str | None:
    """The instrument after which a folder is named, unless it holds a whole band, as a song called `Crash` does."""
    words = tuple(word for word in words_of(folder.name) if word not in listed("in_folders"))
    meaning = meaning_of(words)
    if not (meaning and all_known(words)) or meaning.kind in (IGNORE, MASTER):
        return None
    tracks = assign("", [Path(file.name) for file in files])
    stems = {track.stem for track in tracks if not track.note} - {IGNORE, MASTER}
    return meaning.kind if len(stems) < _STEMS_OF_A_SONG else None
