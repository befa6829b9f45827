"""TFC-TDF: convolutions over time and frequency, around linear layers that span all of a frame's bins."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

MakeNorm = Callable[[int], nn.Module]


class InstanceNorm(nn.GroupNorm):
    """The sum of `nn.InstanceNorm2d(affine=True)`, by a faster kernel that also takes a single value."""

    def __init__(self, channels: int, eps: float = 1e-5) -> None:
        super().__init__(channels, channels, eps)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu or x.shape[2:].numel() == 1:
            return torch.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)
        # On a GPU, autocast would widen a group norm's input and output to fp32.
        return nn.functional.instance_norm(x, weight=self.weight, bias=self.bias, eps=self.eps)


class TfcTdfBlock(nn.Module):
    """Over `(batch, channels, frames, bins)`."""

    def __init__(self, inputs: int, outputs: int, bins: int, bottleneck: int, norm: MakeNorm, act: nn.Module) -> None:
        super().__init__()
        narrow = bins // bottleneck
        self.tfc1 = nn.Sequential(norm(inputs), act, nn.Conv2d(inputs, outputs, 3, padding=1, bias=False))
        self.tdf = nn.Sequential(
            *(norm(outputs), act, nn.Linear(bins, narrow, bias=False)),
            *(norm(outputs), act, nn.Linear(narrow, bins, bias=False)),
        )
        self.tfc2 = nn.Sequential(norm(outputs), act, nn.Conv2d(outputs, outputs, 3, padding=1, bias=False))
        self.shortcut = nn.Conv2d(inputs, outputs, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y = self.tfc1(x)
        return self.tfc2(y + self.tdf(y)) + self.shortcut(x)


class TfcTdf(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, bins: int, *, depth: int, bottleneck: int, norm: MakeNorm, act: nn.Module
    ) -> None:
        super().__init__()
        widths = [inputs, *[outputs] * (depth - 1)]
        self.blocks = nn.Sequential(*(TfcTdfBlock(width, outputs, bins, bottleneck, norm, act) for width in widths))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(x)
