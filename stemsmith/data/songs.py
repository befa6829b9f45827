"""Finds songs on disk: any folder that holds `<stem>.<audio suffix>` files."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from stemsmith.utils.audio import AUDIO_SUFFIXES, AudioFile, UnreadableAudio, is_audio
from stemsmith.utils.errors import UserError, counted, some_of
from stemsmith.utils.files import PathLike, as_paths, walk

MIXTURE = "mixture"


@dataclass(frozen=True)
class Song:
    name: str
    stems: dict[str, AudioFile]
    """By instrument, for the instruments that this song has."""
    unused: dict[str, Path]
    """Stem files that no instrument names."""
    mixture: Path | None

    @property
    def seconds(self) -> float:
        return max(file.seconds for file in self.stems.values())


@dataclass(frozen=True)
class SongIndex:
    songs: list[Song]
    notes: list[str]
    """What the user should hear about these folders, once."""

    @property
    def seconds(self) -> float:
        return sum(song.seconds for song in self.songs)


def index_songs(
    roots: PathLike | Sequence[PathLike], instruments: Sequence[str], prefer_suffix: str = ".wav"
) -> SongIndex:
    """Every song under `roots`, from file headers alone. An unreadable stem is an error."""
    notes: list[str] = []
    found: dict[Path, dict[str, Path]] = {}
    names: dict[Path, str] = {}
    for root in as_paths(roots):
        for folder, files in _song_folders(root, instruments, prefer_suffix, notes):
            found[folder] = files
            names[folder] = folder.resolve().name if folder == root else folder.relative_to(root).as_posix()
    wanted = {stem_key(name) for name in instruments}
    headers = probe_all(path for files in found.values() for key, path in files.items() if key in wanted)

    uses = Counter(names.values())
    songs = []
    for folder, rest in found.items():
        stems = {name: headers[rest.pop(stem_key(name))] for name in instruments if stem_key(name) in rest}
        mixture = rest.pop(MIXTURE, None)
        songs.append(Song(names[folder] if uses[names[folder]] == 1 else folder.as_posix(), stems, rest, mixture))
    return SongIndex(songs, [*notes, *_oddities(songs, instruments)])


def stem_key(name: str) -> str:
    # macOS stores accents decomposed, and configs are typed composed.
    return unicodedata.normalize("NFC", name).strip().casefold()


def _song_folders(
    root: Path, instruments: Sequence[str], prefer_suffix: str, notes: list[str]
) -> list[tuple[Path, dict[str, Path]]]:
    order = [prefer_suffix.lower(), *AUDIO_SUFFIXES]
    wanted = {stem_key(name) for name in instruments}
    songs, shadowed = [], []
    strangers: list[Path] = []
    for folder, files in walk(root):
        by_stem: dict[str, Path] = {}
        for file in sorted(filter(is_audio, files), key=lambda file: order.index(file.suffix.lower())):
            if (chosen := by_stem.setdefault(stem_key(file.stem), file)) != file:
                shadowed.append(f"{chosen}, not {file.name}")
        if wanted & by_stem.keys():
            songs.append((folder, by_stem))
        else:
            strangers += by_stem.values()
    if not songs:
        seen = f"only {some_of(file.relative_to(root) for file in strangers)}" if strangers else "no audio"
        raise UserError(
            f"No songs in {root}: it holds {seen}. Each song is a folder with a file for each of "
            f"training.instruments, such as {root / 'song' / instruments[0]}.wav."
        )
    if strangers:
        folders = dict.fromkeys(file.parent for file in strangers)
        notes.append(f"Passed over, as no file there is named after an instrument: {some_of(folders)}.")
    if shadowed:
        notes.append(f"Some stems have two files. Using {some_of(shadowed)}.")
    return songs


def probe_all(paths: Iterable[Path]) -> dict[Path, AudioFile]:
    """Names every unreadable file in one error."""
    headers, problems = {}, []
    for path in paths:
        try:
            headers[path] = AudioFile.probe(path)
        except UnreadableAudio as error:
            problems.append(str(error))
    if problems:
        more = [f"{len(problems) - 10} more files are unreadable too."] if len(problems) > 10 else []
        raise UserError("\n".join(problems[:10] + more))
    return headers


def _oddities(songs: Sequence[Song], instruments: Sequence[str]) -> Iterator[str]:
    if unused := Counter(name for song in songs for name in song.unused):
        listed = some_of((f"{name} ({counted(count, 'song')})" for name, count in unused.most_common()), 12)
        yield f"No instrument uses these stem files: {listed}."
    for name in instruments:
        if lacking := [song.name for song in songs if name not in song.stems]:
            yield f"No {name} file in {counted(len(lacking), 'song')}: {some_of(lacking)}."
    uneven = [it.name for it in songs if it.seconds - min(file.seconds for file in it.stems.values()) > 1]
    if uneven:
        yield f"Stems differ in length by over a second, and are padded with silence: {some_of(uneven)}."
