"""`torch.compile` for the repeated block, so that a deep network compiles as fast as one layer of it."""

import torch
from torch import nn

from stemsmith.models.blocks.recompute import blocks_in
from stemsmith.models.spec import spec_of
from stemsmith.utils.log import log


def compile_blocks(model: nn.Module, device: torch.device) -> bool:
    """In place, so that no parameter changes its name. Returns whether the machine can."""
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.zeros(2, device=device))
    except Exception as error:  # no C++ compiler, no Triton, too old a GPU, too new a Python
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        log.warning(f"torch.compile does not work here, so the network runs as it is: {cause}")
        return False
    for block in blocks_in(model, spec_of(model).blocks) or [model]:
        block.compile()
    return True
