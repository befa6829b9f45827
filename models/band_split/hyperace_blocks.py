"""HyperACE's parts, which come from YOLOv13: separable convolutions, and attention through a few hyperedges.

All work on `(batch, channels, frames, bands)`.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stemsmith.models.blocks.tfc_tdf import InstanceNorm

_HEADS = 8


def norm(channels: int) -> nn.Module:
    return InstanceNorm(channels, eps=1e-8)


def resized(x: Tensor, size: Sequence[int]) -> Tensor:
    return x if x.shape[2:] == size else F.interpolate(x, tuple(size), mode="bilinear")


class Pointwise(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv, self.bn = nn.Conv2d(inputs, outputs, 1, bias=False), norm(outputs)

    def forward(self, *parts: Tensor) -> Tensor:
        return F.silu(self.bn(self.conv(torch.cat(parts, dim=1) if parts[1:] else parts[0])))


class Separable(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.dwconv = nn.Conv2d(inputs, inputs, 3, stride, padding=1, groups=inputs, bias=False)
        self.pwconv, self.bn = nn.Conv2d(inputs, outputs, 1, bias=False), norm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.bn(self.pwconv(self.dwconv(x))))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.dsconv1, self.dsconv2 = Separable(width, width), Separable(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dsconv2(self.dsconv1(x))


class CrossStage(nn.Module):
    """Residual convolutions, beside a path that goes round them."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.cv1, self.cv2, self.cv3 = Pointwise(width, width), Pointwise(width, width), Pointwise(2 * width, width)
        self.m = nn.Sequential(*(_Residual(width) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(self.m(self.cv1(x)), self.cv2(x))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.cv1, self.m, self.cv2 = Pointwise(inputs, half), CrossStage(half, depth), Pointwise(half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.cv2(self.m(self.cv1(x)))


class _Hyperedges(nn.Module):
    """`(batch, tokens, width)` to each hyperedge's share of each token, `(batch, edges, tokens)`."""

    def __init__(self, width: int, edges: int) -> None:
        super().__init__()
        self.global_proto = nn.Parameter(torch.randn(edges, width))
        self.context_mapper = nn.Linear(2 * width, edges * width, bias=False)
        self.query_proj = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        batch, _, width = x.shape
        context = torch.cat((x.mean(dim=1), x.amax(dim=1)), dim=-1)
        edges = self.global_proto + self.context_mapper(context).view(batch, -1, width)
        # Published weights cut the edges into heads and average the heads' scores, which is one whole product.
        scores = edges @ self.query_proj(x).mT * ((width // _HEADS) ** -0.5 / _HEADS)
        return scores.softmax(dim=-1)


class HypergraphStage(nn.Module):
    """Tokens gather into hyperedges and are read back from them, beside a path that goes round that."""

    def __init__(self, width: int, edges: int) -> None:
        super().__init__()
        self.cv1, self.cv2 = Pointwise(width, width), Pointwise(width, width)
        mixing = nn.ModuleDict({name: nn.Linear(width, width, bias=False) for name in ("W_e", "W_v")})
        self.ahc = nn.ModuleDict({"adaptive_hyperedge_gen": _Hyperedges(width, edges), "hypergraph_conv": mixing})
        self.cv3 = Pointwise(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        hyperedges, mixing = self.ahc.values()
        of_edges, of_tokens = mixing.children()
        tokens = self.cv2(x).flatten(2).mT
        shares = hyperedges(tokens)
        tokens = tokens + F.silu(of_tokens(shares.mT @ F.silu(of_edges(shares @ tokens))))
        return self.cv3(tokens.mT.reshape(x.shape), self.cv1(x))
