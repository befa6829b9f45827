"""From each band's bins to a token, and from a token back to that band's mask."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from stemsmith.models.layers import ScaledL2Norm


class BandSplit(nn.Module):
    """`(..., sum(widths))` to `(..., bands, dim)`."""

    def __init__(self, widths: Sequence[int], dim: int) -> None:
        super().__init__()
        self.widths = list(widths)
        self.to_features = nn.ModuleList(nn.Sequential(ScaledL2Norm(width), nn.Linear(width, dim)) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        bands = zip(self.to_features, x.split(self.widths, dim=-1), strict=True)
        return torch.stack([embed(band) for embed, band in bands], dim=-2)


class MaskEstimator(nn.Module):
    """`(..., bands, dim)` to `(..., sum(widths))`, for one stem."""

    def __init__(self, widths: Sequence[int], dim: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.to_freqs = nn.ModuleList(nn.Sequential(_tanh_mlp(dim, hidden, 2 * width), nn.GLU()) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        bands = zip(self.to_freqs, x.unbind(dim=-2), strict=True)
        return torch.cat([estimate(band) for estimate, band in bands], dim=-1)

    @torch.no_grad()
    def start_near(self, mask: float) -> None:
        """Set new weights so that every bin's mask is close to this real number."""
        for band in self.to_freqs:
            last = cast(nn.Linear, list(band.get_submodule("0").children())[-1])
            last.weight.mul_(0.1)
            last.bias.zero_()
            values, _gates = last.bias.chunk(2)
            values[::2] = 2 * mask  # the real parts; the GLU's gate at zero halves them


def _tanh_mlp(features: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in hidden:
        layers += [nn.Linear(features, width), nn.Tanh()]
        features = width
    return nn.Sequential(*layers, nn.Linear(features, outputs))
