"""Each frame's magnitudes become a token, and each token a complex mask for every stem.

Axes: b batch, s stems, c channels, f bins, t frames.
"""

import torch
from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.models.blocks.layers import Stack
from stemsmith.models.blocks.stft import STFT, require_channels
from stemsmith.models.conformer.block import RelativeConformerBlock


class Conformer(nn.Module):
    """`(batch, channels, samples)` to `(batch, stems, channels, samples)`."""

    def __init__(self, model: ConfigDict) -> None:
        super().__init__()
        self.channels, features = model.in_channels, model.in_channels * (model.n_fft // 2 + 1)
        self.stft = STFT(model.n_fft, model.hop_length, model.win_length or model.n_fft, normalized=False)
        self.core = nn.ModuleDict(
            {
                "input_proj_stft": nn.Linear(features, model.embed_dim),
                "model": Stack([RelativeConformerBlock(model) for _ in range(model.depth)]),
                "output_proj": nn.Linear(model.embed_dim, 2 * model.sources * features),
            }
        )

    def forward(self, mixture: Tensor) -> Tensor:
        require_channels(mixture, self.channels)
        embed, blocks, to_masks = self.core.values()
        spectrum = self.stft(mixture).permute(0, 3, 1, 2)  # b t c f
        x = blocks(embed(spectrum.abs().flatten(2)).float())  # residuals add up in fp32 under AMP too
        parts = to_masks(x.tanh()).float().unflatten(-1, (2, -1, *spectrum.shape[2:]))
        masked = torch.complex(*parts.unbind(2)) * spectrum[:, :, None]  # b t s c f
        return self.stft.inverse(masked.movedim(1, -1), mixture.shape[-1])

    @torch.no_grad()
    def start_near(self, mask: float) -> None:
        """Set new weights so that every bin's mask is close to this real number."""
        self.get_parameter("core.output_proj.weight").mul_(0.1)
        self.get_parameter("core.output_proj.bias").zero_().chunk(2)[0].fill_(mask)
