"""A song's audio files as stereo streams that go in step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from stemsmith.audio.arrays import Audio
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.streams import Blocks, between, converted, even
from stemsmith.utils.threads import stop_if_abandoned

Side = Literal["left", "right"]


@dataclass(frozen=True)
class Track:
    name: str
    file: AudioFile
    stem: str
    side: Side | None = None
    """Of a mono file that is half of a pair. Other mono files sound in both channels."""
    delay: int | None = None
    """The samples by which it is late. With `polarity`, None until the user or the alignment has said."""
    polarity: int | None = None

    def length_at(self, sample_rate: int) -> int:
        return self.file.length_at(sample_rate) - (self.delay or 0)

    def stream(self, sample_rate: int, length: int) -> Blocks:
        """Corrected, and padded with silence."""
        delay = self.delay or 0
        blocks = converted(self.file, sample_rate, 2, max(0, delay), length)
        if delay < 0:
            blocks = even(between(chain([np.zeros((2, -delay), np.float32)], blocks), 0, length))
        gains = np.array([[self.side != "right"], [self.side != "left"]], np.float32) * (self.polarity or 1)
        return (it * gains for it in blocks) if self.side or self.polarity == -1 else blocks


def length_of(tracks: Sequence[Track], sample_rate: int) -> int:
    return max(1, *(it.length_at(sample_rate) for it in tracks))


def in_step(tracks: Sequence[Track], master: Sequence[Track], sample_rate: int) -> Iterator[Audio]:
    """Blocks of `(track, channel, sample)`. The last track is the master, or silence where there is none."""
    length = length_of(tracks, sample_rate)
    for blocks in zip(*(it.stream(sample_rate, length) for it in (*tracks, *master)), strict=True):
        stop_if_abandoned()
        yield np.stack([*blocks[: len(tracks)], sum(blocks[len(tracks) :], np.zeros_like(blocks[0]))])
