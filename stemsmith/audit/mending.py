"""Writes a mended dataset beside the original. A file that does not change is linked."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from stemsmith.audio.arrays import Audio
from stemsmith.audio.finding import is_audio
from stemsmith.audio.streams import Blocks, Source, even
from stemsmith.audio.writing import audio_writer
from stemsmith.audit.bleed import LEAST_AGREEMENT, passage_size
from stemsmith.audit.copies import fitted_copy, match, spectra_of
from stemsmith.audit.dataset import AuditedSong
from stemsmith.audit.remedies import Remedy
from stemsmith.data.index.stem_names import WHOLE_SONGS, stem_key
from stemsmith.separation.chunks import overlap_add
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import make_output_folder, walk
from stemsmith.utils.log import log
from stemsmith.utils.staging import staged

_FADE_SECONDS = 0.02
_OVERLAP = 1.25


class _Sound(NamedTuple):
    """A part of a mended stem."""

    source: Source
    original: str | None = None
    """The stem that it is, while nothing has changed it."""


def require_new_folder(output: Path) -> None:
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UserError(f"--fix {output} is not empty. Choose a new folder.")


def mend(root: Path, songs: Sequence[AuditedSong], remedies: Sequence[Remedy], output: Path) -> None:
    """`output` mirrors `root`, and appears whole or not at all. A song goes by its place, as its name may be a path."""
    by_song = defaultdict(list)
    for remedy in remedies:
        by_song[remedy.song].append(remedy)
    changed = [song for song in songs if song.name in by_song]
    replaced = {file for song in changed for file in _files_of(song)}
    top, files = (root.parent, [root]) if root.is_file() else (root, [it for _, own in walk(root) for it in own])
    with staged(output, []) as stage:
        for file in files:
            if file not in replaced and file.exists():
                _link(file, stage / file.relative_to(top))
        for song in tqdm(changed, "mending", unit="song", leave=False, disable=None):
            place, own = stage / song.entry.place.relative_to(top), by_song[song.name]
            if not any(remedy.action == "leave_out_song" for remedy in own):
                _write_song(
                    song, own, make_output_folder(place.with_suffix("") if song.entry.place.is_file() else place)
                )


def _files_of(song: AuditedSong) -> set[Path]:
    """All that would pass for its stems, also a second file of one in another format."""
    files = {source.path for sources in song.entry.parts.values() for source in sources}
    if song.entry.has_fine_stems:
        return {*files, song.entry.place / "data.json"}
    beside = song.entry.place.iterdir() if song.entry.place.is_dir() else ()
    return files | {file for file in beside if stem_key(file.stem) in song.entry.parts and is_audio(file)}


def _write_song(song: AuditedSong, remedies: Sequence[Remedy], folder: Path) -> None:
    if song.entry.has_fine_stems:
        log.warning(f"{song.name} is written as plain stem files. To sum them into other, use training.other_fix.")
    for name, sounds in _mended_stems(song, remedies).items():
        files = song.song.stems[sounds[0].original].files if len(sounds) == 1 and sounds[0].original else []
        if len(files) == 1 and song.entry.place.is_dir():
            _link(files[0].path, folder / f"{name}{files[0].path.suffix}")
        elif sounds:
            with audio_writer(folder / f"{name}.wav", song.rate, song.channels, song.length, "FLOAT") as write:
                for blocks in zip(*(even(sound.source()) for sound in sounds), strict=True):
                    write(np.sum(blocks, axis=0))
    # After any other remedy, the mixture holds what the stems no longer do.
    adds_up = song.entry.place.is_dir() and all(remedy.action in ("swap", "relabel") for remedy in remedies)
    for key in sorted(song.entry.parts.keys() - song.song.stems.keys()):
        file = song.entry.parts[key][0].path
        if adds_up and key in WHOLE_SONGS:
            _link(file, folder / file.name)
        else:
            log.info(f"{song.name} is written without its {key}, which is a mix of the stems as they were.")


def _mended_stems(song: AuditedSong, remedies: Sequence[Remedy]) -> dict[str, list[_Sound]]:
    """Every remedy names the original files. Copies are subtracted first, and then each passage is moved only once."""
    sounds = {name: _Sound(partial(song.stream, name), name) for name in song.song.stems}
    moves: list[tuple[str, str | None, Remedy]] = []
    for remedy in remedies:
        stem, source = remedy.stem, remedy.source
        if remedy.action == "subtract":
            sounds[stem] = _Sound(partial(_subtracted, song, sounds[stem].source, sounds[source].source, remedy))
        else:
            moves.append((stem, None if remedy.action == "leave_out" else source, remedy))
            moves += [(source, stem, remedy)] if remedy.action == "swap" else []
    mended = defaultdict(list)
    # Passages go first, so that one which is left out stays out of a stem that is moved whole.
    for stem, target, remedy in sorted(moves, key=lambda move: (move[2].is_whole, move[1] is not None)):
        if stem not in sounds:
            continue
        if remedy.is_whole:
            moved = sounds.pop(stem)
        else:
            cut = partial(_passage, sounds[stem].source, remedy, song.rate)
            moved, sounds[stem] = _Sound(partial(cut, inside=True)), _Sound(partial(cut, inside=False))
        if target:
            mended[target].append(moved)
    for name, sound in sounds.items():
        mended[name].append(sound)
    return mended


def _passage(source: Source, remedy: Remedy, rate: int, inside: bool) -> Blocks:
    """The two sides add up to the source."""
    done = 0
    for block in source():
        seconds = np.arange(done, done := done + block.shape[-1]) / rate
        after_start = seconds - remedy.start if remedy.start else np.inf
        gain = np.clip(0.5 + np.minimum(after_start, remedy.end - seconds) / _FADE_SECONDS, 0, 1).astype(np.float32)
        yield block * (gain if inside else 1 - gain)


def _subtracted(song: AuditedSong, stem: Source, source: Source, remedy: Remedy) -> Blocks:
    """The filter is fitted passage by passage, so it follows a microphone that moves."""

    def copy_in(chunk: Audio) -> Audio:
        heard, played = np.split(chunk, 2)
        found = match(spectra_of(heard.mean(axis=0)), spectra_of(played.mean(axis=0)), song.rate)
        # Without a copy, a filter would only take away a little of the stem itself.
        return fitted_copy(heard, played, found.delay) if found.agreement > LEAST_AGREEMENT / 2 else 0 * heard

    def copies() -> Blocks:
        both: Iterator[Audio] = map(np.concatenate, zip(even(stem()), even(source()), strict=True))
        return overlap_add(partial(map, copy_in), both, chunk=passage_size(song), overlap=_OVERLAP, window="triangle")

    for block, copy in zip(even(stem()), even(_passage(copies, remedy, song.rate, inside=True)), strict=True):
        yield block - copy


def _link(file: Path, link: Path) -> None:
    """A hard link outlives a move of the original. Another disk needs a symbolic one, and Windows may allow neither."""
    link.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(link):  # A copy onto a link would write through it.
        raise UserError(f"Two files of the mended dataset would both be {link.name} in {link.parent.name}. Rename one.")
    for make in os.link, os.symlink:
        with suppress(OSError):
            return make(file.resolve(), link)
    shutil.copyfile(file, link)
