"""What libsndfile cannot read, through PyAV: AAC, the tracks of a `.stem.mp4`, and the sound of a video."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stemsmith.utils.errors import UnreadableAudio

_RUN_UP = 8192  # samples that a decoder needs after a seek before its output is right


def probe(path: Path, track: int) -> tuple[int, int, int]:
    """The sample rate, the channels and the length."""
    with _opened(path, track) as (container, stream):
        frames = container.decode(stream)
        if (first := next(frames, None)) is None:
            return stream.rate, 1, 0
        if _counts_samples(container, stream):
            length = round(stream.duration * stream.time_base * first.rate)
        else:
            length = first.samples + sum(frame.samples for frame in frames)
        return first.rate, first.layout.nb_channels, length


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


def _pieces(path: Path, track: int, start: int) -> Iterator[NDArray[np.float32]]:
    import av

    with _opened(path, track) as (container, stream):
        origin, to_float = stream.start_time or 0, av.AudioResampler(format="flt")
        if seeks := start > _RUN_UP and _counts_samples(container, stream):
            container.seek(origin + int((start - _RUN_UP) / stream.rate / stream.time_base), stream=stream)
        frames = container.decode(stream)
        if (first := next(frames, None)) is None:
            return
        place = round((first.pts - origin) * stream.time_base * first.rate) if seeks else 0
        for frame in chain([first], frames):
            for piece in map(_samples_of, to_float.resample(frame)):
                if not np.isfinite(piece).all():
                    raise UnreadableAudio(f"{path} holds NaN or infinite samples. Export it again.")
                yield piece[:, max(0, start - place) :]
                place += piece.shape[1]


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
    """MP4 does. Other containers round their times, or guess them from the bitrate."""
    return "mp4" in container.format.name and bool(stream.duration) and stream.time_base * stream.rate <= 1


@contextmanager
def _opened(path: Path, track: int) -> Iterator[tuple[Any, Any]]:
    import av  # slow to import

    # FFmpeg would take some names for addresses, and follow a playlist onto the network.
    options = {"protocol_whitelist": "none"}
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=options, metadata_errors="ignore") as container,
        ):
            if track >= len(container.streams.audio):
                lack = f"only {len(container.streams.audio)} of the five tracks of a .stem.mp4" if track else "no sound"
                raise UnreadableAudio(f"{path} has {lack}. Replace or remove it.")
            yield container, container.streams.audio[track]
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadableAudio(f"Cannot read {path} ({cause}). Replace it with WAV or FLAC.") from error
