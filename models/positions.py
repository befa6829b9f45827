"""Position embeddings that act on queries and keys of shape `(batch, heads, length, dim_head)`."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_THETA = 10_000
TABLES = ("rotary_embed.freqs", "pope_embed.inv_freqs")
"""Stored with the weights, but never learnt: they follow from a head's size."""


def _angles(length: int, frequencies: Tensor) -> Tensor:
    return torch.arange(length, device=frequencies.device, dtype=torch.float32)[:, None] * frequencies


class Rotary(nn.Module):
    """Turns each neighbouring pair of features by an angle that grows with position."""

    community_name = "rotary_embed"

    def __init__(self, dim_head: int) -> None:
        super().__init__()
        # A frozen parameter, not a buffer: MSST's optimizer state counts it.
        self.freqs = nn.Parameter(_THETA ** -(torch.arange(0, dim_head, 2) / dim_head), requires_grad=False)

    def forward(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        angles = _angles(q.shape[-2], self.freqs)
        turn = torch.complex(angles.cos(), angles.sin())

        def rotate(x: Tensor) -> Tensor:
            pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
            return torch.view_as_real(pairs * turn).flatten(-2).to(x.dtype)

        return rotate(q), rotate(k)


class Polar(nn.Module):
    """PoPE: each feature becomes a magnitude and position gives its phase, which doubles the head."""

    community_name = "pope_embed"
    inv_freqs: Tensor

    def __init__(self, heads: int, dim_head: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(heads, dim_head))
        self.register_buffer("inv_freqs", _THETA ** -(torch.arange(dim_head) / dim_head))

    def forward(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        def to_cartesian(x: Tensor, phase: Tensor) -> Tensor:
            magnitude = F.softplus(x.float())
            return torch.cat((magnitude * phase.cos(), magnitude * phase.sin()), dim=-1).to(x.dtype)

        angles = _angles(q.shape[-2], self.inv_freqs)
        return to_cartesian(q, angles), to_cartesian(k, angles + self.bias.clamp(-2 * math.pi, 0)[:, None])
