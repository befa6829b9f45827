"""Audio from a pipe and into one. Neither can seek, so no length is known in advance."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from stemsmith.audio import ffmpeg
from stemsmith.audio.formats import LOSSY, OutputFormat, fit_to_codec
from stemsmith.audio.muxing import ENCODERS
from stemsmith.audio.streams import Blocks, resampled, windows
from stemsmith.utils.errors import UnreadableAudio, UserError
from stemsmith.utils.log import log

_BLOCK = 8192
_WAV_CODECS = {"FLOAT": "pcm_f32le", "PCM_16": "pcm_s16le", "PCM_24": "pcm_s24le"}
_FORMATS = ("wav", "flac", "mp3", "opus")


class PipedAudio(NamedTuple):
    sample_rate: int
    blocks: Blocks


@contextmanager
def read_pipe(pipe: BinaryIO) -> Iterator[PipedAudio]:
    import av  # slow to import

    try:
        with av.open(_Reader(pipe), "r", container_options={"protocol_whitelist": "none"}) as container:
            frames = ffmpeg.decoded(container)
            if (first := next(frames, None)) is None:
                raise _not_audio("no sound")
            if (channels := container.streams.audio[0].channels) > 2:
                log.warning(f"Standard input has {channels} channels, which are all mixed down to stereo.")
            pieces = (samples for _, samples in chain([first], frames))
            yield PipedAudio(first[0], windows(map(_finite, pieces), _BLOCK, _BLOCK))
    except av.FFmpegError as error:
        raise _not_audio(error.strerror) from error


def require_streamable(output: OutputFormat) -> None:
    if output.suffix[1:] not in _FORMATS:
        raise UserError(f"--store_dir - cannot write {output.suffix[1:]}. Use --format {', '.join(_FORMATS)}.")


def write_pipe(pipe: BinaryIO, blocks: Blocks, sample_rate: int, output: OutputFormat) -> None:
    """Raises `BrokenPipeError` once nobody reads. Any format but float WAV clips, as no gain can be known in time."""
    import av

    name, first, writer = output.suffix[1:], next(blocks), _Writer(pipe)
    layout, rate, options = ("mono", "stereo")[len(first) - 1], sample_rate, dict[str, Any]()
    if name in LOSSY:
        rate, bitrate = fit_to_codec(name, sample_rate, len(first), output.bitrate, "Standard output")
        options["bit_rate"] = 1000 * bitrate
    if name == "flac":
        options["format"] = "s16" if output.subtype == "PCM_16" else "s32"
    encoder = _WAV_CODECS[output.subtype] if name == "wav" else ENCODERS.get(name, name)
    written, peak = 0, 0.0
    with av.open(writer, "w", name, container_options={"flush_packets": "1"}) as container:
        stream: Any = container.add_stream(encoder, rate=rate, layout=layout, **options)
        for block in resampled(chain([first], blocks), sample_rate, rate):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", layout)
            frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), written
            written, peak = written + frame.samples, max(peak, float(np.abs(block).max()))
            container.mux(stream.encode(frame))
            writer.raise_error()
        container.mux(stream.encode())
    writer.raise_error()
    if peak > 1 and output.subtype != "FLOAT":
        log.warning(f"The output peaks at {peak:.2f}, and clips. Float WAV, the default, does not.")


class _Reader:
    """Has no `seek`, which PyAV would call. It returns what has come, and does not wait for a full buffer."""

    def __init__(self, pipe: Any) -> None:
        self.read = pipe.read1


class _Writer:
    """PyAV prints what a callback raises, so the error is kept for later."""

    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe
        self._error: OSError | None = None

    def write(self, data: bytes) -> int:
        try:
            self._pipe.write(data)
            self._pipe.flush()
        except OSError as error:
            self._error = self._error or error
        return len(data)

    def raise_error(self) -> None:
        if isinstance(self._error, BrokenPipeError):
            raise self._error
        if self._error:
            raise UserError(f"Cannot write to standard output: {self._error.strerror}.")


def _finite(samples: np.ndarray) -> np.ndarray:
    if not np.isfinite(samples).all():
        raise UnreadableAudio("Standard input holds NaN or infinite samples.")
    return samples


def _not_audio(cause: object) -> UnreadableAudio:
    return UnreadableAudio(
        f"Cannot read standard input as audio ({cause}). Send a format with a header at its start, as "
        "`ffmpeg -i FILE -f wav -` does."
    )
