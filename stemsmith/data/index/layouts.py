"""Finds the songs of a dataset as it lies on disk."""

import glob
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stemsmith.audio.finding import best_first, is_audio
from stemsmith.data.index.csv_file import read_table
from stemsmith.data.index.entries import Entry, Source
from stemsmith.data.index.stem_names import MIXTURE, StemNames, stem_key
from stemsmith.utils.errors import UserError, counted, some_of
from stemsmith.utils.files import walk

_STEM_MP4, _STEM_MP4_TRACKS = ".stem.mp4", (MIXTURE, "drums", "bass", "other", "vocals")


@dataclass(frozen=True)
class Listing:
    roots: Sequence[Path]
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    whole_songs: bool = True
    choices: list[str] = field(default_factory=list)
    """Sentences on which songs were chosen. Unlike the `notes`, they are no cause for a warning."""


def list_songs(roots: Sequence[Path], names: StemNames, split: str, prefer_suffix: str = ".wav") -> Listing:
    """Of a root that is divided into `train` and `test`, as MUSDB18 is, only `split`."""
    notes: list[str] = []
    choices = []
    found: dict[Path, Entry] = {}
    for number, root in enumerate(roots):
        if root.suffix.lower() == ".csv":
            raise UserError(f"{root} is a table, not a folder of songs. {_advice(split, 'it', 3)}")
        if (root / "train").is_dir() and (root / "test").is_dir():
            choices.append(f"{root} is divided into train and test, so only {root / split} is used.")
            root = root / split
        for song in _songs_in(root, names, split, prefer_suffix.lower(), notes):
            earlier = found[song.place].root if song.place in found else number
            nearest = max(earlier, number, key=lambda it: len(roots[it].parts))  # where one root lies in another
            found[song.place] = replace(song, root=nearest, title=song.name)
    uses = Counter(entry.name for entry in found.values())
    entries = [it if uses[it.name] == 1 else replace(it, name=it.place.as_posix()) for it in found.values()]
    return Listing(roots, entries, notes, choices=choices)


def list_by_stem(roots: Sequence[Path]) -> Listing:
    """`<stem>/**/*.wav`"""
    listing = Listing(roots, whole_songs=False)
    for number, root in enumerate(roots):
        files = [
            file for folder, files in _walk(root, listing.notes) if folder != root for file in files if is_audio(file)
        ]
        if not files:
            raise UserError(f"No audio in the subfolders of {root}. --dataset_type 2 has a folder for each stem.")
        listing.entries.extend(_loose(file, file.relative_to(root).parts[0], number) for file in files)
    return listing


def list_tables(tables: Sequence[Path]) -> Listing:
    listing = Listing(tables, whole_songs=False)
    for number, table in enumerate(tables):
        rows, missing = read_table(table)
        listing.entries.extend(_loose(file, stem, number) for stem, file in rows)
        if missing:
            listing.notes.append(
                f"Left out {counted(len(missing), 'row')} of {table} with no file: {some_of(missing)}."
            )
    return listing


def _loose(file: Path, stem: str, root: int) -> Entry:
    return Entry(file.as_posix(), file, {stem_key(stem): [Source(file)]}, root)


def _walk(root: Path, notes: list[str]) -> Iterator[tuple[Path, list[Path]]]:
    special: list[Path] = []
    yield from walk(root, special.append)
    if special:
        notes.append(f"These were skipped, because they are pipes or devices and not files: {some_of(special)}.")


