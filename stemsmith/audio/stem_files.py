"""Stores a stream of stems, each in its own file."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from stemsmith.audio.arrays import Audio, gain_to_fit
from stemsmith.audio.formats import LOSSY, fit_to_codec
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.spool import spool
from stemsmith.audio.streams import Blocks, resampled, write_behind
from stemsmith.audio.tags import Tags
from stemsmith.audio.writing import encoding
from stemsmith.utils.log import log
from stemsmith.utils.outputs import Origin, output_files


def write_stems(
    stems: Blocks,
    paths: Sequence[Path],
    like: AudioFile,
    subtype: str,
    origin: Origin | None = None,
    bitrate: int | None = None,
    tags: Sequence[Tags] = (),
    bound_for: Path | None = None,
) -> None:
    """`like` gives the rate, channels and length. All but floats wait in a temporary file until their gain is known.

    `bound_for` is the folder that a message names, where the files will be moved there.
    """
    fitted, kilobits = like, 0
    if (name := paths[0].suffix[1:].lower()) in LOSSY:
        rate, kilobits = fit_to_codec(name, like.sample_rate, like.channels, bitrate, paths[0].parent)
        fitted = replace(like, sample_rate=rate, frames=like.length_at(rate))
    stems = resampled(stems, like.sample_rate, fitted.sample_rate)
    header = fitted.sample_rate, fitted.channels, fitted.frames, subtype, kilobits

    def write(blocks: Blocks) -> None:
        with output_files(paths, origin) as files, ExitStack() as stack:
            each = zip(files, paths, tags or [Tags()] * len(paths), strict=True)
            writers = [stack.enter_context(encoding(file, path, *header, own)) for file, path, own in each]

            def write_each(block: Audio) -> None:
                for append, stem in zip(writers, block, strict=True):
                    append(stem)

            write_behind(blocks, write_each)

    if subtype == "FLOAT":
        write(stems)
        return
    with spool(paths[0].parent) as held:
        write_behind(stems, held.add)
        held.add(np.zeros((len(paths), like.channels, 1), np.float32), 0)  # resampling may leave nothing of a click
        gain = min(gain_to_fit(block) for block in held.blocks())
        if gain != 1:
            room = name if name in LOSSY else subtype
            folder = bound_for or paths[0].parent
            log.warning(f"{folder}: a stem peaks at {1 / gain:.2f}, so all are scaled by {gain:.3f} to fit {room}.")
        write(block * np.float32(gain) for block in held.blocks())
