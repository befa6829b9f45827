"""Keeps a folder to one process. The system lets go when the process ends, however it ends."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log

_held: set[Path] = set()  # the system would let this process take its own lock again


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    path = folder.resolve() / ".lock"
    in_use = UserError(f"{folder} is in use by a run that is still going. Stop it, or choose another --results_path.")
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


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # Not flock: loader workers would inherit that, and hold it for seconds after their parent is killed.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
