"""Attention and the transformer block. Axes: b batch, n tokens, h heads, d features of a head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stemsmith.models.layers import FeedForward, ScaledL2Norm
from stemsmith.models.positions import Polar, Rotary


class Attention(nn.Module):
    """Pre-norm self-attention with a sigmoid gate on each head."""

    def __init__(self, dim: int, heads: int, dim_head: int, dropout: float, positions: Rotary | Polar) -> None:
        super().__init__()
        self.heads, self.scale, self.dropout = heads, dim_head**-0.5, dropout
        self.positions_name = positions.community_name
        self.add_module(self.positions_name, positions)
        self.norm = ScaledL2Norm(dim)
        self.to_qkv = nn.Linear(dim, 3 * heads * dim_head, bias=False)
        self.to_gates = nn.Linear(dim, heads)
        self.to_out = nn.Sequential(nn.Linear(heads * dim_head, dim, bias=False), nn.Dropout(dropout))

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        q, k, v = self.to_qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)  # b h n d
        q, k = getattr(self, self.positions_name)(q, k)
        dropout = self.dropout if self.training else 0.0
        out = F.scaled_dot_product_attention(q, k, v, dropout_p=dropout, scale=self.scale)
        gated = out.transpose(1, 2) * self.to_gates(x).sigmoid()[..., None]  # b n h d
        return self.to_out(gated.flatten(2))


class LinearAttention(nn.Module):
    """Attends across features in place of tokens, so its cost is linear in their number."""

    def __init__(self, dim: int, heads: int, dim_head: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        self.norm = ScaledL2Norm(dim)
        # Wrapped to give the community's names, `to_qkv.0` and `to_out.1`.
        self.to_qkv = nn.Sequential(nn.Linear(dim, 3 * heads * dim_head, bias=False))
        self.to_out = nn.Sequential(nn.Flatten(2), nn.Linear(heads * dim_head, dim, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.to_qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 4, 1)  # b h d n
        q, k = F.normalize(q.float(), dim=-1), F.normalize(k.float(), dim=-1)
        # Written out: fused attention does not take a "head" as long as all the tokens.
        weights = (8 * self.temperature.exp() * (q @ k.mT)).softmax(dim=-1)  # b h d d
        out = F.dropout(weights, self.dropout, self.training) @ v
        return self.to_out(out.permute(0, 3, 1, 2))


class TransformerBlock(nn.ModuleList):
    def __init__(self, attention: Attention | LinearAttention, feed_forward: FeedForward) -> None:
        super().__init__([attention, feed_forward])

    def forward(self, x: Tensor) -> Tensor:
        for branch in self:
            x = x + branch(x)
        return x
