"""An audio file: what it holds, and any stretch of it."""

import math
import mmap
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import soundfile
from numpy.typing import NDArray

from stemsmith.audio import ffmpeg
from stemsmith.audio.arrays import Audio, fit_channels, fit_length, resample
from stemsmith.audio.quiet import without_mp3_remarks
from stemsmith.utils.errors import UnreadableAudio, counted
from stemsmith.utils.log import log

_RESAMPLER_REACH = 512  # samples on each side, at the lower rate, that shape a resampled one
_LENGTH_SLACK = 8192  # decoders of lossy formats agree on a length only to a few frames
_UNKNOWN_LENGTH = 2**63 - 1
_IN_CACHE = 2**15


@dataclass(frozen=True)
class AudioFile:
    path: Path
    sample_rate: int
    channels: int
    frames: int
    track: int = 0
    """Which of a container's audio streams."""
    compression: Literal["none", "lossless", "lossy"] = "none"
    needs_ffmpeg: bool = False
    flaw: str | None = None
    """What the user should hear about a file that can be read all the same. It follows the file's name."""
    copy: Path | None = None
    """Its bare samples, interleaved, in the type that the suffix names."""

    @classmethod
    def probe(cls, path: Path, track: int = 0) -> "AudioFile":
        """By content. libsndfile, which seeks fast and exactly, takes what it reads whole, and FFmpeg the rest."""
        if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on odd names). A pipe would block for ever.
            raise UnreadableAudio(f"Cannot read {path} (no such file). Check the path.")
        found = None if track else _by_libsndfile(path)
        if found is None or found.compression == "lossy":
            found = _by_ffmpeg(path, track, found)
        if found.frames == 0:
            raise UnreadableAudio(f"{path} holds no audio. Replace or remove it.")
        if found.channels > 2:
            raise UnreadableAudio(f"{path} has {found.channels} channels. Mix it down to stereo or mono.")
        return found

    def warn_of_flaw(self) -> "AudioFile":
        if self.flaw:
            log.warning(f"{self.path} {self.flaw}")
        return self

    @property
    def is_lossless(self) -> bool:
        return self.compression != "lossy"

    @property
    def seconds(self) -> float:
        return self.frames / self.sample_rate

    def length_at(self, sample_rate: int) -> int:
        return round(self.frames * sample_rate / self.sample_rate)

    def read(self, sample_rate: int, channels: int, start: int, length: int) -> Audio:
        """Decode `length` samples from `start`, both counted at `sample_rate`. Past the end is silence."""
        if sample_rate == self.sample_rate:
            return fit_length(fit_channels(self.decode(start, length), channels), length)
        # Begin early, at an instant that both rates sample, so that a cut equals that part of the whole.
        unit = math.gcd(sample_rate, self.sample_rate)
        theirs, ours = self.sample_rate // unit, sample_rate // unit
        reach = math.ceil(_RESAMPLER_REACH * max(1, ours / theirs))
        first, last = max(0, start - reach) // ours, math.ceil((start + length + reach) / ours)
        audio = resample(self.decode(first * theirs, (last - first) * theirs), self.sample_rate, sample_rate)
        return fit_length(fit_channels(audio[:, start - first * ours :], channels), length)

    def decode(self, start: int = 0, frames: int | None = None) -> Audio:
        """The file's own samples."""
        size = min(self.frames - start, self.frames if frames is None else frames)
        blocks = list(self.blocks(size, start, size)) if size > 0 else []
        return blocks[0] if blocks else np.zeros((self.channels, 0), np.float32)

    def blocks(self, size: int, start: int = 0, frames: int | None = None) -> Iterator[Audio]:
        """The file's own samples, `size` at a time. Damage is raised where it is met."""
        wanted = left = self.frames - start if frames is None else frames
        if self.copy:
            source = _bare_blocks(self.copy, self.channels, size, start, wanted)
        elif self.needs_ffmpeg:
            source = ffmpeg.blocks(self.path, self.track, size, start, wanted)
        else:
            source = _blocks(self.path, size, start, wanted)
        for block in source:
            left -= block.shape[1]
            yield block
        if left > _LENGTH_SLACK:
            raise UnreadableAudio(f"{self.path} is damaged or cut short. Replace it.")


def _by_libsndfile(path: Path) -> AudioFile | None:
    """None where it cannot tell the format or the length."""
    try:
        file = _open(path)
    except UnreadableAudio:
        return None
    with file:
        if file.frames and _ends_early(path, file.extra_info):
            raise _cut_short(path)
        if file.frames in (0, _UNKNOWN_LENGTH):  # as a program that writes to a pipe leaves it
            return None
        found = AudioFile(path, file.samplerate, file.channels, file.frames)
        if file.format == "OGG" or file.subtype.startswith("MPEG"):
            return replace(found, compression="lossy")
        return replace(found, compression="lossless") if file.format == "FLAC" or "ALAC" in file.subtype else found


