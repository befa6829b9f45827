"""Audio as a stream of blocks, so that memory does not depend on length. Time is a block's last axis."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, repeat
from typing import TypeVar

import numpy as np
import soxr

from stemsmith.audio.arrays import Audio, fit_channels
from stemsmith.audio.reading import AudioFile

T = TypeVar("T")

Blocks = Iterator[Audio]
Source = Callable[[], Blocks]
"""Starts a recording from its beginning, as often as it is called."""

BLOCK = 2**16
_QUEUED = 8  # blocks that may wait between two threads


def windows(blocks: Iterable[Audio], size: int, step: int) -> Blocks:
    """`size` samples from every `step`th on. The last ones are short."""
    held: list[Audio] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += block.shape[-1]
        while count >= size:
            joined = join(held)
            held, count = [joined[..., step:]], count - step
            yield joined[..., :size]
    for start in range(0, count, step):
        yield join(held)[..., start:]


def even(blocks: Iterable[Audio]) -> Blocks:
    """In blocks of one size, so that several streams go in step."""
    return windows(blocks, BLOCK, BLOCK)


def in_step(*streams: Blocks) -> Iterator[tuple[Audio, ...]]:
    """Equally long pieces of streams that are equally long, each as soon as all have come that far."""
    held = [np.zeros(0, np.float32)] * len(streams)
    while True:
        for place, stream in enumerate(streams):
            while not held[place].shape[-1]:
                if (block := next(stream, None)) is None:
                    return
                held[place] = block
        size = min(block.shape[-1] for block in held)
        yield tuple(block[..., :size] for block in held)
        held = [block[..., size:] for block in held]


def join(blocks: Iterable[Audio]) -> Audio:
    parts = list(blocks)
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def between(blocks: Iterable[Audio], start: int, stop: int) -> Blocks:
    place = 0
    for block in blocks:
        if (part := block[..., max(0, start - place) : stop - place]).size:
            yield part
        if (place := place + block.shape[-1]) >= stop:
            return


def resampled(blocks: Blocks, from_rate: int, to_rate: int) -> Blocks:
    if from_rate == to_rate:
        yield from blocks
        return
    stream = None
    for block in blocks:
        rows, shape = block.reshape(-1, block.shape[-1]), block.shape[:-1]
        stream = stream or soxr.ResampleStream(from_rate, to_rate, len(rows))
        if (ready := stream.resample_chunk(np.ascontiguousarray(rows.T))).size:
            yield ready.T.reshape(*shape, -1)
    if stream and (rest := stream.resample_chunk(np.empty((0, len(rows)), np.float32), last=True)).size:
        yield rest.T.reshape(*shape, -1)


def converted(file: AudioFile, sample_rate: int, channels: int, start: int, length: int) -> Blocks:
    """`file.read`, in even blocks."""
    if sample_rate == file.sample_rate:
        there = min(length, file.frames - start)
        blocks = file.blocks(BLOCK, start, there) if there > 0 else iter(())
    else:
        blocks = between(resampled(file.blocks(BLOCK), file.sample_rate, sample_rate), start, start + length)
    padded = chain((fit_channels(it, channels) for it in blocks), repeat(np.zeros((channels, BLOCK), np.float32)))
    return even(between(padded, 0, length))


def read_ahead(blocks: Iterator[T]) -> Iterator[T]:
    """The same blocks, made by another thread while the caller works on earlier ones."""

    def fetch() -> T | None:
        return next(blocks, None)

    with ThreadPoolExecutor(1) as worker:
        queue = deque(worker.submit(fetch) for _ in range(_QUEUED))
        while (block := queue.popleft().result()) is not None:
            queue.append(worker.submit(fetch))
            yield block


def write_behind(blocks: Iterable[Audio], write: Callable[[Audio], None]) -> None:
    """Another thread writes each block while this one makes the next."""
    with ThreadPoolExecutor(1) as worker:
        queue: deque[Future[None]] = deque()
        for block in blocks:
            queue.append(worker.submit(write, block))
            if len(queue) > _QUEUED:
                queue.popleft().result()
        for writing in queue:
            writing.result()
