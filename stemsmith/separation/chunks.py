"""Overlap-add: runs a network that takes fixed chunks over audio of any length."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm


def overlap_add(
    network: Callable[[Tensor], Tensor],
    audio: Tensor,
    *,
    stems: int,
    chunk: int,
    overlap: int,
    batch_size: int,
    progress: bool = False,
) -> Tensor:
    """`(channels, samples)` to `(stems, channels, samples)`. The padding is MSST's, so that scores agree."""
    samples, step = audio.shape[-1], chunk // overlap
    border = chunk - step if samples > 2 * (chunk - step) else 0
    padded = F.pad(audio, (border, border), mode="reflect")
    total, weight = padded.new_zeros(stems, *padded.shape), padded.new_zeros(padded.shape[-1])
    window = _faded_window(chunk)

    starts = range(0, border + samples, step)
    for first in tqdm(range(0, len(starts), batch_size), unit="batch", leave=False, disable=not progress):
        batch = starts[first : first + batch_size]
        outputs = network(torch.stack([_cut(padded, start, chunk) for start in batch]))
        for start, output in zip(batch, outputs, strict=True):
            size = min(chunk, len(weight) - start)
            total[..., start : start + size] += output[..., :size] * window[:size]
            weight[start : start + size] += window[:size]
    kept = slice(border, border + samples)
    return total[..., kept].div_(weight[kept])


def _faded_window(chunk: int) -> Tensor:
    # The fades stop short of zero, so a sample that only one chunk covers still comes back.
    from_edge = torch.minimum(torch.arange(1, chunk + 1), torch.arange(chunk, 0, -1))
    return (from_edge / (chunk // 10 + 1)).clamp(max=1)


def _cut(audio: Tensor, start: int, chunk: int) -> Tensor:
    part = audio[:, start : start + chunk]
    missing = chunk - part.shape[-1]
    return F.pad(part, (0, missing), mode="reflect" if missing < part.shape[-1] else "constant")
