"""Mamba2's selective scan. For each head, with a state of shape (p, s):

    state[t] = exp(dt[t] * a) * state[t - 1] + dt[t] * outer(x[t], write[t])
    y[t] = state[t] @ read[t]

Axes: b batch, n length, h heads, p features of a head, s state, i and j places in a chunk.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from stemsmith.models.blocks.grid import within_grid
from stemsmith.models.blocks.precision import without_autocast
from stemsmith.utils.log import log

INSTALL_KERNEL = 'In the checkout, run pip install --no-build-isolation -e ".[mamba]".'
_KERNEL_CHUNK = 256


def scan(x: Tensor, dt: Tensor, a: Tensor, write: Tensor, read: Tensor) -> Tensor:
    """x is (b n h p), dt (b n h), a (h), and write and read (b n s). Returns (b n h p)."""
    if x.is_cuda and (kernel := cuda_kernel()):

        def fused(x: Tensor, dt: Tensor, write: Tensor, read: Tensor) -> Tensor:
            return kernel(x, dt, a, write[:, :, None], read[:, :, None], chunk_size=_KERNEL_CHUNK)

        with torch.cuda.device(x.device):  # Triton launches on the current device
            return within_grid(fused, x, dt, write, read, blocks_each=math.ceil(x.shape[1] / _KERNEL_CHUNK))
    with without_autocast(x):  # long products of decays need fp32
        return chunked_scan(x.float(), dt.float(), a.float(), write.float(), read.float())


def chunked_scan(x: Tensor, dt: Tensor, a: Tensor, write: Tensor, read: Tensor, chunk: int = 64) -> Tensor:
    """Masked attention inside each chunk and a state carried between them, so the cost is linear in n."""
    inputs = (x * dt[..., None]).transpose(1, 2).split(chunk, dim=2)  # b h i p
    log_decays = (dt * a).transpose(1, 2).split(chunk, dim=2)  # b h i
    writes, reads = write[:, None].split(chunk, dim=2), read[:, None].split(chunk, dim=2)  # b 1 i s
    future = torch.ones(chunk, chunk, dtype=torch.bool, device=x.device).triu(1)

    outputs: list[Tensor] = []
    state = None  # b h s p
    for u, log_decay, write_here, read_here in zip(inputs, log_decays, writes, reads, strict=True):
        size = u.shape[2]
        from_start = log_decay.cumsum(dim=-1)[..., None]  # b h i 1
        # Masked before exp, because the entries for the future would overflow.
        decay = (from_start - from_start.mT).masked_fill(future[:size, :size], -torch.inf).exp()  # b h i j
        y = (read_here @ write_here.mT * decay) @ u
        outputs.append(y if state is None else y + from_start.exp() * (read_here @ state))
        if len(outputs) < len(inputs):
            added = write_here.mT @ (u * decay[..., -1, :, None])
            state = added if state is None else added + from_start[..., -1:, :].exp() * state
    return torch.cat(outputs, dim=2).transpose(1, 2)


@cache
def cuda_kernel() -> Callable[..., Tensor] | None:
    """mamba-ssm's kernel, where that extra is installed. Else it says so, once."""
    try:
        from mamba_ssm.ops.triton.ssd_combined import mamba_chunk_scan_combined
    except (ImportError, OSError) as error:
        cause = "is not installed" if getattr(error, "name", None) == "mamba_ssm" else f"does not import ({error})"
        log.warning(f"mamba-ssm {cause}, so Mamba runs a slower scan that needs more memory. {INSTALL_KERNEL}")
        return None
    return mamba_chunk_scan_combined
