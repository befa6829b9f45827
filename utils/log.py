"""One logger, shown above any progress bar and optionally kept in a file."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

log = logging.getLogger("stemsmith")


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        return prefix + super().format(record)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # a fifth of the time of --help

        stream = sys.stdout if record.levelno < logging.WARNING else sys.stderr
        # A song's name must not end a run on a console that cannot show it.
        encoding = getattr(stream, "encoding", None) or "utf-8"
        tqdm.write(self.format(record).encode(encoding, "backslashreplace").decode(encoding), file=stream)
        stream.flush()


class _Expendable:
    """A console that may go away, with its pipe or its ssh connection, and must not take a run with it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._or_discard():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._or_discard():
            self._stream.flush()

    @contextmanager
    def _or_discard(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            with suppress(OSError), Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())  # Python flushes once more at exit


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
        out, err = _Expendable(sys.stdout), _Expendable(sys.stderr)
        with redirect_stdout(out), redirect_stderr(err), _attached(_Console()):
            yield


@contextmanager
def muted() -> Iterator[None]:
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    with _attached(_File(path, encoding="utf-8", errors="backslashreplace")):
        yield
