"""The bidirectional Mamba2 block, under mamba-ssm's parameter names."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stemsmith.models.blocks.scan import scan

EXPANSION, HEAD_SIZE, STATE_SIZE, CONV_SIZE, EPSILON = 4, 64, 128, 4, 1e-5


class Mamba2Mixer(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.inner = EXPANSION * dim
        self.heads = self.inner // HEAD_SIZE
        convolved = self.inner + 2 * STATE_SIZE
        # The paper's start: steps log-uniform in [0.001, 0.1], decay rates uniform in [1, 16].
        dt = torch.empty(self.heads).uniform_(math.log(1e-3), math.log(1e-1)).exp()
        self.dt_bias = nn.Parameter(dt.expm1().log())
        self.A_log = nn.Parameter(torch.empty(self.heads).uniform_(1, 16).log())
        self.D = nn.Parameter(torch.ones(self.heads))
        self.in_proj = nn.Linear(dim, self.inner + convolved + self.heads, bias=False)
        self.conv1d = nn.Conv1d(convolved, convolved, CONV_SIZE, groups=convolved)
        self.norm = nn.RMSNorm(self.inner, EPSILON)
        self.out_proj = nn.Linear(self.inner, dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate, x, dt = self.in_proj(x).split([self.inner, self.conv1d.in_channels, self.heads], dim=-1)
        x = F.silu(self.conv1d(F.pad(x.mT, (CONV_SIZE - 1, 0)))).mT.contiguous()  # causal
        x, write, read = x.split([self.inner, STATE_SIZE, STATE_SIZE], dim=-1)
        x = x.unflatten(-1, (self.heads, HEAD_SIZE))
        y = scan(x, F.softplus(dt + self.dt_bias), -self.A_log.exp(), write, read) + self.D[:, None] * x
        return self.out_proj(self.norm(y.flatten(2) * F.silu(gate)))


class GatedMLP(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        hidden = 128 * math.ceil(8 * dim // 3 / 128)
        self.fc1 = nn.Linear(dim, 2 * hidden, bias=False)
        self.fc2 = nn.Linear(hidden, dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x, gate = self.fc1(x).chunk(2, dim=-1)
        return self.fc2(x * F.silu(gate))


class _Direction(nn.Module):
    def __init__(self, dim: int, gated_mlp: bool) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(dim, EPSILON)
        self.mixer = Mamba2Mixer(dim)
        self.norm2 = nn.RMSNorm(dim, EPSILON) if gated_mlp else nn.Identity()
        self.mlp = GatedMLP(dim) if gated_mlp else None

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mixer(self.norm(x))
        return x if self.mlp is None else x + self.mlp(self.norm2(x))


class MambaBlock(nn.Module):
    """Reads `(batch, length, dim)` in both directions and merges the two."""

    def __init__(self, dim: int, gated_mlp: bool) -> None:
        super().__init__()
        self.forward_blocks = nn.Sequential(_Direction(dim, gated_mlp))
        self.backward_blocks = nn.Sequential(_Direction(dim, gated_mlp=False))
        self.linear = nn.ConvTranspose1d(2 * dim, dim, 1)

    def forward(self, x: Tensor) -> Tensor:
        both = torch.cat((self.forward_blocks(x), self.backward_blocks(x.flip(1)).flip(1)), dim=-1)
        return x + self.linear(both.mT).mT
