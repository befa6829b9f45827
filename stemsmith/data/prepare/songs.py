"""Finds the songs in a folder of multitracks, and opens their files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stemsmith.audio.finding import best_first, is_audio
from stemsmith.audio.reading import AudioFile
from stemsmith.data.index.stem_names import stem_key
from stemsmith.data.prepare.assignment import IGNORE, MASTER, UNKNOWN, Assignment, Rule, assign
from stemsmith.data.prepare.names import Words, listed, without_number, words_of
from stemsmith.data.prepare.plan import Edit, Row, key_of
from stemsmith.data.prepare.tracks import Side, Track
from stemsmith.utils.errors import UnreadableAudio, UserError, some_of
from stemsmith.utils.files import walk
from stemsmith.utils.log import log


@dataclass(frozen=True)
class Folder:
    name: str
    """The song's, and its path in the output."""
    path: Path
    files: list[Path]


@dataclass(frozen=True)
class Song:
    folder: Folder
    rows: list[Row]
    tracks: list[Track]
    master: list[Track]
    """None, one file, or its left and right."""
    problems: list[str]
    """Its files that cannot be read."""


def find_folders(source: Path) -> list[Folder]:
    """A song is a folder with audio in it, at any depth, along with subfolders such as `Drums` or `Audio Files`."""
    audio = {folder: found for folder, files in walk(source) if (found := list(filter(is_audio, files)))}
    if not audio:
        raise UserError(f"No audio in {source}. Give a folder with a folder of tracks for each song.")
    homes = {folder: _song_of(folder, source) for folder in audio}
    own_name, loose = source.resolve().name, audio.get(source, [])
    named = [it for it in assign(own_name, [Path(it.name) for it in loose]) if it.note != UNKNOWN and it.stem != MASTER]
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
            f"Passed over the audio that lies beside the songs' folders: {some_of(it.name for it in loose)}. "
            "If it is a song, move it into a folder of its own."
        )
    return [Folder(own_name if it == source else it.relative_to(source).as_posix(), it, songs[it]) for it in songs]


def open_song(
    folder: Folder, source: Path, stems: Sequence[str], rules: Sequence[Rule], edits: Mapping[str, Edit]
) -> Song:
    names = [it.relative_to(folder.path) for it in folder.files]
    suggested = dict(zip(folder.files, assign(folder.name, names, stems, rules), strict=True))
    for file, note in _spares(suggested):
        suggested[file] = replace(suggested[file], stem=IGNORE, note=note)

    rows, tracks, problems = {}, {}, []
    for (file, it), name in zip(suggested.items(), names, strict=True):
        key = key_of(file.relative_to(source))
        row = rows[file] = Row(key, it.stem, it.note, edit=edits.get(key, Edit()))
        if row.stem != IGNORE:
            try:
                audio = AudioFile.probe(file).warn_of_flaw()
                tracks[file] = Track(name.as_posix(), audio, row.stem, None, row.edit.delay, row.edit.polarity)
            except UnreadableAudio as error:
                problems.append(str(error))
    for file, side in _sides({file: suggested[file].words for file, it in tracks.items() if it.file.channels == 1}):
        tracks[file], rows[file] = replace(tracks[file], side=side), replace(rows[file], side=side)

    masters = [file for file in tracks if rows[file].stem == MASTER]
    masters = [file for file in masters if rows[file].edit.stem] or masters
    master = [tracks[it] for it in masters[: 2 if masters and tracks[masters[0]].side else 1]]
    return Song(folder, list(rows.values()), [it for it in tracks.values() if it.stem != MASTER], master, problems)


def _song_of(folder: Path, source: Path) -> Path:
    while folder != source and "".join(without_number(words_of(folder.name))) in listed("folders"):
        folder = folder.parent
    return folder


def _spares(suggested: Mapping[Path, Assignment]) -> Iterator[tuple[Path, str]]:
    """A track's copies in other formats, and all mixes but the one that is most likely final."""
    namesakes = defaultdict(list)
    for file in (file for file, it in suggested.items() if it.stem != IGNORE):
        namesakes[file.parent, stem_key(file.stem)].append(file)
    ranked = [best_first(it) for it in namesakes.values()]
    yield from ((copy, f"a copy of {best.name}") for best, *copies in ranked for copy in copies)

    sides = listed("left") | listed("right")
    masters = (file for file, *_ in ranked if suggested[file].stem == MASTER)
    mixes = {file: "".join(it for it in suggested[file].words if it not in sides) for file in masters}
    # Only a user's rule leaves a note on a master.
    order = sorted(mixes, key=lambda it: (not suggested[it].note, "rough" in mixes[it], len(mixes[it])))
    yield from ((file, "another mix") for file in order if mixes[file] != mixes[order[0]])


def _sides(names: Mapping[Path, Words]) -> Iterator[tuple[Path, Side]]:
    """Files whose names differ only in a left and a right, and in their numbers. Namesakes pair up in order."""
    sides: tuple[Side, Side] = "left", "right"
    halves: dict[object, dict[Side, list[Path]]] = defaultdict(lambda: {side: [] for side in sides})
    for file, words in names.items():
        for at, side in ((at, side) for at, word in enumerate(words) for side in sides if word in listed(side)):
            halves[file.parent, words[:at], words[at + 1 :]][side].append(file)
    for pair in halves.values():
        for files in zip(*pair.values(), strict=False):
            yield from zip(files, sides, strict=True)
