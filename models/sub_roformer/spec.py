"""SubRoformer's one type. The defaults are the original's, whose published configs set another size and patch."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stemsmith.models.options import (
    DEFAULT_LOSS_OPTIONS,
    Help,
    Rules,
    check_rules,
    initial_mask,
    settle_channels,
    settle_outputs,
)
from stemsmith.models.own_files import OwnFiles
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, Weights, count_matches, has_part
from stemsmith.models.sub_roformer import files
from stemsmith.models.sub_roformer.bands import band_corners, band_peaks
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import Field, Section, boolean, choice, integer, parse_field, setting, several, within
from stemsmith.utils.log import log

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn

_MOST_TAPS = 2**25  # of all bands' filters together; the published ones have a fifth of that
_CHUNK_SECONDS = 2


def _heads(model: "ConfigDict") -> int:
    return model.num_stems if model.num_stems > 1 or model.keep_head else 0


_OPTIONS = {
    "num_stems": Field(integer(), help=Help.STEMS),
    "keep_head": Field(
        boolean,
        told_by_weights=True,
        export=lambda config: _heads(config.model) == 1,
        help="Give a single-stem model the mask head that each stem of a multi-stem model has. Set it to fine-tune "
        "one stem of a four-stem model. MSST lacks it. If left out, the checkpoint's weights decide, and a "
        "new model gets false.",
    ),
    "audio_channels": Field(integer(1, 2), 2, help=Help.CHANNELS),
    "sample_rate": Field(integer(1000, 384_000), 48_000, help="The sample rate that the filter bank is designed for."),
    "subband_n_bands": Field(
        integer(1, 4096),
        help="The number of steps on the mel scale that lay out the bands. If left out, it is 118, which gives 128 "
        "bands at the default `max_half_bandwidth`.",
    ),
    "max_half_bandwidth": Field(integer(), help="The widest step between bands, in Hz. If left out, it is 390."),
    "subband_factor": Field(
        integer(2, 1024),
        help="The factor by which each band is decimated. If left out, it is `sample_rate` divided by 800.",
    ),
    "bandpass_filter_len": Field(
        integer(4, 2**20),
        help="The number of taps in each band-pass filter. It must be a multiple of twice `subband_factor`. If "
        "left out, it is 48000, rounded down to fit.",
    ),
    "upsample_filter_len": Field(
        integer(4, 2**16),
        help="The number of taps in the upsampling filter. It must be a multiple of twice `subband_factor`. If "
        "left out, it is 12000, rounded down to fit.",
    ),
    "n_fft": Field(integer(2, 4096), 32, help="The FFT size of each band's STFT."),
    "stft_hop_length": Field(integer(), 8, help="The hop of each band's STFT. It must be at most half of `n_fft`."),
    "patch_size": Field(
        several(integer(1, 64), tuple),
        (4, 4),
        help="The number of frames and the number of bands that merge into one token. Published configs use `[4, 1]`.",
    ),
    "dim": Field(integer(), 384, help="The width of a token in the trunk. It must be a multiple of `dim_head`."),
    "dim_head": Field(
        integer(2, 1024),
        32,
        help="The size of each attention head. It must be even, and divide `2 * audio_channels * n_fft`.",
    ),
    "n_layers": Field(integer(), 12, help="The number of layers in the trunk."),
    "n_pre_layers": Field(integer(0), 1, help="The number of light blocks before the trunk."),
    "n_post_layers": Field(integer(0), 1, help="The number of light blocks after the trunk."),
    "fusion_type": Field(
        choice("geglu", "silu", "none"),
        none_is_text=True,
        help="The gate of the skip connection around the trunk. If left out, it is `geglu`. Weights do not tell "
        "`geglu` from `silu`, so keep each checkpoint with its config.",
    ),
    "fusion_dim_mult": Field(
        within(0.25, 64),
        2,
        help="The factor by which that gate widens its features. It has no effect with `fusion_type: none`.",
    ),
    "rope_len": Field(
        integer(1, 2**16), 8192, help="The number of stored rows in the rotary table. Longer inputs work too."
    ),
    RECOMPUTE: setting(boolean, False, help=Help.RECOMPUTE),
    **{key: option for key, option in DEFAULT_LOSS_OPTIONS.items() if key.startswith("multi_stft_")},
    "multi_stft_n_fft": setting(integer(2), 2048, help="The smallest FFT size of the default loss."),
}
_OLDER_NAMES = {"subband_n_bands": ("n_bands", 118), "max_half_bandwidth": ("max_bandwidth", 390)}
"""Each with its default, which must not hide a value under the older name."""
_ON_THE_STFT = (
    *("features", "feature", "stft", "stft_feature", "stft_features"),
    *("transform", "transform_feature", "transform_features"),
)
_ABLATIONS = {
    "frontend_type": ("waveform_subband", "waveform", "subband"),
    "bank_type": ("mel_linear_triangle", "mel_triangle", "115d"),
    "analysis_type": ("stft",),
    "stft_backend": ("torch", "pytorch", "fixed"),
    "learnable_stft": ("false",),
    "mask_mode": _ON_THE_STFT,
    "stft_mask_mode": _ON_THE_STFT,
    "ffn_type": ("swiglu",),
}
"""The paper's other designs have no published weights. Each key has the names of the one choice that is built."""
_DEAD = (
    *("attn_backend", "use_flash_attention", "dsp_backend", "chunk_size", "debug_print_shapes", "band_dim"),
    # Only the other designs read these.
    *("dim_sp", "hop_length", "cnn_mask_mode", "direct_frame_size", "analysis_centered", "global_*"),
    *("stft_n_fractions", "stft_dft_init", "stft_learnable"),
)


