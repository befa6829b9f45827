"""Reading, converting and writing audio, always as float32 `(channels, samples)`."""

import math
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from stemsmith.utils import containers
from stemsmith.utils.audio_writer import audio_writer
from stemsmith.utils.errors import UnreadableAudio
from stemsmith.utils.log import log

Audio = NDArray[np.float32]

_RARE = (".wave", ".bwf", ".snd", ".voc", ".sph", ".nist", ".sd2", ".paf", ".ircam", ".svx", ".avr", ".htk")
# Lossless first: the order also decides between two files of one stem.
_LOSSLESS = (".wav", ".flac", ".aiff", ".aif", ".aifc", ".w64", ".rf64", ".caf", ".au", *_RARE)
AUDIO_SUFFIXES = (*_LOSSLESS, ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".wma")
_VIDEO_SUFFIXES = (".mp4", ".m4v", ".m4b", ".mov", ".mkv", ".mka", ".webm", ".avi")
_BEYOND_LIBSNDFILE = (".m4a", ".aac", ".wma", *_VIDEO_SUFFIXES)
_RESAMPLER_REACH = 512  # samples on each side, at the lower rate, that shape a resampled one
_LENGTH_SLACK = 8192  # an MP3's header gives its length only to a few frames
_IN_CACHE = 2**15
_TRAILING_TAGS = 4096  # bytes; more than this after an MP3's end may be another MP3


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def is_recording(path: Path) -> bool:
    """Audio, or a video for its sound."""
    return is_audio(path) or path.suffix.lower() in _VIDEO_SUFFIXES


@dataclass(frozen=True)
class AudioFile:
    path: Path
    sample_rate: int
    channels: int
    frames: int
    track: int = 0
    """Which of a container's audio streams."""
    copy: Path | None = None
    """Its bare samples, interleaved, in the type that the suffix names."""

    @classmethod
    def probe(cls, path: Path, track: int = 0) -> "AudioFile":
        """Read the header alone, where that gives the length."""
        if _needs_ffmpeg(path):
            rate, channels, frames = containers.probe(path, track)
            if channels > 2 and path.suffix.lower() in _VIDEO_SUFFIXES:
                log.warning(f"{path} has {channels} channels, which are all mixed down to stereo.")
                channels = 2
            found = cls(path, rate, channels, frames, track)
        else:
            with _open(path) as file:
                found = cls(path, file.samplerate, file.channels, file.frames)
                if file.frames and _promises_more(file.extra_info):
                    raise UnreadableAudio(f"{path} is cut short: its header promises more audio. Copy it again.")
        if found.frames == 0:
            raise UnreadableAudio(f"{path} holds no audio. Replace or remove it.")
        if found.channels > 2:
            raise UnreadableAudio(f"{path} has {found.channels} channels. Mix it down to stereo or mono.")
        return found

    @property
    def is_lossless(self) -> bool:
        return self.path.suffix.lower() in _LOSSLESS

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
        elif _needs_ffmpeg(self.path):
            source = containers.blocks(self.path, self.track, size, start, wanted)
        else:
            source = _blocks(self.path, size, start, wanted)
        for block in source:
            left -= block.shape[1]
            yield block
        if left > _LENGTH_SLACK:
            raise UnreadableAudio(f"{self.path} is damaged or cut short. Replace it.")


def _needs_ffmpeg(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in (".ogg", ".oga", ".opus"):
        return not _is_plain_ogg(path)
    return suffix in _BEYOND_LIBSNDFILE or (suffix == ".mp3" and _hides_its_length(path))


def _is_plain_ogg(path: Path) -> bool:
    """One Vorbis or Opus stream. Of a chain of them, as in a recorded broadcast, libsndfile reads only the first."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
            file.seek(max(0, path.stat().st_size - 2**16))  # no page is longer
            serials = re.findall(rb"OggS\0[\0-\7].{8}(.{4})", file.read(), re.DOTALL)
    except OSError:
        return True
    return head[28:].startswith((b"\1vorbis", b"OpusHead")) and serials[-1:] == [head[14:18]]


def _hides_its_length(mp3: Path) -> bool:
    """Without a header that covers the whole file, libsndfile guesses an MP3's length and stops reading there."""
    try:
        with mp3.open("rb") as file:
            tag = file.read(10)
            start = 10 + sum(byte << 7 * place for place, byte in enumerate(tag[:5:-1])) if tag[:3] == b"ID3" else 0
            file.seek(start)
            # Its flags, its count of frames, and its count of bytes.
            header = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", file.read(64), re.DOTALL)
            return not header or mp3.stat().st_size - start > int.from_bytes(header[1], "big") + _TRAILING_TAGS
    except OSError:
        return False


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
        raise UnreadableAudio(f"Cannot read {path}: {error.strerror}. Keep the cache while a run is going.") from error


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


def _promises_more(header_log: str) -> bool:
    """libsndfile opens a truncated WAV or AIFF as a shorter one, and says so only in its log."""
    sizes = re.search(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", header_log, re.MULTILINE)
    # A program that writes to a pipe cannot know the size, and puts in a huge one.
    return sizes is not None and int(sizes[2]) + 8 < int(sizes[1]) < 0x7F000000


def _open(path: Path) -> soundfile.SoundFile:
    try:
        # As bytes, since soundfile cannot encode a name that is not valid Unicode.
        return soundfile.SoundFile(path if sys.platform == "win32" else os.fsencode(path))
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".") if path.exists() else "no such file"
        raise UnreadableAudio(f"Cannot read {path} ({cause}). Replace it with WAV or FLAC.") from error


def resample(audio: Audio, from_rate: int, to_rate: int) -> Audio:
    return audio if from_rate == to_rate else soxr.resample(audio.T, from_rate, to_rate).T


def fit_channels(audio: Audio, channels: int) -> Audio:
    if len(audio) == channels:
        return audio
    return np.repeat(audio.mean(axis=0, keepdims=True), channels, axis=0)


def fit_length(audio: Audio, length: int) -> Audio:
    """Cut, or pad with silence."""
    missing = length - audio.shape[1]
    return np.pad(audio, ((0, 0), (0, missing))) if missing > 0 else audio[:, :length]


def gain_to_fit(stems: Iterable[Audio]) -> float:
    """One gain for all, with which none clips in an integer format."""
    return 1 / max(1.0, *(float(np.abs(stem).max(initial=0)) for stem in stems))


def write_audio(path: Path, audio: Audio, sample_rate: int, subtype: str = "FLOAT") -> None:
    channels, frames = np.atleast_2d(audio).shape
    with audio_writer(path, sample_rate, channels, frames, subtype) as write:
        write(audio)
