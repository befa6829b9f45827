"""The positions that are added to each branch's tokens, as `(..., tokens, dim)`."""

import math

import torch
from ml_collections import ConfigDict
from torch import Tensor, nn


class ScaledEmbedding(nn.Module):
    """Positions 0 and up. Its weights are stored small and read large, so that they learn faster."""

    def __init__(self, start: Tensor, scale: float) -> None:
        super().__init__()
        self.embedding, self.scale = nn.Embedding.from_pretrained(start / scale, freeze=False), scale

    def forward(self, count: int) -> Tensor:
        return self.scale * self.embedding(torch.arange(count, device=self.embedding.weight.device))


def of_grid(frames: int, rows: int, dim: int, period: float, device: torch.device) -> Tensor:
    """Half of the features tell the frame, and half the row."""
    rates = torch.exp(torch.arange(0.0, dim // 2, 2, device=device) * -(math.log(period) / (dim // 2)))

    def waves(count: int) -> Tensor:
        phases = torch.arange(float(count), device=device)[:, None] * rates
        return torch.stack((phases.sin(), phases.cos()), dim=-1).flatten(1)

    return torch.cat(torch.broadcast_tensors(waves(frames)[:, None], waves(rows)), dim=-1).flatten(0, 1)


def of_sequence(tokens: Tensor, model: ConfigDict, training: bool) -> Tensor:
    (batch, length, dim), device = tokens.shape, tokens.device
    places = torch.arange(float(length), device=device)
    if model.t_emb == "cape":
        places = places - places.mean() if model.t_cape_mean_normalize else places
        if training and model.t_cape_augment:
            shift, jitter, stretch = model.t_cape_glob_loc_scale
            draws = 2 * torch.rand(batch, length + 2, device=device) - 1
            places = (places + shift * draws[:, :1] + jitter * draws[:, 2:]) * stretch ** draws[:, 1:2]
    elif training and model.t_sin_random_shift:
        places = places + torch.randint(model.t_sin_random_shift + 1, (), device=device)
    phases = places[..., None] / model.t_max_period ** (torch.arange(dim // 2, device=device) / (dim // 2 - 1))
    return torch.cat((phases.cos(), phases.sin()), dim=-1)
