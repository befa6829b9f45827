"""Spectrograms for losses and metrics. Audio is `(..., samples)`, and a spectrogram `(..., bins, frames)`."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

_RANGE_DB = 80


def stft(audio: Tensor, n_fft: int, hop: int, window: Tensor, **options: Any) -> Tensor:
    rows = audio.flatten(0, -2)
    spectrum = torch.stft(rows, n_fft, hop, len(window), window, return_complex=True, **options)
    return spectrum.unflatten(0, audio.shape[:-1])


def mel_db(audio: Tensor, sample_rate: int, n_fft: int = 4096, hop: int = 1024, bands: int = 512) -> Tensor:
    """Mel magnitudes in dB, floored 80 dB under the loudest of the whole tensor."""
    magnitude = stft(audio, n_fft, hop, torch.hann_window(n_fft, device=audio.device), pad_mode="constant").abs()
    level = 20 * (_mel_filters(sample_rate, n_fft, bands, audio.device) @ magnitude).clamp(min=1e-10).log10()
    return level.maximum(level.max() - _RANGE_DB)


@cache
@torch.inference_mode(False)  # what validation caches must serve training too
def _mel_filters(sample_rate: int, n_fft: int, bands: int, device: torch.device) -> Tensor:
    import librosa  # slow to import

    return torch.from_numpy(librosa.filters.mel(sr=sample_rate, n_fft=n_fft, n_mels=bands)).to(device)
