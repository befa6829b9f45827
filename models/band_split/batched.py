"""Runs modules of one shape, each on its own input, as batched operations."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stemsmith.models.blocks.layers import ScaledL2Norm, rescale

_MOST_WEIGHTS = 2**17  # a larger layer keeps the machine busy alone, and stacking would only copy it


def run_batched(modules: Sequence[Any], x: Tensor) -> Tensor:
    """`modules[i]` on `x[i]`, where x is `(modules, rows, features)`.

    Weights are read only from plain layers. One with an adapter or a hook is called, so that neither is skipped.
    """
    first = modules[0]
    if len(modules) == 1:
        return first(x)
    if all(type(it) is type(first) and not (it._forward_hooks or it._forward_pre_hooks) for it in modules):
        if type(first) is nn.Sequential:
            for parts in zip(*modules, strict=True):
                x = run_batched(parts, x)
            return x
        if type(first) in (nn.Tanh, nn.GLU):
            return first(x)
        if type(first) is ScaledL2Norm:
            return rescale(x, _stacked(modules, "gamma")[:, None])
        if type(first) is nn.Linear and first.weight.numel() <= _MOST_WEIGHTS:
            return torch.baddbmm(_stacked(modules, "bias")[:, None], x, _stacked(modules, "weight").mT)
    return torch.stack([module(rows) for module, rows in zip(modules, x.unbind(), strict=True)])


def _stacked(modules: Sequence[nn.Module], name: str) -> Tensor:
    return torch.stack([getattr(module, name) for module in modules])