def _by_ffmpeg(path: Path, track: int, guess: AudioFile | None) -> AudioFile:
    """`guess` is libsndfile's, which ends with an MP3's stated or estimated length, or with an Ogg's first stream."""
    try:
        whole = ffmpeg.probe(path, track)
    except UnreadableAudio:
        if guess:
            return guess
        raise
    stated = whole.stated_frames and min(whole.stated_frames, guess.length_at(whole.sample_rate) if guess else math.inf)
    lost_in_gaps = 2 * whole.sample_rate if whole.gaps else 0  # damage also swallows the frames around it
    if whole.ends_early:
        raise _cut_short(path)
    if (stated or 0) - whole.frames > _LENGTH_SLACK + lost_in_gaps:
        raise UnreadableAudio(f"{path} is damaged or cut short: some of its audio is missing. Replace it.")
    slack = _LENGTH_SLACK // 2 if stated else 0
    agrees = guess and abs(guess.length_at(whole.sample_rate) - whole.frames) <= slack
    if guess and agrees and not whole.gaps and whole.channels <= 2:
        return guess
    flaws = [f"has {whole.channels} channels, which are all mixed down to stereo."] * (whole.channels > 2)
    if whole.gaps:
        flaws.append(f"has {counted(whole.gaps, 'frame')} that cannot be decoded, so what follows may be early.")
    header = whole.sample_rate, min(2, whole.channels), whole.frames, track
    return AudioFile(path, *header, "lossless" if whole.is_lossless else "lossy", True, " It ".join(flaws) or None)


def _cut_short(path: Path) -> UnreadableAudio:
    return UnreadableAudio(f"{path} is cut short: it ends before its audio does. Copy it again.")


def _blocks(path: Path, size: int, start: int, frames: int) -> Iterator[Audio]:
    with _open(path) as file:
        # libsndfile is several times slower than NumPy at turning 16 bits into floats.
        dtype = "int16" if file.subtype == "PCM_16" else "float32"
        try:
            file.seek(start)
            for done in range(0, frames, size):
                stored = file.read(min(size, frames - done), dtype=dtype, always_2d=True)
                if not stored.size:
                    return
                if not file.subtype.startswith("PCM") and not np.isfinite(stored).all():
                    raise UnreadableAudio(f"{path} holds NaN or infinite samples. Export it again.")
                yield _planar(stored)
        except (soundfile.LibsndfileError, ValueError, MemoryError) as error:
            raise UnreadableAudio(f"{path} is damaged or cut short. Replace it.") from error


def _bare_blocks(path: Path, channels: int, size: int, start: int, frames: int) -> Iterator[Audio]:
    dtype = np.dtype(path.suffix[1:])
    try:
        with path.open("rb") as file:
            file.seek(start * channels * dtype.itemsize)
            for done in range(0, frames, size):
                if (stored := np.fromfile(file, dtype, min(size, frames - done) * channels)).size:
                    yield _planar(stored.reshape(-1, channels))
    except OSError as error:
        raise UnreadableAudio(
            f"Cannot read {path}: {error.strerror}. Do not delete the cache while a run is using it."
        ) from error


def _planar(frames: NDArray[Any]) -> Audio:
    audio = np.empty(frames.shape[::-1], np.float32)
    if frames.dtype == np.int16 and frames.shape[1] == 2 and sys.byteorder == "little":
        # A frame as one number: shifts and casts of that are vectorised, where taking every second sample is not.
        both = frames.view(np.int32)[:, 0]
        for first in range(0, len(both), _IN_CACHE):
            part, out = both[first : first + _IN_CACHE], audio[:, first : first + _IN_CACHE]
            out[0], out[1] = part << 16, part & -(2**16)
            out *= 2**-31
    else:
        np.multiply(frames.T, np.float32(2**-15 if frames.dtype == np.int16 else 1), out=audio)
    return audio


def _ends_early(path: Path, header_log: str) -> bool:
    """libsndfile opens a truncated file as a shorter one, and says so only in its log."""
    sizes = re.search(r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", header_log, re.M)
    # A program that writes to a pipe cannot know the size, and puts in a huge one.
    promises_more = sizes is not None and int(sizes[2]) + 8 < int(sizes[1]) < 0x7F000000
    return promises_more or ("lacks an end-of-stream bit" in header_log and not _is_padded_ogg(path))


def _is_padded_ogg(path: Path) -> bool:
    """libsndfile overlooks the last page's end-of-stream bit where much padding follows."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content[-1024:] == bytes(1024) and bool(content[content.rfind(b"OggS\0") + 5] & 4)


def _open(path: Path) -> soundfile.SoundFile:
    try:
        with without_mp3_remarks(path):
            # As bytes, since soundfile cannot encode a name that is not valid Unicode.
            return soundfile.SoundFile(path if sys.platform == "win32" else os.fsencode(path))
    except (soundfile.LibsndfileError, TypeError) as error:  # it wants the format of anything named .raw
        cause = "it has changed since it was opened" if path.exists() else "no such file"
        raise UnreadableAudio(f"Cannot read {path} ({cause}). Replace it.") from error
