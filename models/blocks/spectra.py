"""A complex spectrogram as the real channels that a convolution takes, and back."""

import torch
from torch import Tensor


def as_channels(spectrum: Tensor) -> Tensor:
    """`(batch, channels, bins, frames)`, with each channel's real and imaginary part side by side."""
    return torch.view_as_real(spectrum).movedim(-1, 2).flatten(1, 2)


def as_stems(x: Tensor, channels: int) -> Tensor:
    """The inverse for several stems in a row: complex `(batch, stems, channels, bins, frames)`, in fp32."""
    return torch.complex(*x.float().unflatten(1, (-1, channels, 2)).unbind(3))


def fold_subbands(x: Tensor, count: int) -> Tensor:
    """Cuts each channel's bins into `count` channels."""
    return x.unflatten(2, (count, -1)).flatten(1, 2)


def unfold_subbands(x: Tensor, count: int) -> Tensor:
    return x.unflatten(1, (-1, count)).flatten(2, 3)
