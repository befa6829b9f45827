"""Brings a song's folder to what a fresh run would leave, and deletes only what can be made again."""

import filecmp
import itertools
import math
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from stemsmith.audio.finding import is_audio
from stemsmith.data.index.stem_names import MIXTURE, stem_key
from stemsmith.prepare.record import Record, Seal
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.files import flush_folder, make_output_folder
from stemsmith.utils.lock import file_lock
from stemsmith.utils.log import log
from stemsmith.utils.outputs import RECORD, REPORT, origin_of

_STAGE = ".stems.partial"


def update(folder: Path, wanted: Record, names: Sequence[str], make: Callable[[Path], None]) -> bool:
    """`make` writes the files `names` into the folder that it is given. Returns whether they were there already."""
    with _changing(make_output_folder(folder)):
        shutil.rmtree(folder / _STAGE, ignore_errors=True)  # a kill may have left it
        earlier = Record.read(folder)
        seals = earlier.intact(folder) if earlier else {}
        was_there = bool(earlier and earlier.recipe == wanted.recipe and set(seals) == set(names))
        if was_there:
            _clear(folder, names, (), kept=names)
        else:
            # Where every track is new, this may be another song in the old one's place.
            own = (
                seals if earlier and earlier.share_among(wanted.tracks) else _made_without_record(folder, wanted.source)
            )
            seals = _replace_files(folder, names, own, make)
        if (record := replace(wanted, files=seals)) != earlier:
            record.write(folder)
    return was_there


def move(folder: Path, place: Path) -> None:
    """File by file, because a subfolder is another song. The record goes last, so that a rerun ends the move."""
    with _changing(folder):
        make_output_folder(place)
        for file in sorted(filter(Path.is_file, folder.iterdir()), key=lambda file: file.name == RECORD):
            if os.path.lexists(place / file.name):
                _set_aside(place / file.name)
            file.rename(place / file.name)
    remove_if_empty(folder)


def retire(folder: Path, source: Path) -> None:
    """For what an earlier run took for a song of its own, and is now a part of another."""
    with _changing(folder):
        record = Record.read(folder)
        _clear(folder, [REPORT], record.intact(folder) if record else _made_without_record(folder, source))
        (folder / RECORD).unlink(missing_ok=True)
    remove_if_empty(folder)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def source_by_receipt(file: Path) -> Path | None:
    """What a file was made from, as the cache has it: for separated stems, and songs prepared without a record."""
    origin = origin_of(file)
    return origin.source if origin else None


def is_same_place(one: Path | str, other: Path | str) -> bool:
    with suppress(OSError, UnicodeEncodeError):  # a record may come from a system with other file names
        return Path(one).samefile(other)
    return False


@contextmanager
def _changing(folder: Path) -> Iterator[None]:
    try:
        with file_lock(folder, math.inf):
            yield
    except FileNotFoundError:  # a track that was taken away, for which only its song is skipped
        raise
    except OSError as error:
        raise UserError(
            f"Cannot change {error.filename or folder}: {error.strerror}. Fix that, and run the command again."
        ) from error


def _replace_files(
    folder: Path, names: Sequence[str], own: Collection[str], make: Callable[[Path], None]
) -> dict[str, Seal]:
    stage = folder / _STAGE
    try:
        make(make_output_folder(stage))
        seals = {name: Seal.of(stage / name) for name in names}
        unknown = [name for name in names if name not in own and (folder / name).is_file()]
        equal = [name for name in unknown if filecmp.cmp(stage / name, folder / name, shallow=False)]
        _clear(folder, names, own, kept=[*equal, *(name for name in names if name in own)])
        for name in names:
            (stage / name).replace(folder / name)
        flush_folder(folder)
        return seals
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _made_without_record(folder: Path, source: Path | str) -> list[str]:
    sources = {file.name: source_by_receipt(file) for file in folder.iterdir()}
    return [name for name, made_from in sources.items() if made_from and is_same_place(made_from, source)]


def _clear(folder: Path, names: Sequence[str], own: Collection[str], kept: Collection[str] = ()) -> None:
    """Takes away all earlier stems, which validation would add to the mixture or prefer to the files `names`."""
    record = Record.read(folder)
    stems = {stem_key(Path(name).stem) for name in (*names, *(record.files if record else ()))}
    # Without a record or receipts, nothing tells an earlier run's stems from the user's additions.
    is_unknown = not record and (folder / REPORT).exists() and not source_by_receipt(folder / REPORT)
    aside, added = [], []
    for file in sorted(folder.iterdir()):
        key = stem_key(file.stem)
        if file.name in kept:
            continue
        if file.name in own:
            file.unlink()
        elif file.name in names:
            aside.append(_set_aside(file))
        elif file.is_file() and not file.name.startswith(".") and key != MIXTURE and is_audio(file):
            if is_unknown or key in stems or re.search(r"\.backup(-\d+)?$", key) or source_by_receipt(file):
                aside.append(_set_aside(file))
            else:
                added.append(file.name)
    if aside:
        log.warning(
            f"{folder} held files that are not known to be made from these tracks. They are kept as "
            f"{some_of(aside, 12)}, which training and validation ignore."
        )
    if added:
        log.warning(f"{folder} also holds {some_of(added)}, which prepare did not write and validation may count.")


def _set_aside(file: Path) -> str:
    places = (file.with_name(f"{file.name}.bak{number if number > 1 else ''}") for number in itertools.count(1))
    return file.rename(next(place for place in places if not os.path.lexists(place))).name
