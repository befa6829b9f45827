"""Frames back into a signal: the adjoint of `Tensor.unfold`."""

from typing import Any

import torch
from torch import Tensor


def overlap_add(frames: Tensor, hop: int) -> Tensor:
    """`(..., frames, size)` to `(..., (frames - 1) * hop + size)`."""
    return _OverlapAdd.apply(frames, hop)


class _OverlapAdd(torch.autograd.Function):
    """Adds a hop's width of every frame at a time. torch's `fold` goes sample by sample, in both directions."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, hop: int) -> Tensor:
        *leading, count, size = frames.shape
        ctx.size, ctx.hop = size, hop
        signal = frames.new_zeros(*leading, (count - 1) * hop + size)
        for first in range(0, size, hop):
            columns = frames[..., first : first + hop]
            signal[..., first:].unfold(-1, columns.shape[-1], hop)[..., :count, :].add_(columns)
        return signal

    @staticmethod
    def backward(ctx: Any, of_signal: Tensor) -> tuple[Tensor, None]:
        return of_signal.unfold(-1, ctx.size, ctx.hop), None
