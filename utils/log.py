"""One logger, shown above any progress bar and optionally kept in a file."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

log = logging.getLogger("stemsmith")


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        return prefix + super().format(record)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stdout if record.levelno < logging.WARNING else sys.stderr
        # A song's name must not end a run on a console that cannot show it.
        encoding = getattr(stream, "encoding", None) or "utf-8"
        tqdm.write(self.format(record).encode(encoding, "backslashreplace").decode(encoding), file=stream)
        stream.flush()


class _File(logging.FileHandler):
    """On a full disk the console has the same lines, and the next checkpoint reports the cause."""

    def handleError(self, record: logging.LogRecord) -> None:
        pass

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    level = log.level
    handler.setFormatter(_Plain())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.setLevel(level)
        log.removeHandler(handler)
        handler.close()


@contextmanager
def log_to_console() -> Iterator[None]:
    if any(isinstance(handler, _Console) for handler in log.handlers):
        yield
    else:
        with _attached(_Console()):
            yield


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    with _attached(_File(path, encoding="utf-8", errors="backslashreplace")):
        yield
