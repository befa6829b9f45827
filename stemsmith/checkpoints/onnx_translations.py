"""Operations that torch's exporter lacks, or that onnxruntime gets wrong, in terms of others.

They stand in only while a network is traced, so its forward pass stays as it was tuned.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_SHORT_SUM = 2**14  # values


class Translations(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        is_complex = any(isinstance(it, complex) or (isinstance(it, Tensor) and it.is_complex()) for it in args)
        translation = _ALWAYS.get(func) or (_IF_COMPLEX.get(func) if is_complex else None)
        return (translation or func)(*args, **(kwargs or {}))


# Fourier transforms are in fp64. In fp32, onnxruntime's are good to only 66 dB at sizes that are no power of two.


def _stft(x: Tensor, n_fft: int, *, win_length: int | None, window: Tensor | None, **options: Any) -> Tensor:
    window = x.new_ones(win_length or n_fft) if window is None else window
    spare = n_fft - len(window)
    window = F.pad(window, (spare // 2, spare - spare // 2))
    return _single(torch.stft(x.double(), n_fft, window=window.double(), **options))


def _rfft(x: Tensor, *args: Any, **options: Any) -> Tensor:
    return _single(torch.fft.rfft(x.double(), *args, **options))


def _irfft(spectrum: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """A bin counts for its mirror image too. Only the newest runtimes have a one-sided inverse."""
    size = n or 2 * (spectrum.shape[dim] - 1)
    pairs = torch.view_as_real(spectrum).transpose(dim % spectrum.ndim, -2)[..., : size // 2 + 1, :]
    bins = torch.arange(pairs.shape[-2])
    pairs = F.pad(pairs * (1.0 + (2 * bins % size != 0))[:, None], (0, 0, 0, size - len(bins)))
    wave = torch.fft.ifft(torch.view_as_complex(pairs.double().contiguous()), norm=norm)
    return torch.view_as_real(wave)[..., 0].float().transpose(dim, -1)


def _single(spectrum: Tensor) -> Tensor:
    return torch.view_as_complex(torch.view_as_real(spectrum).float())


# Two sums that the exporter would scatter. onnxruntime scatters on several threads, which race for a shared place.


def _add_frames(frames: Tensor, shape: Sequence[int], dim: int, size: int, hop: int) -> Tensor:
    pieces = F.pad(frames, (0, -size % hop)).split(hop, dim=-1)
    first, *others = (F.pad(it, (0, 0, place, len(pieces) - 1 - place)) for place, it in enumerate(pieces))
    return sum(others, start=first).flatten(-2)[..., : shape[dim]]


def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    places = alpha * (index[:, None] == torch.arange(x.shape[dim])).float()
    return x + (source.transpose(dim, -1) @ places).transpose(dim, -1)


def _attention(*args: Any, **options: Any) -> Tensor:
    """The exporter's two passes would disagree about the result's strides, and so about what may be a view."""
    return F.scaled_dot_product_attention(*args, **options).clone(memory_format=torch.contiguous_format)


def _lstm(x: Tensor, start: tuple[Tensor, ...], weights: list[Tensor], *options: Any) -> Any:
    """The exporter would step through the whole sequence to learn the shapes, which takes it many minutes."""
    has_biases, layers, _dropout, _training, is_bidirectional, is_batch_first = options
    if not (has_biases and layers == 1 and is_bidirectional and is_batch_first):
        return torch.lstm(x, start, weights, *options)
    (batch, length, _), hidden = x.shape, start[0].shape[-1]
    # ONNX has the gates in another order.
    of_input, of_state, *biases = (
        torch.stack(weights[it::4]).unflatten(1, (4, -1))[:, [0, 3, 1, 2]].flatten(1, 2) for it in range(4)
    )
    y, *last = torch.onnx.ops.symbolic_multi_out(
        "LSTM",
        (x.transpose(0, 1), of_input, of_state, torch.cat(biases, dim=1), None, *start),
        {"direction": "bidirectional", "hidden_size": hidden},
        dtypes=[x.dtype] * 3,
        shapes=[(length, 2, batch, hidden), *(it.shape for it in start)],
    )
    return y.permute(2, 0, 1, 3).flatten(2), *last


# onnxruntime adds up in fp32, from first to last, so its mean of millions of values is good to only 75 dB.


def _mean(x: Tensor, dims: Sequence[int]) -> Tensor:
    """Long sums are in fp64, but a short last axis goes first, which leaves less to convert."""
    if x.shape[dims[-1]] <= _SHORT_SUM:
        x = x.mean(dims[-1], keepdim=True)
    return x.double().mean(tuple(dims), keepdim=True).float()


def _group_norm(
    x: Tensor, groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    grouped = x.unflatten(1, (groups, -1))
    if grouped.shape[2:].numel() <= _SHORT_SUM:
        if groups == x.shape[1] and x.shape[2:].numel() > 1:  # one operation in ONNX, where a group norm is dozens
            return F.instance_norm(x, weight=weight, bias=bias, eps=eps)
        return torch.group_norm(x, groups, weight, bias, eps)
    dims, by_channel = range(2, grouped.ndim), (groups, -1, *[1] * (x.ndim - 2))
    centred = grouped - _mean(grouped, dims)
    gain = (_mean(centred * centred, dims) + eps).rsqrt()
    scaled = centred * (gain if weight is None else gain * weight.view(by_channel))
    return (scaled if bias is None else scaled + bias.view(by_channel)).flatten(1, 2)


def _std_mean(x: Tensor, *args: Any, **options: Any) -> tuple[Tensor, ...]:
    return tuple(it.float() for it in torch.std_mean(x.double(), *args, **options))


# ONNX has no complex numbers. The exporter keeps them as pairs on a last axis, but only through some operations.


def _parts(x: Tensor | complex) -> tuple[Any, ...]:
    return torch.view_as_real(x).unbind(-1) if isinstance(x, Tensor) else (x.real, x.imag)


def _multiply(x: Any, y: Any) -> Tensor:
    for real, other in (x, y), (y, x):
        if not (real.is_complex() if isinstance(real, Tensor) else isinstance(real, complex)):
            return torch.complex(*(real * it for it in _parts(other)))
    return x * y


def _exp(x: Tensor) -> Tensor:
    real, imaginary = _parts(x)
    return torch.complex(real.exp() * imaginary.cos(), real.exp() * imaginary.sin())


def _index(x: Tensor, index: Any) -> Tensor:
    axes = index if isinstance(index, tuple) else (index,)
    return torch.view_as_complex(torch.view_as_real(x)[(*axes, slice(None))])


def _unbind(x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(map(torch.view_as_complex, torch.view_as_real(x).unbind(dim % x.ndim)))


def _pad(x: Tensor, pad: Sequence[int], **options: Any) -> Tensor:
    return torch.complex(*(F.pad(it, pad, **options) for it in _parts(x)))


_ALWAYS: dict[object, Callable[..., Any]] = {
    torch.stft: _stft,
    torch.fft.rfft: _rfft,
    torch.fft.irfft: _irfft,
    torch.ops.aten.unfold_backward: _add_frames,
    Tensor.index_add: _index_add,
    F.scaled_dot_product_attention: _attention,
    torch.group_norm: _group_norm,
    F.group_norm: _group_norm,
    torch.std_mean: _std_mean,
    torch.lstm: _lstm,
}
_IF_COMPLEX: dict[object, Callable[..., Any]] = {
    Tensor.mul: _multiply,
    torch.exp: _exp,
    Tensor.__getitem__: _index,
    Tensor.unbind: _unbind,
    F.pad: _pad,
}
