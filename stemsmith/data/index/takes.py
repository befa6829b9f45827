"""A restorer's recordings, which need not lie in a folder for each song: pairs, and clean audio alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stemsmith.data.index.entries import Entry, Source
from stemsmith.data.index.stem_names import MIXTURE, StemNames, stem_key
from stemsmith.utils.errors import UserError, counted, some_of


def takes_by_folder(files: Sequence[Path], root: Path, names: StemNames) -> tuple[list[Entry], list[Path]]:
    """`wet/take.flac` and `dry/take.wav` are one song, at any depth. Also returns the files that are in none."""
    takes: dict[tuple[str, ...], Entry] = {}
    strangers = []
    for file in files:
        path = [*file.parent.relative_to(root).parts, file.stem]
        named = [at for at, folder in enumerate(path[:-1]) if names.is_named(stem_key(folder))]
        if not named:
            strangers.append(file)
            continue
        key = stem_key(path.pop(named[-1]))
        take = takes.setdefault(tuple(map(stem_key, path)), Entry("/".join(path), file, {}))
        if key in take.parts:
            raise UserError(f"{file} and {take.parts[key][0].path} are the same half of one take. Remove one.")
        take.parts[key] = [Source(file)]
    return list(takes.values()), strangers


def takes_by_file(files: Sequence[Path], root: Path, names: StemNames, notes: list[str]) -> list[Entry]:
    """Each is a clean recording of the one instrument."""
    [instrument] = names.instruments
    if repeated := [key for key, count in Counter(stem_key(file.stem) for file in files).items() if count > 1]:
        notes.append(
            f"No file or folder in {root} is named {instrument}, so each file is a recording of it, also those named "
            f"{some_of(repeated)}."
        )
    paths = ((file.relative_to(root).with_name(file.stem).as_posix(), file) for file in files)
    return [Entry(name, file, {stem_key(instrument): [Source(file)]}) for name, file in paths]


def whole_pairs(songs: Sequence[Entry], root: Path, names: StemNames, notes: list[str]) -> list[Entry]:
    """Those that have both halves. From here on, the input is their mixture."""
    pairs: list[Entry] = []
    alone: list[Path] = []
    for song in songs:
        parts = {key: it for key, it in song.parts.items() if key not in (names.input, MIXTURE)}
        if names.input in song.parts and names.assign(parts).keys() & set(names.outputs):
            pairs.append(replace(song, parts=parts | {MIXTURE: song.parts[names.input]}))
        else:
            alone += (it.path for key, sources in song.parts.items() if names.is_named(key) for it in sources)
    if not pairs:
        seen = f"only {some_of(alone)}" if alone else f"no file or folder named {names.input} or {names.outputs[0]}"
        examples = (f"{half}/take.wav or take/{half}.wav" for half in (names.input, names.outputs[0]))
        raise UserError(f"No pairs in {root}: it holds {seen}. Name the input {', and its partner '.join(examples)}.")
    if alone:
        notes.append(f"Left out {counted(len(alone), 'file')} without a partner: {some_of(alone, 20)}.")
    return pairs
