"""Overlap-add: runs a network that takes fixed chunks over a stream of any length."""

from collections import deque
from collections.abc import Callable
from itertools import chain

import numpy as np

from stemsmith.audio.arrays import Audio
from stemsmith.audio.streams import Blocks, join, windows


def overlap_add(network: Callable[[Blocks], Blocks], blocks: Blocks, *, chunk: int, overlap: int) -> Blocks:
    """`(channels, samples)` to `(stems, channels, samples)`. The padding is MSST's, so that scores agree.

    `network` answers each chunk in turn, and may take several before it answers the first.
    """
    step = chunk // overlap
    border, padded = _with_borders(blocks, chunk - step)
    sizes: deque[int] = deque()

    def chunks() -> Blocks:
        for part in windows(padded, chunk, step):
            if part.shape[-1] > border:  # else it begins in the last border
                sizes.append(part.shape[-1])
                yield _filled(part, chunk)

    window, weight = _faded_window(chunk), np.zeros(chunk, np.float32)
    total, start = np.zeros(chunk, np.float32), 0
    for output in network(chunks()):
        total, weight = total + output * window, weight + window
        # No later chunk reaches this one's first step.
        done = slice(max(0, border - start), min(step, sizes.popleft() - border))
        if done.start < done.stop:
            yield total[..., done] / weight[done]
        total, weight, start = _advanced(total, step), _advanced(weight, step), start + step


def _with_borders(blocks: Blocks, border: int) -> tuple[int, Blocks]:
    """Mirrors `border` samples at each end, unless the audio is too short. Returns how many it added."""
    head = next(blocks)
    while head.shape[-1] <= 2 * border:
        if (more := next(blocks, None)) is None:
            return 0, iter([head])
        head = join([head, more])

    def mirrored() -> Blocks:
        yield head[:, border:0:-1]
        tail = head[:, :0]
        for block in chain([head], blocks):
            tail = join([tail, block])[:, -border - 1 :]
            yield block
        yield tail[:, -2::-1]

    return border, mirrored()


def _faded_window(chunk: int) -> Audio:
    # The fades stop short of zero, so a sample that only one chunk covers still comes back.
    from_edge = np.minimum(np.arange(1, chunk + 1), np.arange(chunk, 0, -1))
    return np.minimum(from_edge / (chunk // 10 + 1), 1).astype(np.float32)


def _filled(part: Audio, chunk: int) -> Audio:
    missing = chunk - part.shape[-1]
    return np.pad(part, ((0, 0), (0, missing)), mode="reflect" if missing < part.shape[-1] else "constant")


def _advanced(buffer: Audio, step: int) -> Audio:
    return join([buffer[..., step:], np.zeros_like(buffer[..., :step])])
