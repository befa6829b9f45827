"""Position embeddings that act on queries and keys, each as `(batch, length, heads, dim_head)`."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_THETA = 10_000


def _angles(length: int, frequencies: Tensor) -> Tensor:
    return torch.arange(length, device=frequencies.device, dtype=torch.float32)[:, None, None] * frequencies


class Rotary(nn.Module):
    """Turns each neighbouring pair of features by an angle that grows with position. Any after `dim_head` stay."""

    community_name = "rotary_embed"

    def __init__(self, dim_head: int) -> None:
        super().__init__()
        # A frozen parameter, not a buffer: MSST's optimizer state counts it.
        self.freqs = nn.Parameter(_THETA ** -(torch.arange(0, dim_head, 2) / dim_head), requires_grad=False)

    def forward(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        turned, angles = 2 * len(self.freqs), _angles(q.shape[1], self.freqs.detach())
        cos, sin = angles.cos(), angles.sin()

        def turn(x: Tensor) -> Tensor:
            if x.shape[-1] > turned:
                return torch.cat((turn(x[..., :turned].contiguous()), x[..., turned:]), dim=-1)
            return turn_pairs(x, cos, sin)

        return turn(q), turn(k)


def turn_pairs(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Each neighbouring pair of features by its own angle."""
    pairs = x.unflatten(-1, (-1, 2))
    if x.dtype != torch.float32 or torch.compiler.is_compiling():
        return _Turn.apply(pairs, cos[..., None], torch.stack((-sin, sin), dim=-1)).flatten(-2)
    return torch.view_as_real(torch.view_as_complex(pairs) * torch.complex(cos, sin)).flatten(-2)


class _Turn(torch.autograd.Function):
    """For 16 bits and for the compiler, which have no complex numbers.

    In place, a product with an fp32 table is worked out in fp32 and makes no fp32 copy. Autograd's gradient would.
    """

    @staticmethod
    def forward(pairs: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return pairs.flip(-1).mul_(sin).addcmul_(pairs, cos)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = ctx.saved_tensors
        return _Turn.forward(grad, cos, -sin), None, None


class Polar(nn.Module):
    """PoPE: each feature becomes a magnitude and position gives its phase, which doubles the head."""

    community_name = "pope_embed"
    inv_freqs: Tensor

    def __init__(self, heads: int, dim_head: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(heads, dim_head))
        self.register_buffer("inv_freqs", _THETA ** -(torch.arange(dim_head) / dim_head))

    def forward(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        phase = _angles(q.shape[1], self.inv_freqs)
        return _polar(q, phase), _polar(k, phase + self.bias.clamp(-2 * math.pi, 0.0))  # ONNX needs two floats


def _polar(x: Tensor, phase: Tensor) -> Tensor:
    magnitude = F.softplus(x.float())
    return torch.cat((magnitude * phase.cos(), magnitude * phase.sin()), dim=-1).to(x.dtype)