class SubRoformerSpec(FamilySpec):
    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.sub_roformer.network import SubRoformer

        network = SubRoformer(config.model, _heads(config.model))
        if mask := initial_mask(config.training):
            network.start_near(mask)
        return network

    def tiny(self, channels: int) -> dict[str, Any]:
        bank = {"subband_n_bands": 3, "max_half_bandwidth": 6000, "subband_factor": 4}
        taps = {"bandpass_filter_len": 128, "upsample_filter_len": 64}
        frames = {"n_fft": 16, "stft_hop_length": 8, "patch_size": [8, 1], "rope_len": 16}
        sizes = {"dim": 16, "dim_head": 16, "n_layers": 1, "n_post_layers": 0, "fusion_dim_mult": 0.25}
        return {"audio_channels": channels, **bank, **taps, **frames, **sizes}

    def of_network(self, model: "ConfigDict") -> "SubRoformerSpec":
        return self if _heads(model) else replace(self, heads=None)

    def settle(self, config: Sections) -> None:
        model, audio = config["model"], config["audio"]
        _refuse_ablations(model)
        _settle_fusion(model)
        _settle_bank(model)
        model["num_stems"] = len(settle_outputs(config, "num_stems", model["num_stems"]))
        settle_channels(config, "audio_channels", model["audio_channels"])
        audio["sample_rate"] = audio["sample_rate"] or model["sample_rate"]
        chunk = audio["chunk_size"] or config["inference"]["chunk_size"]
        audio["chunk_size"] = chunk or _CHUNK_SECONDS * audio["sample_rate"]
        check_rules(model, self._rules(model))

    def _rules(self, model: dict[str, Any]) -> Rules:
        factor, bands = model["subband_factor"], band_corners(band_peaks(model))
        widest, kept = math.floor(max(corners[-1] - corners[0] for corners in bands)), model["sample_rate"] // factor
        advice = "Lower it, or model.max_half_bandwidth"
        yield "subband_factor", widest <= kept, f"that keeps {kept} Hz of a band of {widest} Hz. {advice}"
        for key in "bandpass_filter_len", "upsample_filter_len":
            yield key, model[key] % (2 * factor) == 0, f"must be a multiple of {2 * factor}, twice model.subband_factor"
        most = _MOST_TAPS // len(bands)
        yield "bandpass_filter_len", model["bandpass_filter_len"] <= most, f"{len(bands)} bands allow only {most}"
        yield "stft_hop_length", model["stft_hop_length"] <= model["n_fft"] // 2, "must be half of model.n_fft or less"
        yield "patch_size", len(model["patch_size"]) == 2, "must have two values: frames, and bands"
        size, features = model["dim_head"], 2 * model["audio_channels"] * model["n_fft"]
        yield "dim_head", size % 2 == 0, "must be even"
        yield "dim_head", features % size == 0, f"must divide {features}, the values in one frame of a band's STFT"
        yield "dim", model["dim"] % size == 0, f"must be a multiple of model.dim_head ({size})"

    def effective_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"keep_head": _heads(model) > 0}

    def complete_export(self, exported: Sections, config: "ConfigDict") -> None:
        exported["model"]["analysis_type"] = "stft"  # MSST's default is another front end
        if _heads(config.model) == 1:
            log.warning("MSST builds no head for a single stem, so it cannot load weights with model.keep_head.")

    def loss_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"stft_n_fft": model.multi_stft_n_fft}

    def convert_weights(self, weights: Weights, network: "nn.Module", trained: "ConfigDict | None") -> Weights:
        from stemsmith.models.sub_roformer.weights import fitted

        return fitted(weights, network)

    def recognises(self, shapes: Shapes) -> bool:
        is_ablation = any(has_part(shapes, part) for part in ("cnn_encoder.", "global_frontend.", "stft_transform."))
        return has_part(shapes, ".freq_block.attn.qkv_linear.") and not is_ablation

    def options_in(self, shapes: Shapes) -> dict[str, Any]:
        return {"keep_head": True} if has_part(shapes, "stem_mask_heads.") else {}

    def traits(self, shapes: Shapes) -> dict[str, object]:
        down, rope, bands = shapes.get("down.weight", ()), shapes.get("rope.w", ()), shapes.get("sb_filter.f_center")
        if not (len(down) == 4 and len(rope) == 3 and bands):
            return {}
        return {
            "model.dim": down[0],
            "model.dim_head": 2 * rope[1],
            "model.n_layers": count_matches(shapes, r"blocks\.(\d+)\."),
            "model.n_pre_layers": count_matches(shapes, r"pre_blocks\.(\d+)\."),
            "model.n_post_layers": count_matches(shapes, r"post_blocks\.(\d+)\."),
            "model.patch_size": list(down[2:]),
            "model.n_fft times model.audio_channels": down[1] // 2,
            "model.num_stems": count_matches(shapes, r"stem_mask_heads\.(\d+)\.") or 1,
            "the number of bands (from model.subband_n_bands and max_half_bandwidth)": bands[0],
            "model.rope_len": rope[0],
        }

    def unused_settings(self, config: "ConfigDict") -> Iterator[tuple[str, str]]:
        yield "training.feature_init", "not for this network"
        if not _heads(config.model):
            yield "training.mask_init", "a single stem has no head without model.keep_head"
        if config.model.fusion_type == "none":
            yield "model.fusion_dim_mult", "model.fusion_type is none"


