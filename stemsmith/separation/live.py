"""Separates audio that arrives piece by piece, and can be read only once."""

import weakref
from collections.abc import Iterator
from copy import copy
from itertools import chain, tee
from queue import SimpleQueue
from threading import Thread

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from stemsmith.audio.arrays import Audio
from stemsmith.audio.streams import Blocks, join
from stemsmith.separation.base import BaseSeparator, Method, as_audio
from stemsmith.utils.devices import as_current
from stemsmith.utils.errors import UserError

_LEAST_BLOCK = 1024  # Smaller ones are gathered, as each costs a pass through the whole pipeline.


def separate_once(separator: BaseSeparator, blocks: Blocks, sample_rate: int, method: Method) -> Blocks:
    """For a separator with a `latency`. Its parts each read the input, and all have begun by its first output."""
    beginning = list(tee(blocks, 1))
    for stems in separator.stream(lambda: copy(beginning[0]), sample_rate, method):
        beginning.clear()  # From now on, a block is dropped once the slowest reader has had it.
        yield stems


class StemStream:
    """Separates audio that arrives in blocks of any size. `Separator.open_stream` makes one.

    Call `push` with each block, and `finish` at the end. Joined together, their results equal what `separate` returns
    for the whole audio. The attribute `latency` is the largest number of samples that can have been pushed and not yet
    returned.
    """

    def __init__(self, separator: BaseSeparator, sample_rate: int, use_tta: bool = False) -> None:
        if sample_rate <= 0:
            raise UserError(f"sample_rate must be above 0, not {sample_rate}.")
        if (latency := separator.latency(sample_rate)) is None:
            raise UserError(
                "This model standardises a whole song before it separates any, so it cannot stream. Load it with "
                'overrides={"inference.normalize": False}, which changes its stems a little.'
            )
        self.stems: list[str] = list(separator.stems)
        self.latency: int = latency + _LEAST_BLOCK
        """The most samples that can have been pushed and not yet returned."""
        self._held: list[Audio] = []
        self._held_samples = 0
        self._shape: tuple[int, ...] | None = None
        self._inputs: SimpleQueue[Audio | BaseException | None] = SimpleQueue()
        self._outputs: SimpleQueue[Audio | BaseException | None] = SimpleQueue()
        method = Method(use_tta, is_live=True)
        # A separator pulls its input, so it runs in a thread, which works only while a caller waits for it.
        Thread(target=_work, args=(separator, sample_rate, method, self._inputs, self._outputs), daemon=True).start()
        self._end = weakref.finalize(self, self._inputs.put, GeneratorExit())
        self._collect()

    def push(self, audio: ArrayLike | Tensor) -> dict[str, Audio]:
        """Add a block of `(channels, samples)` or `(samples,)`, and return a dict of the stems that are ready.

        The stems have the same layout as the block, and may have no samples yet.
        """
        self._require_open()
        block = as_audio(audio, may_be_empty=True)
        if self._shape not in (None, block.shape[:-1]):
            raise UserError(f"This block has the shape {block.shape}, and the first had other channels.")
        self._shape = block.shape[:-1]
        self._held.append(np.atleast_2d(block).copy())  # An audio callback reuses its buffer.
        self._held_samples += block.shape[-1]
        return self._by_stem(self._feed() if self._held_samples >= _LEAST_BLOCK else [])

    def finish(self) -> dict[str, Audio]:
        """End the input, and return the rest of the stems."""
        self._require_open()
        ready = self._feed() if self._held_samples else []
        self._inputs.put(None)
        ready += self._collect()
        self._end()
        return self._by_stem(ready)

    def _require_open(self) -> None:
        if not self._end.alive:
            raise UserError("This stream has ended. Open another.")

    def _feed(self) -> list[Audio]:
        self._inputs.put(join(self._held))
        self._held, self._held_samples = [], 0
        return self._collect()

    def _collect(self) -> list[Audio]:
        """All that the thread makes before it needs more input."""
        ready = []
        try:
            while (stems := self._outputs.get()) is not None:
                if isinstance(stems, BaseException):
                    raise stems
                ready.append(stems)
        except BaseException:
            self._end()
            raise
        return ready

    def _by_stem(self, blocks: list[Audio]) -> dict[str, Audio]:
        shape = len(self.stems), *(self._shape or ())
        stems = join(blocks).reshape(*shape, -1) if blocks else np.zeros((*shape, 0), np.float32)
        return dict(zip(self.stems, stems, strict=True))


def _work(
    separator: BaseSeparator,
    sample_rate: int,
    method: Method,
    inputs: "SimpleQueue[Audio | BaseException | None]",
    outputs: "SimpleQueue[Audio | BaseException | None]",
) -> None:
    """Puts out None whenever it needs input, and at its end."""

    def pushed() -> Iterator[Audio]:
        while True:
            outputs.put(None)
            if (block := inputs.get()) is None:
                return
            if isinstance(block, BaseException):
                raise block
            yield block

    try:
        blocks = pushed()
        if (first := next(blocks, None)) is not None:
            with as_current(separator.device):
                for stems in separate_once(separator, chain([first], blocks), sample_rate, method):
                    outputs.put(stems)
        outputs.put(None)
    except BaseException as error:
        outputs.put(error)
