"""`torch.compile` for the repeated block, so that a deep network compiles as fast as one layer of it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from stemsmith.models.blocks.recompute import BlockForward, blocks_in
from stemsmith.models.spec import spec_of
from stemsmith.utils.log import log

# Dynamo keeps 8 graphs for all blocks of a class together, and runs further ones as they are. A U-Net needs one for
# each level, again for validation, and again for each size of batch.
_MOST_GRAPHS = 128


def compile_blocks(model: nn.Module, device: torch.device) -> bool:
    """In place, so that no parameter changes its name. Returns whether the machine can."""
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.zeros(2, device=device))
    except Exception as error:  # no C++ compiler, no Triton, too old a GPU, too new a Python
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        log.warning(f"torch.compile does not work here, so the network runs uncompiled: {cause}")
        return False
    for block in blocks_in(model, spec_of(model).blocks) or [model]:
        forward = BlockForward.of(block)
        forward.compiled = _compiled(forward.plain)
    return True


def _compiled(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Under a checkpoint each shape has a graph of its own.

    A recomputation must save the tensors that its forward pass did, and so take the same graph. Dynamo would give it
    the graph for any shape that a later block has asked for since.
    """
    any_shape, one_shape = torch.compile(forward), torch.compile(forward, dynamic=False)

    @torch._dynamo.config.patch(recompile_limit=_MOST_GRAPHS)
    def call(*inputs: Any, **options: Any) -> Any:
        # Every checkpoint sets these hooks in both passes, also one in a user's own network.
        is_checkpointed = torch._C._autograd._top_saved_tensors_default_hooks(False) is not None
        return (one_shape if is_checkpointed else any_shape)(*inputs, **options)

    return call