def _refuse_ablations(model: dict[str, Any]) -> None:
    for key, names in _ABLATIONS.items():
        if (value := model.pop(key, None)) is not None and str(value).lower() not in names:
            raise UserError(
                f"model.{key} is {value}, but only SubRoformer's published design is supported. Set it to {names[0]}."
            )


def _settle_fusion(model: dict[str, Any]) -> None:
    wanted = parse_field("model.use_fusion", Field(boolean), model.pop("use_fusion", None))
    model["fusion_type"] = model["fusion_type"] or ("none" if wanted is False else "geglu")
    if wanted not in (None, model["fusion_type"] != "none"):
        raise UserError(f"model.fusion_type is {model['fusion_type']}, but model.use_fusion is {wanted}. Remove one.")


def _settle_bank(model: dict[str, Any]) -> None:
    for key, (older, default) in _OLDER_NAMES.items():
        stated = parse_field(f"model.{older}", _OPTIONS[key], model.pop(older, None))
        model[key] = model[key] or stated or default
    model["subband_factor"] = factor = model["subband_factor"] or max(2, model["sample_rate"] // 800)
    for key, default in ("bandpass_filter_len", 48_000), ("upsample_filter_len", 12_000):
        model[key] = model[key] or default - default % (2 * factor)


SPECS = {
    "sub_roformer": SubRoformerSpec(
        options=Section(_OPTIONS, kept=(*_ABLATIONS, "use_fusion", "n_bands", "max_bandwidth"), dead=_DEAD),
        msst_keys={"model.gradient_checkpointing": f"model.{RECOMPUTE}"},
        stems_key="num_stems",
        trunk="blocks",
        blocks=("SwiGLUTransformer", "TimeMix", "GatedFusion"),
        heads="stem_mask_heads",
        lora_targets=("*blocks.*",),
    )
}
FILES = OwnFiles(from_own_layout=files.from_own_layout)
