"""Small layers that several blocks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ScaledL2Norm(nn.Module):
    """Scales each vector to length `sqrt(dim)`. Unlike RMSNorm's epsilon, this lifts quiet bands fully."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.scale = dim**0.5
        self.gamma = nn.Parameter(torch.ones(dim))

    def forward(self, x: Tensor) -> Tensor:
        # In fp16 the floor of 1e-12 would round to zero.
        return F.normalize(x.float(), dim=-1) * (self.scale * self.gamma)


class FeedForward(nn.Module):
    def __init__(self, dim: int, expansion: int, dropout: float) -> None:
        super().__init__()
        self.net = nn.Sequential(
            ScaledL2Norm(dim),
            nn.Linear(dim, dim * expansion),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(dim * expansion, dim),
            nn.Dropout(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)


class Stack(nn.Module):
    """Blocks in a row over `(batch, length, dim)`, with an optional closing norm."""

    def __init__(self, blocks: list[nn.Module], norm: nn.Module | None = None) -> None:
        super().__init__()
        self.layers = nn.Sequential(*blocks)
        self.norm = norm or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.layers(x))
