"""Small layers that several blocks share."""

import torch
from torch import Tensor, nn

from stemsmith.models.blocks.recompute import into_matmul


class ScaledL2Norm(nn.Module):
    """Scales each vector to length `sqrt(dim)`. Unlike RMSNorm's epsilon, this lifts quiet bands fully."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(dim))

    def forward(self, x: Tensor) -> Tensor:
        return rescale(x, self.gamma)


def rescale(x: Tensor, gamma: Tensor) -> Tensor:
    x = x.float()  # in fp16 the floor would round to zero
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp(min=1e-12)
    return x * (x.shape[-1] ** 0.5 / length) * gamma  # a product's gradient takes fewer passes than a quotient's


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
        norm, widen, gelu, inner_dropout, narrow, dropout = self.net
        hidden = into_matmul(lambda it: widen(norm(it)), x, dim=x.shape[-1])
        return dropout(into_matmul(lambda it: narrow(inner_dropout(gelu(it))), hidden, dim=x.shape[-1]))


class Stack(nn.Module):
    """Blocks in a row over `(batch, length, dim)`, with an optional closing norm."""

    def __init__(self, blocks: list[nn.Module], norm: nn.Module | None = None) -> None:
        super().__init__()
        self.layers = nn.Sequential(*blocks)
        self.norm = norm or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.layers(x))
