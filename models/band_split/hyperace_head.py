"""HyperACE: a mask head that adds, to the plain one's mask, a U-Net's over the grid of frames and bands."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stemsmith.models.band_split.band_layers import MaskEstimator
from stemsmith.models.band_split.hyperace_blocks import (
    Bottleneck,
    CrossStage,
    HypergraphStage,
    Pointwise,
    Separable,
    norm,
    resized,
)
from stemsmith.models.blocks.tfc_tdf import TfcTdf

_LEVELS = range(2, 6)  # as the parameters' names count them
_WIDTHS = 4, 6, 8, 12  # times the stem's
_DEPTHS = 2, 4, 4, 2
_FAINT = 0.01


class Version(NamedTuple):
    band_strides: tuple[int, ...]
    edges: int
    hypergraph_stages: int
    local_stages: int
    narrowing: tuple[int, ...]
    """What the width is divided by after each doubling of the bands."""
    refines: bool
    """Each doubling ends in TFC-TDF blocks, and the last convolution is 3x3."""


VERSIONS = {
    "hyperace_v1": Version((1, 1, 1, 1), 16, 3, 2, (1, 2, 2, 4), refines=False),
    "hyperace_v2": Version((1, 1, 2, 2), 32, 2, 1, (2, 4, 8, 16), refines=True),
}


class HyperACEMaskEstimator(MaskEstimator):
    def __init__(
        self, widths: Sequence[int], dim: int, hidden: Sequence[int], channels: int, width: int, version: Version
    ) -> None:
        super().__init__(widths, dim, hidden)
        self.bins, levels = sum(widths) // (2 * channels), [width * it for it in _WIDTHS]
        self.segm = nn.ModuleDict(
            {
                "backbone": _Backbone(dim, width, levels, version),
                "hyperace": _Summary(levels, version),
                "decoder": _Decoder(levels),
                "upsample_head": _Upsampler(levels[0], 2 * channels, len(widths), version),
            }
        )

    def forward(self, x: Tensor) -> Tensor:
        backbone, summarise, decoder, upsampler = self.segm.values()
        levels = backbone(x.permute(0, 3, 1, 2))
        grid = upsampler(resized(decoder(levels, summarise(levels)), x.shape[1:3]), self.bins)
        return super().forward(x) + grid.permute(0, 2, 3, 1).flatten(2)


class _Backbone(nn.Module):
    def __init__(self, dim: int, width: int, levels: Sequence[int], version: Version) -> None:
        super().__init__()
        self.stem = Separable(dim, width, (2, 1))
        steps = zip(_LEVELS, pairwise([width, *levels]), version.band_strides, _DEPTHS, strict=True)
        for level, (above, below), stride, depth in steps:
            self.add_module(
                f"p{level}", nn.Sequential(Separable(above, below, (2, stride)), Bottleneck(below, below, depth))
            )

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.children()][1:]


class _Summary(nn.Module):
    """All levels as one, at the third's size: half of it through hypergraphs, and a quarter through convolutions."""

    def __init__(self, levels: Sequence[int], version: Version) -> None:
        super().__init__()
        width, half, quarter = levels[2], levels[2] // 2, levels[2] // 4
        self.sizes = [half, quarter, quarter]
        self.fuse_conv = Pointwise(sum(levels), width)
        self.high_order_branch = nn.ModuleList(
            HypergraphStage(half, version.edges) for _ in range(version.hypergraph_stages)
        )
        self.high_order_fuse = Pointwise(half * version.hypergraph_stages, half)
        self.low_order_branch = nn.Sequential(*(CrossStage(quarter, 1) for _ in range(version.local_stages)))
        self.final_fuse = Pointwise(width, width)

    def forward(self, levels: list[Tensor]) -> Tensor:
        far, near, rest = self.fuse_conv(*(resized(it, levels[2].shape[2:]) for it in levels)).split(self.sizes, dim=1)
        far = self.high_order_fuse(*(stage(far) for stage in self.high_order_branch))
        return self.final_fuse(far, self.low_order_branch(near), rest)


class _Gate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((1, width, 1, 1), _FAINT))

    def forward(self, x: Tensor) -> Tensor:
        return self.gamma * x


class _Decoder(nn.Module):
    """From the lowest level up. Each gets its skip connection, and a gated copy of the summary."""

    def __init__(self, levels: Sequence[int]) -> None:
        super().__init__()
        for level, width, above in reversed(list(zip(_LEVELS, levels, [levels[0], *levels], strict=False))):
            self.add_module(f"h_to_d{level}", Pointwise(levels[2], width))
            self.add_module(f"fusion_d{level}", _Gate(width))
            self.add_module(f"skip_p{level}", Pointwise(width, width))
            self.add_module(f"up_d{level}" if level > 2 else "final_d2", Bottleneck(width, above))

    def forward(self, levels: list[Tensor], summary: Tensor) -> Tensor:
        x, part = None, self.get_submodule
        for level, skip in zip(reversed(_LEVELS), reversed(levels), strict=True):
            size, lateral = skip.shape[2:], part(f"skip_p{level}")(skip)
            x = lateral if x is None else part(f"up_d{level + 1}")(resized(x, size)) + lateral
            x = x + part(f"fusion_d{level}")(part(f"h_to_d{level}")(resized(summary, size)))
        return part("final_d2")(x)


class _Doubling(nn.Module):
    """Pairs of channels become pairs of neighbouring bands."""

    def __init__(self, inputs: int, outputs: int, bands: int, refines: bool) -> None:
        super().__init__()
        self.conv = Separable(inputs, 2 * outputs)
        self.out_conv: nn.Module = nn.Identity()
        if refines:
            self.out_conv = TfcTdf(outputs, outputs, 2 * bands, depth=2, bottleneck=4, norm=norm, act=nn.SiLU())

    def forward(self, x: Tensor) -> Tensor:
        return self.out_conv(self.conv(x).unflatten(1, (-1, 2)).movedim(2, -1).flatten(3))


class _Upsampler(nn.Module):
    def __init__(self, width: int, outputs: int, bands: int, version: Version) -> None:
        super().__init__()
        widths = [width // it for it in (1, *version.narrowing)]
        for step, (before, after) in enumerate(pairwise(widths)):
            self.add_module(f"block{step + 1}", _Doubling(before, after, bands * 2**step, version.refines))
        self.final_conv = nn.Conv2d(widths[-1], outputs, 3 if version.refines else 1, padding="same", bias=False)
        # From random weights the U-Net is chaotic. Starting faint, it leaves a trained plain mask as good as it was.
        self.final_conv.weight.detach().mul_(_FAINT)

    def forward(self, x: Tensor, bins: int) -> Tensor:
        *doublings, last = self.children()
        for doubling in doublings:
            x = doubling(x)
        return last(resized(x, (x.shape[2], bins)))
