"""From each band's bins to a token, and from a token back to that band's mask."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import cast

import torch
from torch import Tensor, nn

from stemsmith.models.band_split.batched import run_batched
from stemsmith.models.blocks.norm import ScaledL2Norm, for_matmul


class BandSplit(nn.Module):
    """`(..., sum(widths))` to `(..., bands, dim)`."""

    def __init__(self, widths: Sequence[int], dim: int) -> None:
        super().__init__()
        self.widths = list(widths)
        self.to_features = nn.ModuleList(nn.Sequential(ScaledL2Norm(width), nn.Linear(width, dim)) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        runs = list(_runs(self.to_features, self.widths))
        parts = x.flatten(0, -2).split([len(embeds) * width for embeds, width in runs], dim=-1)
        tokens = [
            batch.transpose(0, 1)
            for (embeds, width), part in zip(runs, parts, strict=True)
            for batch in run_batched(embeds, part.unflatten(-1, (-1, width)).transpose(0, 1))
        ]
        return torch.cat(tokens, dim=1).unflatten(0, x.shape[:-1])


class MaskEstimator(nn.Module):
    """`(..., bands, dim)` to `(..., sum(widths))`, for one stem."""

    def __init__(self, widths: Sequence[int], dim: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        self.to_freqs = nn.ModuleList(nn.Sequential(_tanh_mlp(dim, hidden, 2 * width), nn.GLU()) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        masks = run_batched(list(self.to_freqs), for_matmul(x).flatten(0, -3).transpose(0, 1))
        return torch.cat([it.transpose(0, 1).flatten(1) for it in masks], dim=-1).unflatten(0, x.shape[:-2])

    @torch.no_grad()
    def start_near(self, mask: float) -> None:
        """Set new weights so that every bin's mask is close to this real number."""
        for band in self.to_freqs:
            last = cast(nn.Linear, list(band.get_submodule("0").children())[-1])
            last.weight.mul_(0.1)
            last.bias.zero_()
            values, _gates = last.bias.chunk(2)
            values[::2] = 2 * mask  # the real parts; the GLU's gate at zero halves them


def _runs(modules: nn.ModuleList, widths: Sequence[int]) -> Iterator[tuple[list[nn.Module], int]]:
    """Neighbouring bands of one width, which can be computed together."""
    for width, run in groupby(zip(modules, widths, strict=True), key=lambda band: band[1]):
        yield [module for module, _ in run], width


def _tanh_mlp(features: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in hidden:
        layers += [nn.Linear(features, width), nn.Tanh()]
        features = width
    return nn.Sequential(*layers, nn.Linear(features, outputs))
