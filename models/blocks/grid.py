"""Limits on the batch that CUDA's fused kernels pass on to their callers."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

GRID = 65_535
"""The most blocks along a grid's second and third axis, where those kernels put the batch."""


def within_grid(kernel: Callable[..., Tensor], *inputs: Tensor, blocks_each: int = 1) -> Tensor:
    """Run `kernel` on as much of the batch at a time as one launch takes."""
    most = max(1, GRID // blocks_each)
    if torch.compiler.is_exporting() or len(inputs[0]) <= most:  # an export's batch has no size yet
        return kernel(*inputs)
    return torch.cat([kernel(*part) for part in zip(*(it.split(most) for it in inputs), strict=True)])


def attention_blocks(heads: int, length: int, dim_head: int) -> int:
    """For `blocks_each`. FlashAttention's backward pass also counts its padded values in 31 bits."""
    return math.ceil(heads * 128 * math.ceil(length / 128) * max(dim_head, 32) / 2**15)
