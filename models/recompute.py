"""Activation checkpointing that leaves BatchNorm's running statistics as one forward pass would."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from stemsmith.utils.names import is_within


def batch_norms(module: nn.Module, outside: Collection[str] = ()) -> list[_BatchNorm]:
    norms = ((name, part) for name, part in module.named_modules() if isinstance(part, _BatchNorm))
    return [norm for name, norm in norms if not any(is_within(name, other) for other in outside)]


def run_recomputed(module: nn.Module, x: Tensor) -> Tensor:
    """Run `module` without keeping its activations; the backward pass runs it again."""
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
