"""Finding files, and writing them so that a crash never leaves half of one."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stemsmith.utils.errors import UserError

PathLike = str | os.PathLike[str]


def as_paths(one_or_more: PathLike | Sequence[PathLike]) -> list[Path]:
    several = [one_or_more] if isinstance(one_or_more, (str, os.PathLike)) else one_or_more
    return [Path(path).expanduser() for path in several]


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Any earlier version is intact.") from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))  # file names need not be valid Unicode


def make_output_folder(path: PathLike) -> Path:
    """Create a folder and prove that it takes files, before any work is spent on filling it."""
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    return folder


def walk(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder of a tree with its files, in name order. Follows links; passes over hidden entries."""
    real = folder.resolve()
    if real in ancestors:
        return
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise UserError(f"Cannot read the folder {folder}: {error.strerror}. Check the path.") from error
    subfolders = [entry for entry in entries if entry.is_dir()]
    yield folder, sorted(set(entries) - set(subfolders))
    for subfolder in subfolders:
        yield from walk(subfolder, ancestors | {real})
