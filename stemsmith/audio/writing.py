"""Writes an audio file block by block. It appears under its name only when it is whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile
from numpy.typing import NDArray

from stemsmith.audio.arrays import Audio
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import atomic_write

Write = Callable[[NDArray[np.float32]], None]

_WAV_LIMIT = 2**32 - 2**20  # its sizes have 32 bits; the rest is room for the header, and for a length that is off
_BYTES = {"PCM_16": 2, "PCM_24": 3}


@contextmanager
def audio_writer(path: Path, sample_rate: int, channels: int, frames: int, subtype: str) -> Iterator[Write]:
    """Gives a function that takes `(channels, samples)`. `frames` is the expected length, which may call for RF64."""
    with atomic_write(path) as file, encoding(file, path, sample_rate, channels, frames, subtype) as write:
        yield write


@contextmanager
def encoding(file: BinaryIO, path: Path, sample_rate: int, channels: int, frames: int, subtype: str) -> Iterator[Write]:
    """Into an open file that will be called `path`."""
    kind = path.suffix[1:].upper()
    if kind == "WAV" and frames * channels * _BYTES.get(subtype, 4) > _WAV_LIMIT:
        kind = "RF64"
    watched = _Watched(file)
    with watched.reporting(path):
        sound = soundfile.SoundFile(watched, "w", sample_rate, channels, subtype, format=kind)

    def write(block: NDArray[np.float32]) -> None:
        with watched.reporting(path):
            sound.write(block.T)

    try:
        yield write
    finally:
        with watched.reporting(path):
            sound.close()
    if subtype == "FLOAT":
        _clear_time_of_writing(file)


def _clear_time_of_writing(file: BinaryIO) -> None:
    """libsndfile puts it in a float WAV's PEAK chunk. Without it, the same audio is the same bytes."""
    file.seek(0)
    header = file.read(256).partition(b"data")[0]
    if b"PEAK" in header:
        file.seek(header.index(b"PEAK") + 12)  # past its name, size and version
        file.write(bytes(4))


class _Watched:
    """libsndfile's callbacks swallow exceptions, a full disk's included. This keeps the first, to raise it later."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._error: BaseException | None = None

    def write(self, data: bytes) -> int:
        self._call(self._file.write, data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._call(self._file.seek, offset, whence)

    def tell(self) -> int:
        return self._call(self._file.tell)

    def _call(self, method: Callable[..., int], *arguments: Any) -> int:
        try:
            return method(*arguments)
        except BaseException as error:
            self._error = self._error or error
            return 0

    @contextmanager
    def reporting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except soundfile.LibsndfileError as error:
            self._error = self._error or UserError(f"Cannot write {path} ({error.error_string}). Use float WAV.")
        if isinstance(self._error, OSError):
            raise UserError(f"Cannot write {path}: {self._error.strerror}. Free some space, or choose another folder.")
        if self._error:
            raise self._error


def write_audio(path: Path, audio: Audio, sample_rate: int, subtype: str = "FLOAT") -> None:
    channels, frames = np.atleast_2d(audio).shape
    with audio_writer(path, sample_rate, channels, frames, subtype) as write:
        write(audio)
