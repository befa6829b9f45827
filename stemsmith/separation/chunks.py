"""Overlap-add: runs a network that takes fixed chunks over a stream of any length."""

from collections import deque
from collections.abc import Callable
from itertools import chain

import numpy as np

from stemsmith.audio.arrays import Audio
from stemsmith.audio.streams import Blocks, join, windows


def overlap_add(
    network: Callable[[Blocks], Blocks], blocks: Blocks, *, chunk: int, overlap: float, window: str = "fades"
) -> Blocks:
    """`(channels, samples)` to `(stems, channels, samples)`. `network` may take several chunks before it answers one.

    Each window comes with the padding of the tool that it is from, so that scores agree: `fades` and `flat` are
    MSST's, `triangle` is Demucs', and `padded_triangle` is Gaborformer's.
    """
    step = int(chunk // overlap)
    with_borders = {"fades": _with_mirrored_borders, "padded_triangle": _with_silent_borders}.get(window)
    border, padded = with_borders(blocks, chunk - step) if with_borders else (0, blocks)
    places: deque[tuple[int, int]] = deque()  # of each part in its chunk: where it starts, and its size

    def chunks() -> Blocks:
        before = None
        for part in windows(padded, chunk, step):
            if (size := part.shape[-1]) <= border:  # it begins in the last border
                continue
            if window == "triangle":  # a short part is centred, behind the audio that came before it
                before = np.zeros((len(part), chunk), np.float32) if before is None else before
                lead = (chunk - size) // 2
                part, before = join([before[:, chunk - lead :], part]), join([before, part[:, :step]])[:, -chunk:]
            places.append((part.shape[-1] - size, size))
            yield _filled(part, chunk, may_reflect=window == "fades")

    shape, weight = _weights(window, chunk), np.zeros(chunk, np.float32)
    total, start = np.zeros(chunk, np.float32), 0
    for output in network(chunks()):
        lead, size = places.popleft()
        total, weight = total + (_advanced(output, lead) if lead else output) * shape, weight + shape
        # No later chunk reaches this one's first step.
        done = slice(max(0, border - start), min(step, size - border))
        if done.start < done.stop:
            yield total[..., done] / weight[done]
        total, weight, start = _advanced(total, step), _advanced(weight, step), start + step


def overlap_latency(chunk: int, overlap: float, window: str) -> int:
    """The most samples that `overlap_add` reads ahead of what it has given. To mirror a start, it needs two borders."""
    return max(chunk, 2 * (chunk - int(chunk // overlap)) + 1) if window == "fades" else chunk


def _with_silent_borders(blocks: Blocks, border: int) -> tuple[int, Blocks]:
    """So that as many chunks cover the ends as cover the middle."""
    head = next(blocks)
    silence = np.zeros((len(head), border), np.float32)
    return border, chain([silence, head], blocks, [silence])


def _with_mirrored_borders(blocks: Blocks, border: int) -> tuple[int, Blocks]:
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


def _weights(window: str, chunk: int) -> Audio:
    # The fades stop short of zero, so a sample that only one chunk covers still comes back.
    from_edge = np.minimum(np.arange(1, chunk + 1), np.arange(chunk, 0, -1))
    fade = {"fades": chunk // 10 + 1, "flat": 1, "triangle": chunk, "padded_triangle": chunk}[window]
    return np.minimum(from_edge / fade, 1).astype(np.float32)


def _filled(part: Audio, chunk: int, may_reflect: bool) -> Audio:
    missing = chunk - part.shape[-1]
    return np.pad(
        part, ((0, 0), (0, missing)), mode="reflect" if may_reflect and missing < part.shape[-1] else "constant"
    )


def _advanced(buffer: Audio, step: int) -> Audio:
    return join([buffer[..., step:], np.zeros_like(buffer[..., :step])])
