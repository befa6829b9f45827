"""The mean modulus of an STFT, the heart of the default loss, without ever holding the spectrogram."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_BLOCK = {"cpu": 2**19}  # values at a time: what stays in a CPU's cache
_LARGE_BLOCK = 2**25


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
        frames = signals.unfold(-1, len(window), hop)
        sums, gradient = signals.new_zeros(len(signals)), torch.zeros_like(signals)
        at_once = max(1, _BLOCK.get(signals.device.type, _LARGE_BLOCK) // (n_fft * len(signals)))
        for first in range(0, frames.shape[1], at_once):
            spectrum = torch.fft.rfft(frames[:, first : first + at_once] * window, n_fft)
            modulus = spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag).sqrt_()
            sums += modulus.sum(dim=(1, 2))
            if ctx.needs_input_grad[0]:
                # The modulus's gradient is the phase. The inverse counts twice each bin that has a mirror image.
                scale = modulus.clamp_(min=1e-20).reciprocal_()
                scale[..., 1 : (n_fft + 1) // 2] /= 2
                pieces = torch.fft.irfft(spectrum.mul_(scale), n_fft, norm="forward")[..., : len(window)] * window
                size = (pieces.shape[1] - 1) * hop + len(window)
                added = torch.ops.aten.unfold_backward(pieces, (len(signals), size), 1, len(window), hop)
                gradient[:, first * hop : first * hop + size] += added
        ctx.save_for_backward(gradient)
        return sums

    @staticmethod
    def backward(ctx: Any, of_sums: Tensor) -> tuple[Tensor, None, None, None]:
        return of_sums[:, None] * ctx.saved_tensors[0], None, None, None
