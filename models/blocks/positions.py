"""Position embeddings that act on queries and keys together, as `(batch, length, 2, heads, dim_head)`."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_THETA = 10_000


def _angles(length: int, frequencies: Tensor) -> Tensor:
    return torch.arange(length, device=frequencies.device, dtype=torch.float32)[:, None, None, None] * frequencies


class Rotary(nn.Module):
    """Turns each neighbouring pair of features by an angle that grows with position. Any after `dim_head` stay."""

    community_name = "rotary_embed"

    def __init__(self, dim_head: int) -> None:
        super().__init__()
        # A frozen parameter, not a buffer: MSST's optimizer state counts it.
        self.freqs = nn.Parameter(_THETA ** -(torch.arange(0, dim_head, 2) / dim_head), requires_grad=False)

    def forward(self, qk: Tensor) -> Tensor:
        if qk.shape[-1] > (turned := 2 * len(self.freqs)):
            return torch.cat((self(qk[..., :turned].contiguous()), qk[..., turned:]), dim=-1)
        angles = _angles(qk.shape[1], self.freqs)
        pairs = torch.view_as_complex(qk.float().unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * torch.complex(angles.cos(), angles.sin())).flatten(-2).to(qk.dtype)


class Polar(nn.Module):
    """PoPE: each feature becomes a magnitude and position gives its phase, which doubles the head."""

    community_name = "pope_embed"
    inv_freqs: Tensor

    def __init__(self, heads: int, dim_head: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(heads, dim_head))
        self.register_buffer("inv_freqs", _THETA ** -(torch.arange(dim_head) / dim_head))

    def forward(self, qk: Tensor) -> Tensor:
        offsets = torch.stack((torch.zeros_like(self.bias), self.bias.clamp(-2 * math.pi, 0)))  # only keys have one
        magnitude, phase = F.softplus(qk.float()), _angles(qk.shape[1], self.inv_freqs) + offsets
        return torch.cat((magnitude * phase.cos(), magnitude * phase.sin()), dim=-1).to(qk.dtype)
