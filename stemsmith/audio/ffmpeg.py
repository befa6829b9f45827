"""What libsndfile cannot read whole, through PyAV: AAC, the tracks of a `.stem.mp4`, the sound of a video, and more."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stemsmith.utils.errors import UnreadableAudio

_RUN_UP = 8192  # samples that a decoder needs after a seek before its output is right

# PyAV leaves cyclic garbage that owns threads. A forked loader worker that collected it would wait for them for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=gc.freeze)


@dataclass
class Track:
    container: str
    sample_rate: int
    channels: int = 1
    frames: int = 0
    is_lossless: bool = False
    gaps: int = 0
    """Packets amid the audio that cannot be decoded. Silence stands in for them."""
    ends_early: bool = False
    stated_frames: int | None = None
    """The length that an MP3 or Ogg states. It is too much where other data follows the audio."""


def probe(path: Path, track: int) -> Track:
    """Decodes all of it, unless the container counts its samples: other lengths are rounded, guessed or absent."""
    with opened(path, track) as (container, stream):
        codec, decoder = stream.codec_context.codec, _Decoder(container, stream)
        found = Track(container.format.name, stream.rate, is_lossless=codec.lossless and not codec.lossy)
        for frame in decoder:
            if not found.frames:
                found.sample_rate, found.channels = frame.rate, frame.layout.nb_channels
                if "mp4" in container.format.name and _counts_samples(container, stream):
                    found.frames = round(stream.duration * stream.time_base * frame.rate)
                    return found
            found.frames += frame.samples
        found.gaps, found.ends_early = decoder.gaps, decoder.ended_early()
        # Without the header that also gives its start, an MP3's duration is a guess.
        if stream.duration and (found.container == "ogg" or (found.container == "mp3" and stream.start_time)):
            found.stated_frames = round(stream.duration * stream.time_base * found.sample_rate)
        return found


def sound_offset(path: Path) -> float:
    """The seconds from a video's first picture to its first decoded sample. Zero for a file with no moving picture."""
    import av

    with opened(path) as (container, stream):
        films = [film for film in container.streams.video if not film.disposition & av.stream.Disposition.attached_pic]
        if not films or films[0].start_time is None:
            return 0.0
        first = next(iter(_Decoder(container, stream)), None)
        if first is None or first.time is None:
            return 0.0
        return float(first.time - films[0].start_time * films[0].time_base)


def blocks(path: Path, track: int, size: int, start: int, frames: int) -> Iterator[NDArray[np.float32]]:
    held: list[NDArray[np.float32]] = []
    count = 0
    for piece in _pieces(path, track, start):
        held.append(piece)
        count += piece.shape[1]
        while frames and count >= (take := min(size, frames)):
            joined = np.concatenate(held, axis=1)
            held, count, frames = [joined[:, take:]], count - take, frames - take
            yield joined[:, :take]
        if not frames:
            return
    if count:
        yield np.concatenate(held, axis=1)


def decoded(container: Any) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """The first sound of an open container, piece by piece, each with its sample rate."""
    for stream in container.streams.audio[:1]:
        for frame in _Decoder(container, stream):
            yield frame.rate, _samples_of(frame)


def _pieces(path: Path, track: int, start: int) -> Iterator[NDArray[np.float32]]:
    with opened(path, track) as (container, stream):
        origin, place = stream.start_time or 0, None
        if seeks := start > _RUN_UP and _counts_samples(container, stream):
            container.seek(origin + int((start - _RUN_UP) / stream.rate / stream.time_base), stream=stream)
        for frame in (decoder := _Decoder(container, stream)):
            if decoder.gaps and "mp4" in container.format.name:  # the probe has not seen them
                raise UnreadableAudio(f"{path} is damaged. Replace it.")
            if place is None:
                place = round((frame.pts - origin) * stream.time_base * frame.rate) if seeks else 0
            if not np.isfinite(piece := _samples_of(frame)).all():
                raise UnreadableAudio(f"{path} holds NaN or infinite samples. Export it again.")
            yield piece[:, max(0, start - place) :]
            place += piece.shape[1]


