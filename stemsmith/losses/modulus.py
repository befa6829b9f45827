"""The mean modulus of an STFT, the heart of the default loss, without ever holding the spectrogram."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from stemsmith.models.blocks.stft import add_frames

_BLOCK = {"cpu": 2**19, "gpu": 2**25}  # values at a time. The first stays in a CPU's cache.


def mean_modulus(audio: Tensor, n_fft: int, hop: int, window: Tensor) -> Tensor:
    """`torch.stft(audio, ...).abs().mean()` for each signal of `(..., samples)`, centred with reflection."""
    padded = F.pad(audio.flatten(0, -2), (n_fft // 2, n_fft // 2), mode="reflect")
    frames = 1 + (padded.shape[-1] - n_fft) // hop
    # Where a short window lies in its frame changes only the phase, so the zeros before it are left out.
    first = (n_fft - len(window)) // 2
    covered = padded[:, first : first + (frames - 1) * hop + len(window)]
    return (_SumOfModuli.apply(covered, n_fft, hop, window) / (frames * (n_fft // 2 + 1))).view(audio.shape[:-1])


class _SumOfModuli(torch.autograd.Function):
    """Finds the gradient in the forward pass, while each block is at hand. It is only as large as the signal."""

    @staticmethod
    def forward(ctx: Any, signals: Tensor, n_fft: int, hop: int, window: Tensor) -> Tensor:
        audible = F.hardshrink(signals, 1e-20)  # the phase of a denormal number can come out as NaN
        frames, gradient = audible.unfold(-1, len(window), hop), torch.zeros_like(signals)
        frames_at_once = max(1, _BLOCK["cpu" if signals.is_cpu else "gpu"] // n_fft)
        signals_at_once = max(1, frames_at_once // frames.shape[1])
        for rows, into in zip(frames.split(signals_at_once), gradient.split(signals_at_once), strict=True):
            for first in range(0, rows.shape[1], frames_at_once):
                pieces = _gradient(rows[:, first : first + frames_at_once], n_fft, window)
                _add_frames_in_place(into[:, first * hop :], pieces, hop)
        ctx.save_for_backward(gradient)
        return (signals * gradient).sum(dim=1)  # Euler's theorem: the sum grows in proportion to the signal

    @staticmethod
    def backward(ctx: Any, of_sums: Tensor) -> tuple[Tensor, None, None, None]:
        return of_sums[:, None] * ctx.saved_tensors[0], None, None, None


def _gradient(frames: Tensor, n_fft: int, window: Tensor) -> Tensor:
    """Of the sum of each frame's moduli. That of a modulus is its phase."""
    phases = torch.fft.rfft(frames * window, n_fft).sgn_()
    # The inverse counts each bin twice, apart from those that have no mirror image.
    phases[..., 0] *= 2
    phases[..., (n_fft + 1) // 2 :] *= 2
    return torch.fft.irfft(phases, n_fft, norm="forward")[..., : len(window)].mul_(window / 2)


def _add_frames_in_place(signals: Tensor, frames: Tensor, hop: int) -> None:
    """A hop's width of every frame at a time, which on a CPU is twice as fast as torch's one kernel."""
    if not signals.is_cpu:
        added = add_frames(frames, hop)
        signals[:, : added.shape[-1]].add_(added)
        return
    for first in range(0, frames.shape[-1], hop):
        columns = frames[..., first : first + hop]
        signals[:, first:].unfold(-1, columns.shape[-1], hop)[:, : frames.shape[1]].add_(columns)
