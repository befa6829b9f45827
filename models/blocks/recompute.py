"""Activations that are computed again in the backward pass, in place of being kept."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from stemsmith.utils.names import is_within

T = TypeVar("T")

_LEAST_DIM = 128  # a narrower network needs little memory, and would feel the bookkeeping


def batch_norms(module: nn.Module, outside: Collection[str] = ()) -> list[_BatchNorm]:
    norms = ((name, part) for name, part in module.named_modules() if isinstance(part, _BatchNorm))
    return [norm for name, norm in norms if not any(is_within(name, other) for other in outside)]


def into_matmul(steps: Callable[..., T], *inputs: Tensor, dim: int) -> T:
    """Run cheap steps that end in a linear layer, and keep only their inputs. This about halves a block's memory.

    The matrix product is not repeated: recomputing stops once it has that product's input.
    """
    if torch.is_grad_enabled() and dim >= _LEAST_DIM and not torch.compiler.is_compiling():
        return checkpoint(steps, *inputs, use_reentrant=False)
    return steps(*inputs)


def run_recomputed(module: nn.Module, x: Tensor) -> Tensor:
    """Run `module` without keeping its activations; the backward pass runs it again.

    BatchNorm's running statistics end as after one forward pass.
    """
    return checkpoint(module, x, use_reentrant=False, context_fn=lambda: (nullcontext(), _on_copies(module)))


@contextmanager
def _on_copies(module: nn.Module) -> Iterator[None]:
    originals = [(norm, name, it) for norm in batch_norms(module) for name, it in norm.named_buffers()]
    for norm, name, buffer in originals:
        setattr(norm, name, buffer.clone())
    try:
        yield
    finally:
        for norm, name, buffer in originals:
            setattr(norm, name, buffer)