class _Decoder:
    """A stream's frames as floats, at the first one's rate and channels. Like FFmpeg, it goes on past bad packets."""

    def __init__(self, container: Any, stream: Any) -> None:
        self._container, self._stream = container, stream
        self.gaps = 0
        self._bad: list[Any] = []  # since the last good one. Tags, pictures and padding after the audio end up here.
        self._end_seconds = 0.0

    def __iter__(self) -> Iterator[Any]:
        import av

        form = shape = converter = None
        for frame in self._frames():
            form = form or ("flt", frame.layout, frame.rate)
            if (own := (frame.format.name, frame.layout.name, frame.rate)) != shape:  # as in a recorded broadcast
                yield from converter.resample(None) if converter else ()
                shape, converter = own, av.AudioResampler(*form)
            elif self._bad:
                yield from self._silence(form[1], form[2])
            self._bad = []
            yield from converter.resample(frame) if converter else ()

    def ended_early(self) -> bool:
        if self._bad and self._bad[-1].is_corrupt:
            return True
        stated = (self._container.duration or 0) / 1e6 if "matroska" in self._container.format.name else 0
        return stated - self._end_seconds > (2 if self._container.streams.video else 0.25)

    def _frames(self) -> Iterator[Any]:
        import av

        for packet in self._packets():
            try:
                yield from packet.decode() if packet.stream.index == self._stream.index else ()
            except av.FFmpegError:
                self._bad.append(packet)

    def _packets(self) -> Iterator[Any]:
        """Of all streams, as any of them may be the one that lasts for the stated duration."""
        import av

        try:
            for packet in self._container.demux():
                if packet.pts is not None:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._end_seconds = max(self._end_seconds, end)
                yield packet
        except av.InvalidDataError:  # which a tag after the audio can cause
            if not self._container.duration or self._container.duration / 1e6 - self._end_seconds > 0.01:
                raise

    def _silence(self, layout: Any, rate: int) -> Iterator[Any]:
        """So that what follows keeps its time."""
        import av

        self.gaps += len(self._bad)
        for packet in self._bad:
            if samples := round((packet.duration or 0) * packet.time_base * rate):
                frame = av.AudioFrame("flt", layout, samples)
                frame.planes[0].update(bytes(frame.planes[0].buffer_size))
                yield frame


def _samples_of(frame: Any) -> NDArray[np.float32]:
    """Surround comes as stereo. FFmpeg's own downmix would drop the low-frequency channel."""
    samples = frame.to_ndarray().reshape(frame.samples, -1).T
    if len(samples) <= 2:
        return samples
    return np.array([_place_in_stereo(it.name) for it in frame.layout.channels], np.float32).T @ samples


def _place_in_stereo(channel: str) -> tuple[float, float]:
    gain = 1.0 if channel in ("FL", "FR") else 0.5**0.5
    return (gain, 0) if channel.endswith(("L", "LC")) else (0, gain) if channel.endswith(("R", "RC")) else (gain, gain)


def _counts_samples(container: Any, stream: Any) -> bool:
    """Whether its times are exact, so that a seek is too."""
    name = container.format.name
    return (name == "flac" or ("mp4" in name and bool(stream.duration))) and stream.time_base * stream.rate <= 1


@contextmanager
def opened(path: Path, track: int = 0) -> Iterator[tuple[Any, Any]]:
    """The container and one of its audio streams."""
    import av  # slow to import

    # FFmpeg would take some names for addresses, and follow a playlist onto the network.
    options = {"protocol_whitelist": "none", "export_all": "1"}  # the second for an M4A's tempo
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=options, metadata_errors="surrogateescape") as container,
        ):
            sounds = [it for it in container.streams.audio if it.codec_context]
            if track >= len(sounds):
                lack = f"only {len(sounds)} of the five tracks of a .stem.mp4" if track else "no sound"
                raise UnreadableAudio(f"{path} has {lack}. Replace or remove it.")
            yield container, sounds[track]
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadableAudio(f"Cannot read {path} ({cause}). It is damaged, cut short or not audio.") from error
