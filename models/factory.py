"""Builds the separator that a config describes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ml_collections import ConfigDict
from torch import nn

from stemsmith.config.loading import ConfigSource, load_config
from stemsmith.config.model_types import CUSTOM
from stemsmith.models.band_split.band_layers import MaskEstimator
from stemsmith.models.band_split.bands import fixed_bands, mel_bands
from stemsmith.models.band_split.magnitudes import start_with_magnitudes
from stemsmith.models.band_split.network import BandSplitNetwork
from stemsmith.models.band_split.trunks import Trunk, conformer_trunk, mamba_trunk, roformer_trunk
from stemsmith.models.blocks.stft import STFT
from stemsmith.models.custom import build_custom


@dataclass(frozen=True)
class _Architecture:
    trunk: Callable[[ConfigDict], Trunk]
    mel: bool = False
    extra_mask_layers: int = 0


_ARCHITECTURES = {
    "bs_roformer": _Architecture(roformer_trunk),
    "mel_band_roformer": _Architecture(partial(roformer_trunk, closing_norm=True), mel=True, extra_mask_layers=1),
    "bs_conformer": _Architecture(conformer_trunk),
    "mel_band_conformer": _Architecture(conformer_trunk, mel=True),
    "bs_mamba2": _Architecture(mamba_trunk),
}


def build_model(config: ConfigSource, *, model_type: str | None = None) -> nn.Module:
    """A new separator: `(batch, channels, samples)` to `(batch, stems, channels, samples)`.

    `model_type` may be `package.module:Class`, for a network of your own.
    """
    resolved = load_config(config, model_type=model_type)
    training = resolved.training
    if training.model_type == CUSTOM:
        return build_custom(model_type, resolved)
    network = _build_network(_ARCHITECTURES[training.model_type], resolved.model)
    if training.mask_init == "even":
        for module in network.modules():
            if isinstance(module, MaskEstimator):
                module.start_near(1 / len(training.instruments))
    if training.feature_init == "magnitudes":
        start_with_magnitudes(network)
    return network


def _build_network(architecture: _Architecture, model: ConfigDict) -> BandSplitNetwork:
    if architecture.mel:
        bands = mel_bands(model.num_bands, model.sample_rate, model.stft_n_fft)
    else:
        bands = fixed_bands(model.freqs_per_bands)
    hidden_layers = model.mask_estimator_depth - 1 + architecture.extra_mask_layers
    # The three options read with `get` are ones that bs_mamba2 lacks.
    return BandSplitNetwork(
        stft=STFT(model.stft_n_fft, model.stft_hop_length, model.stft_win_length, model.stft_normalized),
        bands=bands,
        layers=architecture.trunk(model),
        dim=model.dim,
        channels=2 if model.stereo else 1,
        stems=model.num_stems,
        mask_hidden=[model.dim * model.get("mlp_expansion_factor", 4)] * hidden_layers,
        final_norm=not architecture.mel,
        skip_connection=model.get("skip_connection", False),
        zero_dc=model.get("zero_dc", False),
        recompute=model.use_torch_checkpoint,
    )
