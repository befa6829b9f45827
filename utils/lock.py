"""Keeps a folder or a file to one process. The system lets go when the process ends, however it ends."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log

LOCK_NAME = ".lock"

_held: set[Path] = set()  # the system would let this process take its own lock again


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    path = folder.resolve() / LOCK_NAME
    in_use = UserError(f"{folder} is in use by another run. Stop it, or choose another --results_path.")
    if path in _held:
        raise in_use
    with path.open("a") as file:
        try:
            _lock(file.fileno())
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise in_use from None
            log.warning(f"{folder} cannot be locked ({error.strerror}). Take care to start only one run in it.")
        _held.add(path)
        try:
            yield
        finally:
            _held.remove(path)


@contextmanager
def file_lock(path: Path, patience: float = 0) -> Iterator[bool]:
    """On an existing file or folder, against other threads too. Gives whether it is held.

    Windows has no such lock, but there an open file cannot be deleted or replaced.
    """
    if sys.platform == "win32":
        yield True
        return
    import fcntl

    with ExitStack() as stack:
        is_held, deadline = False, time.monotonic() + patience
        with suppress(OSError):  # some network file systems have no locks
            descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
            stack.callback(os.close, descriptor)
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    is_held = True
                if is_held or time.monotonic() >= deadline:
                    break
                time.sleep(0.01)
        yield is_held


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # Not flock: loader workers would inherit that, and hold it for seconds after their parent is killed.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
