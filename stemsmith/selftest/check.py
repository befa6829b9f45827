"""What a check is."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Figures = dict[str, float]


class Check(NamedTuple):
    group: str
    """Its word for --skip."""
    name: str
    run: Callable[[], tuple[str, Figures]]
    """Returns what it found, in words and in numbers. Any exception is a failure."""
    remedy: str


class Failed(Exception):
    pass


class NotRun(Exception):
    pass


def require_agreement(least: float, **pairs: tuple[Tensor, Tensor]) -> tuple[str, Figures]:
    """Of each pair of what is expected and what was found, in dB."""
    figures = {}
    for name, pair in pairs.items():
        expected, found = (it.detach().cpu().double() for it in pair)
        if not found.isfinite().all():
            raise Failed(f"{name} holds NaN or infinity")
        ratio = expected.square().sum() / (expected - found).square().sum().clamp(min=1e-300)
        figures[f"{name}_db"] = decibels = min(200, round(float(10 * torch.log10(ratio + 1e-30)), 1))
        if decibels < least:
            raise Failed(f"{name} agrees to {decibels:.0f} dB, and needs {least:g}")
    return ", ".join(f"{name} {it:.0f} dB" for name, it in zip(pairs, figures.values(), strict=True)), figures
