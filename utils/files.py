"""Finding files, and writing them so that a crash never leaves half of one."""

import glob
import os
import re
import secrets
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log

PathLike = str | os.PathLike[str]

# Not every name with a leading dot: "...And Justice for All" is a song.
_CLUTTER = re.compile(r"\.(_|Trash|snapshot|.*\.partial$)|(__MACOSX|\.(AppleDouble|git|cache|venv|ipynb_checkpoints))$")
_MARKS_A_FOLDER = 0x10


def as_paths(one_or_more: PathLike | Sequence[PathLike]) -> list[Path]:
    several = [one_or_more] if isinstance(one_or_more, (str, os.PathLike)) else one_or_more
    if "" in several:
        raise UserError("A folder's name is empty, as from a shell variable that is not set. For this folder, use '.'.")
    return [Path(path).expanduser() for path in several]


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is whole and on disk. In a user's folder, use `output_files`."""
    partial = partial_name(path)
    try:
        with partial.open("w+b") as file:
            yield file
            flush(file)
        partial.replace(path)
        flush_folder(path.parent)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Any earlier version is intact.") from error
    finally:
        with suppress(OSError):  # a name too long to create is too long to remove
            partial.unlink()


def partial_name(path: Path) -> Path:
    # Not by process id, which two containers may share.
    return path.with_name(f".{path.name}.{secrets.randbelow(10**9)}.partial")


def partial_files(folder: Path, name: str | None = None) -> list[Path]:
    """Those that are being written, and those that a kill has left."""
    return list(folder.glob(f".{glob.escape(name) if name else '*'}.[0-9]*.partial"))


def flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    """Make a rename itself survive a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))  # file names need not be valid Unicode


def copy_file(source: Path, path: Path) -> None:
    with atomic_write(path) as file, source.open("rb") as original:
        shutil.copyfileobj(original, file, 2**24)


def scratch_file(folder: Path) -> IO[bytes]:
    """A file that the system deletes once it is closed, also by a crash."""
    if sys.platform == "win32":
        # There `tempfile` takes a denial for a name in use, and through Python 3.12 tries two billion more.
        path = folder / f"tmp{secrets.token_hex(6)}"
        return open(path, "x+b", opener=lambda name, flags: os.open(name, flags | os.O_TEMPORARY, 0o600))
    return tempfile.TemporaryFile(dir=folder)


def make_output_folder(path: PathLike) -> Path:
    """Create a folder and prove that it takes files, before any work is spent on filling it."""
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch_file(folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    return folder


def try_output_folder(path: PathLike) -> None:
    """Raises what `make_output_folder` would, and removes the folders that it made.

    A parent cannot stand in for a new folder: the root of a Windows drive takes a user's folders, but not their files.
    """
    folder = Path(path).expanduser()
    with ExitStack() as made:
        for place in (*reversed(folder.parents), folder):
            with suppress(OSError):
                place.mkdir()
                made.callback(_remove_if_empty, place)
        make_output_folder(folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def is_special(path: Path) -> bool:
    """A FIFO, a socket or a device. Opening one may wait for ever."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH110, PTH112, PTH113


def archive_is_sound(path: Path) -> bool:
    """torch's files are zip archives, whose checksums torch itself does not check."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            if any(it.external_attr & _MARKS_A_FOLDER and it.file_size for it in entries):  # torch would skip its bytes
                return False
            return not any(it.CRC for it in entries) or archive.testzip() is None  # torch can be told to write none
    except Exception:  # a damaged file can fail in any way
        return False


def walk(folder: Path, on_special: Callable[[Path], object] | None = None) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder of a tree with its files, in name order. Follows links; passes over what tools leave behind.

    Pipes and devices go to `on_special`, or else are named in a warning.
    """

    def visit(place: Path, ancestors: frozenset[tuple[int, int]]) -> Iterator[tuple[Path, list[Path]]]:
        try:
            status = place.stat()
            if status.st_ino and (status.st_dev, status.st_ino) in ancestors:
                return
            with os.scandir(place) as found:
                entries = sorted((it.name, _kind_of(it)) for it in found if not _CLUTTER.match(it.name))
        except OSError as error:
            raise UserError(f"Cannot read the folder {place}: {error.strerror}. Check the path.") from error
        for name in (name for name, kind in entries if kind == "special"):
            (on_special or _warn_of_special)(place / name)
        yield place, [place / name for name, kind in entries if kind == "file"]
        for name in (name for name, kind in entries if kind == "folder"):
            yield from visit(place / name, ancestors | {(status.st_dev, status.st_ino)})

    return visit(folder, frozenset())


def _kind_of(entry: os.DirEntry[str]) -> str:
    with suppress(OSError):  # a link that leads to itself
        if not entry.is_file():
            return "folder" if entry.is_dir() else "special" if is_special(Path(entry)) else "file"
    return "file"


def _warn_of_special(path: Path) -> None:
    log.warning(f"Skipped {path}, which is a pipe or a device and not a file.")
