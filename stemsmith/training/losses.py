"""Losses on `(batch, stems, channels, samples)`.

Each is a mean over examples, so splitting a batch changes nothing.
"""

from collections.abc import Callable

import torch
from ml_collections import ConfigDict
from torch import Tensor

from stemsmith.utils.errors import UserError
from stemsmith.utils.model_types import LOSS_FIELDS

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes the estimate, the target and the mixture."""


def build_loss(config: ConfigDict) -> Loss:
    name = config.training.loss
    if name not in _LOSSES:
        raise UserError(f"training.loss is {name}, which is not supported. Use one of {', '.join(_LOSSES)}.")
    loss = _LOSSES[name](config)

    def checked(estimate: Tensor, target: Tensor, mixture: Tensor) -> Tensor:
        if estimate.ndim != 4 or estimate.shape != target.shape or mixture.shape != target[:, 0].shape:
            shapes = ", ".join(str(tuple(it.shape)) for it in (estimate, target, mixture))
            raise ValueError(f"The estimate, target and mixture would broadcast: {shapes}.")
        with torch.autocast(estimate.device.type, enabled=False):
            return loss(estimate.float(), target.float(), mixture.float())

    return checked


def _default_loss(config: ConfigDict) -> Loss:
    """Waveform L1, plus the mean modulus of the STFT difference at several resolutions."""
    # A custom network's section need not have these keys.
    options = {key: field.parse(config.model.get(key, field.default)) for key, field in LOSS_FIELDS.items()}
    windows, least_fft = options["multi_stft_resolutions_window_sizes"], options["stft_n_fft"]
    if config.audio.chunk_size <= (reach := max(*windows, least_fft) // 2):
        raise UserError(f"audio.chunk_size must be above {reach}, half of the default loss's largest window.")
    coarse_hops = config.training.model_type == "mel_band_conformer"

    def spectral(error: Tensor, window: int) -> Tensor:
        spectrum = torch.stft(
            error,
            n_fft=max(window, least_fft),
            hop_length=max(options["multi_stft_hop_size"], window // 4 if coarse_hops else 1),
            win_length=window,
            window=torch.hann_window(window, device=error.device),
            normalized=options["multi_stft_normalized"],
            return_complex=True,
        )
        return spectrum.abs().mean()

    def loss(estimate: Tensor, target: Tensor, mixture: Tensor) -> Tensor:
        error = (estimate - target).flatten(0, 2)  # the STFT is linear: one transform serves for two
        weight = options["multi_stft_resolution_loss_weight"]
        return error.abs().mean() + weight * sum(spectral(error, window) for window in windows)

    return loss


def _snr_loss(estimate: Tensor, target: Tensor, mixture: Tensor) -> Tensor:
    """Negative SNR in dB. A floor of 1% of the mixture's power keeps silent stems from taking over."""
    floor = 0.01 * mixture.square().mean(dim=(1, 2))[:, None] + 1e-10
    error, signal = (estimate - target).square().mean(dim=(2, 3)), target.square().mean(dim=(2, 3))
    return 10 * ((error + floor) / (signal + floor)).log10().mean()


_LOSSES: dict[str, Callable[[ConfigDict], Loss]] = {"default": _default_loss, "snr_loss": lambda _: _snr_loss}
