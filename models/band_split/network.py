"""The one network behind all five model types.

Axes: b batch, s stems, c channels, f bins, t frames, k bands, d features of a token.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from stemsmith.models.band_split.band_layers import BandSplit, MaskEstimator
from stemsmith.models.blocks.layers import ScaledL2Norm
from stemsmith.models.blocks.recompute import batch_norms, run_recomputed
from stemsmith.models.blocks.stft import STFT

TILE = 640_000  # values


class BandSplitNetwork(nn.Module):
    """`(batch, channels, samples)` to `(batch, stems, channels, samples)`.

    Each of `layers` is a stack along time and a stack along bands, optionally after stacks over all tokens.
    """

    bins: Tensor
    bin_weights: Tensor

    def __init__(
        self,
        *,
        stft: STFT,
        bands: Sequence[range],
        layers: Sequence[Sequence[nn.Module]],
        dim: int,
        channels: int,
        stems: int,
        mask_hidden: Sequence[int],
        final_norm: bool,
        skip_connection: bool,
        zero_dc: bool,
        recompute: bool,
    ) -> None:
        super().__init__()
        self.channels, self.skip_connection, self.recompute = channels, skip_connection, recompute
        widths = [len(band) * channels * 2 for band in bands]
        self.stft = stft
        self.layers = nn.ModuleList(nn.ModuleList(stacks) for stacks in layers)
        self.final_norm = ScaledL2Norm(dim) if final_norm else nn.Identity()
        self.band_split = BandSplit(widths, dim)
        self.mask_estimators = nn.ModuleList(MaskEstimator(widths, dim, mask_hidden) for _ in range(stems))

        bins = np.concatenate(bands)
        bin_weights = 1 / np.bincount(bins)  # where bands overlap, their masks are averaged
        if zero_dc:
            bin_weights[0] = 0
        self.register_buffer("bins", torch.tensor(bins, dtype=torch.long), persistent=False)
        self.register_buffer("bin_weights", torch.tensor(bin_weights, dtype=torch.float32), persistent=False)

    def forward(self, mixture: Tensor) -> Tensor:
        if mixture.ndim != 3 or mixture.shape[1] != self.channels:
            raise ValueError(f"Expected (batch, {self.channels}, samples), got {tuple(mixture.shape)}.")
        spectrum = self.stft(mixture)  # b c f t
        features = torch.view_as_real(spectrum.permute(0, 3, 2, 1)).index_select(2, self.bins).flatten(2)
        x = self._run(self.band_split, features).float()  # b t k d; residuals add up in fp32 under AMP too

        earlier: list[Tensor] = []
        for layer in self.layers:
            *over_all_tokens, along_time, along_bands = layer.children()
            for stack in over_all_tokens:
                x = self._run(stack, x.flatten(1, 2)).view_as(x)
            x = sum(earlier, start=x)
            x = self._along_third_axis(along_time, x.transpose(1, 2)).transpose(1, 2)
            x = self._along_third_axis(along_bands, x)
            if self.skip_connection:
                earlier.append(x)

        x = self.final_norm(x)
        masks = torch.stack([self._run(estimator, x) for estimator in self.mask_estimators], dim=1)
        masked = self._merge_bands(masks.float()) * (spectrum * self.bin_weights[:, None])[:, None]
        return self.stft.inverse(masked, mixture.shape[-1])

    def _along_third_axis(self, stack: nn.Module, x: Tensor) -> Tensor:
        sequences = x.flatten(0, 1)
        # A CPU is faster on tiles that stay in its cache through the whole stack. BatchNorm learns from all at once.
        if x.is_cpu and x.numel() > TILE and not any(norm.training for norm in batch_norms(stack)):
            tiles = sequences.chunk(min(len(sequences), math.ceil(x.numel() / TILE)))
            return torch.cat([self._run(stack, tile) for tile in tiles]).unflatten(0, x.shape[:2])
        return self._run(stack, sequences).unflatten(0, x.shape[:2])

    def _merge_bands(self, masks: Tensor) -> Tensor:
        """Real (b s t features of all bands) to complex (b s c f t), summed where bands overlap."""
        if len(self.bins) > len(self.bin_weights):
            by_bin = masks.unflatten(-1, (len(self.bins), -1))
            merged = masks.new_zeros(*masks.shape[:3], len(self.bin_weights), by_bin.shape[-1])
            masks = merged.index_add(3, self.bins, by_bin).flatten(3)
        channels = torch.view_as_complex(masks.unflatten(-1, (-1, 2))).unflatten(-1, (-1, self.channels)).unbind(-1)
        return torch.stack(channels, dim=2).mT  # each frame's bins side by side in memory, as the FFT wants them

    def _run(self, module: nn.Module, x: Tensor) -> Tensor:
        return run_recomputed(module, x) if self.recompute and torch.is_grad_enabled() else module(x)
