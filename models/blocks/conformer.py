"""The conformer block: attention for what is far, convolution for what is near."""

from collections.abc import Callable

from torch import Tensor, nn

from stemsmith.models.blocks.layers import FeedForward
from stemsmith.models.blocks.norm import ScaledL2Norm


class _SwapLengthAndFeatures(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2)


class HalfFeedForward(nn.Module):
    def __init__(self, dim: int, expansion: int, dropout: float) -> None:
        super().__init__()
        self.ff = FeedForward(dim, expansion, dropout)

    def forward(self, x: Tensor) -> Tensor:
        return 0.5 * self.ff(x)


def _depthwise(channels: int, kernel_size: int) -> nn.Module:
    return nn.Conv1d(channels, channels, kernel_size, padding=kernel_size // 2, groups=channels)


class Convolution(nn.Module):
    def __init__(
        self,
        dim: int,
        expansion: int,
        kernel_size: int,
        dropout: float,
        norm: Callable[[int], nn.Module] = ScaledL2Norm,
        depthwise: Callable[[int, int], nn.Module] = _depthwise,
    ) -> None:
        super().__init__()
        inner = dim * expansion
        self.net = nn.Sequential(
            norm(dim),
            _SwapLengthAndFeatures(),
            nn.Conv1d(dim, 2 * inner, 1),
            nn.GLU(dim=1),
            depthwise(inner, kernel_size),
            nn.BatchNorm1d(inner),
            nn.SiLU(),
            nn.Conv1d(inner, dim, 1),
            _SwapLengthAndFeatures(),
            nn.Dropout(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)


class ConformerBlock(nn.Module):
    def __init__(
        self, dim: int, attention: nn.Module, convolution: Convolution, ff_expansion: int, ff_dropout: float
    ) -> None:
        super().__init__()
        self.ff1 = HalfFeedForward(dim, ff_expansion, ff_dropout)
        self.attn = attention
        self.conv = convolution
        self.ff2 = HalfFeedForward(dim, ff_expansion, ff_dropout)
        self.out_norm = ScaledL2Norm(dim)

    def forward(self, x: Tensor) -> Tensor:
        for branch in (self.ff1, self.attn, self.conv, self.ff2):
            x = x + branch(x)
        return self.out_norm(x)
