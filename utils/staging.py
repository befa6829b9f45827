"""Adds several files to a folder, all or none. They are made beside it, so that it never holds a partial one."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stemsmith.utils.errors import UserError
from stemsmith.utils.files import flush, flush_folder, partial_files, partial_name
from stemsmith.utils.lock import LOCK_NAME, file_lock

_PATIENCE_SECONDS = 60  # a folder is locked only while files are renamed or removed
_FILES, _MOVING = "files", "moving.json"


@contextmanager
def staged(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Gives an empty folder to fill. Refuses, before and after that, if `folder` holds any of `names`."""
    try:
        place = Path(os.path.realpath(folder))
        place.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            with file_lock(place.parent, _PATIENCE_SECONDS):
                _clear_abandoned(place)
                _require_free(folder, names)
                stage = _new_stage(place)
                stack.callback(_discard, stage, place)
                stack.enter_context((stage / LOCK_NAME).open("x"))
                stack.enter_context(file_lock(stage / LOCK_NAME))
            (stage / _FILES).mkdir()
            yield stage / _FILES
            for path in filter(Path.is_file, (stage / _FILES).iterdir()):
                with path.open("r+b") as file:
                    flush(file)
            with file_lock(place.parent, _PATIENCE_SECONDS):
                _require_free(folder, names)
                _move_in(stage, place)
    except (OSError, UserError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__  # whose own message would name the stage
        if isinstance(cause, OSError) and (cause is error or ".partial" in str(error)):
            raise UserError(f"Cannot write to {folder}: {cause.strerror or cause}. Choose another folder.") from error
        raise


def _require_free(folder: Path, names: Sequence[str]) -> None:
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise UserError(f"{folder} already holds {' and '.join(taken)}. Choose another --output.")


def _new_stage(folder: Path) -> Path:
    """It stays inside only where no rename crosses the folder's border, as with a mounted volume."""
    stage = partial_name(folder / (folder.name or "drive"))
    stage = stage if folder.exists() else folder.parent / stage.name
    stage.mkdir()
    with suppress(OSError):
        stage = stage.rename(folder.parent / stage.name)
    return stage


def _move_in(stage: Path, folder: Path) -> None:
    if folder.exists():  # it may be someone's working folder, or hold a README
        stamps = {path.name: _stamp(path) for path in sorted((stage / _FILES).iterdir(), reverse=True)}
        (stage / _MOVING).write_text(json.dumps(stamps))
        for name in stamps:
            (stage / _FILES / name).rename(folder / name)
    else:
        (stage / _FILES).rename(folder)
    flush_folder(folder)
    flush_folder(folder.parent)


def _clear_abandoned(folder: Path) -> None:
    name = folder.name or "drive"
    for stage in filter(Path.is_dir, partial_files(folder.parent, name) + partial_files(folder, name)):
        with suppress(OSError):
            (lock := stage / LOCK_NAME).touch()
            with file_lock(lock) as is_abandoned:
                if is_abandoned:
                    lock.unlink()  # which Windows refuses while its owner lives
                    _discard(stage, folder)


def _discard(stage: Path, folder: Path) -> None:
    """Also takes back the files of a move that stopped halfway, unless they have changed since."""
    with suppress(OSError, ValueError):
        if any((stage / _FILES).iterdir()):
            for name, stamp in json.loads((stage / _MOVING).read_text()).items():
                path = folder / Path(name).name
                if path.exists() and _stamp(path) == stamp:
                    path.unlink()
    shutil.rmtree(stage, ignore_errors=True)


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_mtime_ns]
