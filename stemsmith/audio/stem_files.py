"""Stores a stream of stems, each in its own file."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stemsmith.audio.arrays import Audio, gain_to_fit
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.spool import spool
from stemsmith.audio.streams import Blocks, write_behind
from stemsmith.audio.writing import encoding
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log
from stemsmith.utils.outputs import Origin, output_files


@dataclass(frozen=True)
class OutputFormat:
    suffix: str = ".wav"
    subtype: str = "FLOAT"

    @classmethod
    def choose(cls, flac: bool, pcm_type: str | None) -> "OutputFormat":
        if flac and pcm_type == "FLOAT":
            raise UserError("FLAC cannot hold float samples. Use --pcm_type PCM_24, or write WAV.")
        return cls(".flac", pcm_type or "PCM_24") if flac else cls(".wav", pcm_type or "FLOAT")


def write_stems(
    stems: Blocks, paths: Sequence[Path], like: AudioFile, subtype: str, origin: Origin | None = None
) -> None:
    """`like` gives the rate, channels and length. Integers wait in a temporary file until their gain is known."""
    if subtype == "FLOAT":
        _write(stems, paths, like, subtype, origin)
        return
    with spool(paths[0].parent) as held:
        write_behind(stems, held.add)
        gain = min(gain_to_fit(block) for block in held.blocks())
        if gain != 1:
            log.warning(
                f"{paths[0].parent}: a stem peaks at {1 / gain:.2f}, so all are scaled by {gain:.3f} to fit {subtype}."
            )
        _write((block * np.float32(gain) for block in held.blocks()), paths, like, subtype, origin)


def _write(stems: Blocks, paths: Sequence[Path], like: AudioFile, subtype: str, origin: Origin | None) -> None:
    with output_files(paths, origin) as files, ExitStack() as stack:
        header = like.sample_rate, like.channels, like.frames, subtype
        writers = [stack.enter_context(encoding(file, it, *header)) for file, it in zip(files, paths, strict=True)]

        def write_each(block: Audio) -> None:
            for write, stem in zip(writers, block, strict=True):
                write(stem)

        write_behind(stems, write_each)
