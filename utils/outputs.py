"""Writes results where the user asks, and never destroys a file that Stemsmith did not write.

What it wrote is on record in the cache, which leaves only stems among the stems. Losing the record loses no file:
earlier output is then taken for the user's own.
"""

import filecmp
import hashlib
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from stemsmith.utils.cache import cache_folder
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import flush, flush_folder, partial_files, partial_name
from stemsmith.utils.lock import file_lock
from stemsmith.utils.log import log

RECORD, REPORT = ".prepared.json", "report.txt"  # what `prepare` leaves in each song's folder

_PATIENCE_SECONDS = 10  # a folder is locked only while files are created or renamed


class Origin(NamedTuple):
    source: Path | None = None
    """The song whose stem this is."""
    recipe: str = ""
    """A digest of all that it was made from, where making it again would give the same."""


class PlaceTaken(UserError):
    pass


@contextmanager
def output_files(paths: Sequence[Path], origin: Origin | None = None) -> Iterator[list[BinaryIO]]:
    """Files that take their names together, once all are whole. Other commands may write the same at the same time."""
    try:
        with ExitStack() as stack:
            files = [stack.enter_context(_partial_file(path)) for path in paths]
            yield files
            for file in files:
                flush(file)
                file.close()
            with file_lock(paths[0].parent, _PATIENCE_SECONDS):
                require_free(paths, origin or Origin())
                for file, path in zip(files, paths, strict=True):
                    _replace(Path(file.name), path, origin or Origin())
    except OSError as error:
        raise UserError(f"Cannot write {paths[0]}: {error.strerror}. Any earlier version is intact.") from error


def origin_of(path: Path) -> Origin | None:
    """None unless Stemsmith wrote this file, and nothing has changed it since."""
    with suppress(OSError):
        head, _, source = _record(path).read_bytes().partition(b"\n")
        stamp, _, recipe = head.decode(errors="replace").partition(" ")
        if stamp == _stamp(path):
            return Origin(Path(os.fsdecode(source)) if source else None, recipe)
    return None


def remove_output(path: Path) -> None:
    """Unless it is not ours."""
    if origin_of(path) is not None:
        _remove(path)
        _remove(_record(path))


def require_free(paths: Sequence[Path], origin: Origin) -> None:
    """One song's stems do not replace those of a namesake that is still in its place, nor a dataset's references."""
    for folder in {path.parent for path in paths}:
        # Before there were records, only the receipt for its report marked a prepared song.
        is_reported = os.path.lexists(folder / REPORT) and (origin_of(folder / REPORT) or Origin()).source
        if is_reported or os.path.lexists(folder / RECORD):
            raise PlaceTaken(f"{folder} holds the reference stems of a prepared song. Write to another folder.")
    for path in paths:
        with suppress(OSError):
            owner = (origin_of(path) or Origin()).source
            if origin.source and owner and not origin.source.samefile(owner):
                raise PlaceTaken(f"{path.parent} holds the stems of {owner}. Write to another folder.")


def look_again() -> None:
    """For the start of a batch in a program that lives on: other commands may have been killed since its last."""
    _earlier_partials.cache_clear()


@contextmanager
def _partial_file(path: Path) -> Iterator[BinaryIO]:
    """Locked while it is written, which tells it from those that a kill left behind."""
    partial = partial_name(path)
    with ExitStack() as stack:
        stack.callback(_remove, partial)
        with file_lock(path.parent, _PATIENCE_SECONDS):
            for other in _earlier_partials(path.parent.absolute()).get(path.name, ()):
                with file_lock(other) as is_abandoned:
                    if is_abandoned:
                        _remove(other)
            file = stack.enter_context(partial.open("x+b"))
            stack.enter_context(file_lock(partial))
        yield file


@lru_cache(maxsize=256)
def _earlier_partials(folder: Path) -> dict[str, list[Path]]:
    """By the name that each was to get. A folder is listed once, or filling it would take quadratic time."""
    found: dict[str, list[Path]] = {}
    for partial in partial_files(folder):
        found.setdefault(partial.name[1:].rsplit(".", 2)[0], []).append(partial)
    return found


def _replace(partial: Path, path: Path, origin: Origin) -> None:
    is_foreign = os.path.lexists(path) and origin_of(path) is None
    if is_foreign and (path.is_symlink() or not filecmp.cmp(partial, path, shallow=False)):
        marks = ("backup" if number == 1 else f"backup-{number}" for number in itertools.count(1))
        names = (path.with_name(f"{path.stem}.{mark}{path.suffix}") for mark in marks)
        aside = path.rename(next(it for it in names if not os.path.lexists(it)))
        log.warning(f"{path} is not known to be Stemsmith's own output, so it was renamed to {aside.name}.")
    partial.replace(path)
    with suppress(OSError):
        (record := _record(path)).parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(f"{_stamp(path)} {origin.recipe}\n".encode() + os.fsencode(origin.source or ""))
    flush_folder(path.parent)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _record(path: Path) -> Path:
    """This text and the stamp's are the record's format. A change would disown all earlier output."""
    kind, place = "WindowsPath" if os.name == "nt" else "PosixPath", (path.parent.resolve() / path.name).as_posix()
    return cache_folder("receipts") / f"{_sha256(f'({kind}({place!a}),)')}.owner"


def _stamp(path: Path) -> str:
    status = path.lstat()
    return _sha256(f"(({status.st_size}, {status.st_mtime_ns}),)")


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
