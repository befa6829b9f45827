"""One level of a branch, down and up.

The waveform's branch has `(batch, channels, samples)`, and shortens time. The spectrogram's has
`(batch, channels, rows, frames)`, and shortens frequency.
"""

import torch
import torch.nn.functional as F
from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.models.demucs.levels import Level


class LayerScale(nn.Module):
    """A learnt gain for each channel, which starts near zero."""

    def __init__(self, channels: int, start: float, axes_after: int = 0) -> None:
        super().__init__()
        self.scale, self.shape = nn.Parameter(torch.full((channels,), start)), (-1, *[1] * axes_after)

    def forward(self, x: Tensor) -> Tensor:
        return self.scale.view(self.shape) * x


class DilatedResiduals(nn.Module):
    """Narrow convolutions along time, on each row alone. A negative depth leaves them undilated."""

    def __init__(self, channels: int, model: ConfigDict) -> None:
        super().__init__()
        hidden = int(channels / model.dconv_comp)
        dilations = [2**layer if model.dconv_depth > 0 else 1 for layer in range(abs(model.dconv_depth))]
        self.layers = nn.ModuleList(
            nn.Sequential(
                *(nn.Conv1d(channels, hidden, 3, dilation=it, padding=it), nn.GroupNorm(1, hidden), nn.GELU()),
                *(nn.Conv1d(hidden, 2 * channels, 1), nn.GroupNorm(1, 2 * channels), nn.GLU(dim=1)),
                LayerScale(channels, model.dconv_init, axes_after=1),
            )
            for it in dilations
        )

    def forward(self, x: Tensor) -> Tensor:
        rows = x if x.ndim == 3 else x.transpose(1, 2).flatten(0, 1)
        for layer in self.layers:
            rows = rows + layer(rows)
        return rows if x.ndim == 3 else rows.unflatten(0, (x.shape[0], -1)).transpose(1, 2)


class EncoderLayer(nn.Module):
    def __init__(self, inputs: int, level: Level, model: ConfigDict) -> None:
        super().__init__()
        self.level, width = level, level.width
        self.conv = _convolution(level)(inputs, width, *level.geometry)
        if not level.is_bare:
            self.norm1 = _norm(width, level, model)
            self.rewrite, self.norm2 = _rewrite(level, model.context_enc, model)
            self.dconv = DilatedResiduals(width, model) if model.dconv_mode & 1 else nn.Identity()

    def forward(self, x: Tensor, joining: Tensor | None = None) -> Tensor:
        if not self.level.is_spectral and (short := -x.shape[-1] % self.level.stride):
            x = F.pad(x, (0, short))
        x = self.conv(x)
        if self.level.is_bare:
            return x
        x = self.dconv(F.gelu(self.norm1(x if joining is None else x + joining[:, :, None])))
        return x if self.rewrite is None else F.glu(self.norm2(self.rewrite(x)), dim=1)


class DecoderLayer(nn.Module):
    def __init__(self, outputs: int, level: Level, model: ConfigDict) -> None:
        super().__init__()
        self.level, width = level, level.width
        transposed = nn.ConvTranspose2d if level.is_spectral else nn.ConvTranspose1d
        self.conv_tr = transposed(width, outputs, *level.geometry[:2])
        self.norm2 = _norm(outputs, level, model)
        if not level.is_bare:
            self.rewrite, self.norm1 = _rewrite(level, model.context, model)
            self.dconv = DilatedResiduals(width, model) if model.dconv_mode & 2 else nn.Identity()

    def forward(self, x: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """The level above, `size` long, and what it was widened from."""
        if not self.level.is_bare:
            x = self.dconv(x if self.rewrite is None else F.glu(self.norm1(self.rewrite(x)), dim=1))
        above = self.norm2(self.conv_tr(x)).narrow(2, self.level.padding, size)
        return F.gelu(above) if self.level.index else above, x


def _convolution(level: Level) -> type[nn.Conv1d] | type[nn.Conv2d]:
    return nn.Conv2d if level.is_spectral else nn.Conv1d


def _norm(channels: int, level: Level, model: ConfigDict) -> nn.Module:
    return nn.GroupNorm(model.norm_groups, channels) if level.index >= model.norm_starts else nn.Identity()


def _rewrite(level: Level, context: int, model: ConfigDict) -> tuple[nn.Module | None, nn.Module]:
    if not model.rewrite:
        return None, nn.Identity()
    doubled = 2 * level.width
    return _convolution(level)(level.width, doubled, 1 + 2 * context, padding=context), _norm(doubled, level, model)
