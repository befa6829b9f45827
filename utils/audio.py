"""Reading, converting and writing audio, always as float32 `(channels, samples)`."""

import io
import math
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from stemsmith.utils.errors import UserError
from stemsmith.utils.files import atomic_write

Audio = NDArray[np.float32]

# Lossless first: the order also decides between two files of one stem.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".aiff", ".aif", ".aifc", ".w64", ".rf64", ".caf", ".au"),
    *(".ogg", ".oga", ".opus", ".mp3"),
    *(".m4a", ".aac", ".wma"),  # libsndfile cannot read these; listed so that they are named, not ignored
)
_RESAMPLER_REACH = 512  # samples on each side, at the lower rate, that shape a resampled one
_LENGTH_SLACK = 8192  # an MP3's header gives its length only to a few frames


class UnreadableAudio(UserError):
    pass


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


@dataclass(frozen=True)
class AudioFile:
    path: Path
    sample_rate: int
    channels: int
    frames: int

    @classmethod
    def probe(cls, path: Path) -> "AudioFile":
        """Read the header alone."""
        with _open(path) as file:
            if file.frames == 0:
                raise UnreadableAudio(f"{path} holds no audio. Replace or remove it.")
            if _promises_more(file.extra_info):
                raise UnreadableAudio(f"{path} is cut short: its header promises more audio. Copy it again.")
            if file.channels > 2:
                raise UnreadableAudio(f"{path} has {file.channels} channels. Mix it down to stereo or mono.")
            return cls(path, file.samplerate, file.channels, file.frames)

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
        if start >= self.frames:
            return np.zeros((self.channels, 0), np.float32)
        with _open(self.path) as file:
            try:
                file.seek(start)
                audio = file.read(-1 if frames is None else frames, dtype="float32", always_2d=True).T
            except (soundfile.LibsndfileError, ValueError, MemoryError) as error:
                raise UnreadableAudio(f"{self.path} is damaged or cut short. Replace it.") from error
        if audio.shape[1] < min(self.frames - start, frames or self.frames) - _LENGTH_SLACK:
            raise UnreadableAudio(f"{self.path} is damaged or cut short. Replace it.")
        if not np.isfinite(audio).all():
            raise UnreadableAudio(f"{self.path} holds NaN or infinite samples. Export it again.")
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
    return np.pad(audio[:, :length], ((0, 0), (0, max(0, length - audio.shape[1]))))


def gain_to_fit(stems: Iterable[Audio]) -> float:
    """One gain for all, with which none clips in an integer format."""
    return 1 / max(1.0, *(float(np.abs(stem).max(initial=0)) for stem in stems))


def write_audio(path: Path, audio: Audio, sample_rate: int, subtype: str = "FLOAT") -> None:
    # Encoded in memory: libsndfile's callbacks swallow the error of a full disk.
    encoded = io.BytesIO()
    soundfile.write(encoded, audio.T, sample_rate, subtype, format=path.suffix[1:])
    with atomic_write(path) as file:
        file.write(encoded.getbuffer())
