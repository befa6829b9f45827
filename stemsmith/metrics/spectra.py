"""Spectrograms for losses and metrics. Audio is `(..., samples)`, and a spectrogram `(..., bins, frames)`."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

_RANGE_DB = 80
_BLOCK_SAMPLES = 2**20


def stft(audio: Tensor, n_fft: int, hop: int, window: Tensor, **options: Any) -> Tensor:
    rows = audio.flatten(0, -2)
    spectrum = torch.stft(rows, n_fft, hop, len(window), window, return_complex=True, **options)
    return spectrum.unflatten(0, audio.shape[:-1])


def stft_blocks(audio: Tensor, hop: int, window: Tensor, pad_mode: str = "reflect") -> Iterator[Tensor]:
    """The centred STFT, some frames at a time: that of a whole song would take gigabytes."""
    size, step = len(window), _BLOCK_SAMPLES // hop * hop
    padded = pad(audio, (size // 2, size // 2), pad_mode if audio.shape[-1] > size // 2 else "constant")
    for start in range(0, padded.shape[-1] - size + 1, step):
        yield stft(padded[..., start : start + step - hop + size], size, hop, window, center=False)


def mel_db(audio: Tensor, sample_rate: int, n_fft: int = 4096, hop: int = 1024, bands: int = 512) -> Tensor:
    """Mel magnitudes in dB, floored 80 dB under the loudest of the whole tensor."""
    filters = mel_filters(sample_rate, n_fft, bands, audio.device)
    blocks = stft_blocks(audio, hop, torch.hann_window(n_fft, device=audio.device), "constant")
    level = 20 * torch.cat([filters @ block.abs() for block in blocks], dim=-1).clamp(min=1e-10).log10()
    return level.maximum(level.max() - _RANGE_DB)


@cache
@torch.inference_mode(False)  # what validation caches must serve training too
def mel_filters(sample_rate: int, n_fft: int, bands: int, device: torch.device) -> Tensor:
    import librosa  # slow to import

    return torch.from_numpy(librosa.filters.mel(sr=sample_rate, n_fft=n_fft, n_mels=bands)).to(device)