def _songs_in(root: Path, names: StemNames, split: str, prefer_suffix: str, notes: list[str]) -> list[Entry]:
    songs: list[Entry] = []
    shadowed: list[str] = []
    strangers: list[Path] = []
    taken: set[Path] = set()
    for folder, files in [(root.parent, [root])] if _is_stem_mp4(root) else _walk(root, notes):
        if folder in taken:
            continue
        songs += [_stem_mp4(file, folder if file == root else root) for file in files if _is_stem_mp4(file)]
        if any(file.name == "data.json" for file in files) and (song := _moises_song(folder)):
            songs.append(song)
            taken.update(it.path.parent for sources in song.parts.values() for it in sources)
            continue
        by_key: dict[str, list[Path]] = {}
        for file in (it for it in files if not _is_stem_mp4(it) and is_audio(it)):
            by_key.setdefault(stem_key(file.stem), []).append(file)
        parts: dict[str, list[Source]] = {}
        for key, namesakes in by_key.items():
            chosen, *others = best_first(namesakes, prefer_suffix)
            parts[key] = [Source(chosen)]
            shadowed += (f"{chosen}, not {other.name}" for other in others)
        if names.is_song(folder, parts, root):
            name = "/".join(folder.parts[len(root.parts) :]) or folder.resolve().name
            songs.append(Entry(name, folder, parts))
        else:
            strangers += (sources[0].path for sources in parts.values())
    songs, strangers = names.gather(songs, strangers, root, notes)
    if not songs:
        raise _no_songs(root, strangers, names, split)
    if strangers:
        folders = dict.fromkeys(file.parent for file in strangers)
        notes.append(
            f"These folders were skipped, because none of their files is named after an instrument: {some_of(folders)}."
        )
    if shadowed:
        notes.append(f"Some stems have two files. Using {some_of(shadowed)}.")
    return songs


def _no_songs(root: Path, strangers: list[Path], names: StemNames, split: str) -> UserError:
    seen = f"only {some_of(file.relative_to(root) for file in strangers)}" if strangers else "no audio"
    by_stem = any(names.is_named(stem_key(file.relative_to(root).parts[0])) for file in strangers)
    advice = _advice(split, "a folder for each stem", 2) if by_stem else None
    if strangers and len(names.instruments) == 1:
        advice = f"For pairs, set training.input. For clean audio alone, turn on a degradation. {advice or ''}".strip()
    elif by_stem and len(names.instruments) == 2:
        advice = f"{advice} If the two are versions of the same recordings, make one of them training.input."
    advice = names.advice_on_pairs() or advice
    return UserError(
        f"No songs in {root}: it holds {seen}. Each song is a folder with a file for each of "
        f"training.instruments, such as {root / 'song' / names.instruments[0]}.wav." + (f" {advice}" if advice else "")
    )


def _advice(split: str, layout: str, dataset_type: int) -> str:
    if split == "train":
        return f"To train on {layout}, add --dataset_type {dataset_type}."
    return "Validation needs a folder for each song, whatever the training data's layout."


def _is_stem_mp4(file: Path) -> bool:
    return file.name.lower().endswith(_STEM_MP4)


def _stem_mp4(file: Path, root: Path) -> Entry:
    parts = {name: [Source(file, track)] for track, name in enumerate(_STEM_MP4_TRACKS)}
    return Entry(file.relative_to(root).as_posix()[: -len(_STEM_MP4)], file, parts)


def _moises_song(folder: Path) -> Entry | None:
    """`data.json` beside `<stem>/<track id>.wav`. None, if that file is something else."""
    try:
        data = json.loads((folder / "data.json").read_bytes())
        parts: dict[str, list[Source]] = {}
        for stem in data["stems"]:
            if sources := list(_moises_tracks(folder, stem["stemName"], stem["tracks"])):
                parts.setdefault(stem_key(stem["stemName"]), []).extend(sources)
    except (OSError, ValueError, LookupError, TypeError):
        return None
    name = f"{data.get('artist', '')} - {data['song']}".replace("/", " ") if data.get("song") else folder.name
    return Entry(name, folder, parts, has_fine_stems=True) if parts else None


def _moises_tracks(folder: Path, stem: str, tracks: list[dict[str, str]]) -> Iterator[Source]:
    for track in tracks:
        listed = folder / Path(stem).name / Path(f"{track['id']}.{track['extension']}").name
        converted = [] if listed.exists() else filter(is_audio, listed.parent.glob(f"{glob.escape(listed.stem)}.*"))
        yield Source(next(iter(best_first(sorted(converted))), listed))
