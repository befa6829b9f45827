"""Moises-Light's one type. The keys and defaults are those of the package `moises-light`, which MSST imports."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stemsmith.models.options import Help, Rules, check_rules, check_stft, initial_mask, settle_channels, settle_outputs
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, Weights, count_matches, has_part
from stemsmith.utils.errors import UserError, did_you_mean
from stemsmith.utils.fields import (
    Field,
    Section,
    boolean,
    choice,
    fraction,
    integer,
    parse_field,
    setting,
    several,
    text,
)

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn

_DROPOUTS = "attn_dropout", "proj_dropout", "ff_dropout"
# As in the package, a key that `transformer_params` leaves out has another default than if there were no such section.
_TRANSFORMER = {
    "heads": Field(integer(), 8),
    "dim_head": Field(integer(2), 64),
    "ff_mult": Field(integer(), 4),
    **dict.fromkeys(_DROPOUTS, Field(fraction, 0.1)),
    "norm_output": Field(boolean, False),
}
_DEFAULT_TRANSFORMER = {"heads": 4, "dim_head": 32, "ff_mult": 2, **dict.fromkeys(_DROPOUTS, 0.0), "norm_output": False}


def _transformer(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("a section of `key: value` lines")
    for key in value:
        if key not in (*_TRANSFORMER, "flash_attn"):  # That one changes no result.
            advice = did_you_mean(key, _TRANSFORMER) or " Remove it."
            raise UserError(f"model.transformer_params.{key} is not a config key.{advice}")
    return {
        key: parse_field(f"model.transformer_params.{key}", field, value.get(key))
        for key, field in _TRANSFORMER.items()
    }


_OPTIONS = {
    "sources": setting(several(text, tuple), help=Help.SOURCES),
    "audio_channels": Field(integer(1, 2), 2, help=Help.CHANNELS),
    "n_fft": Field(integer(2), 6144, help="The FFT size of the STFT. It must be even."),
    "hop_size": Field(integer(), 1024, help=Help.HOP),
    "win_size": Field(integer(2), 6144, help=Help.WINDOW),
    "normalized": Field(boolean, True, help=Help.NORMALIZED),
    "freq_dim": Field(
        integer(),
        2048,
        help="The number of bins that the network sees. Higher bins come out silent, which with the defaults is "
        "everything above 14.7 kHz.",
    ),
    "n_bands": Field(
        integer(), 4, help="The number of equal bands that those bins are cut into. It must divide `freq_dim` and `G`."
    ),
    "G": Field(integer(), 56, help="The width of the first level, which is also the width that each level adds."),
    "n_enc": Field(integer(0, 8), 3, help="The number of levels."),
    "n_dec": Field(
        integer(0), 1, help="How many of the deepest levels have a block in the decoder. It must not exceed `n_enc`."
    ),
    "n_split_enc": Field(
        integer(0, 64), 3, help="The number of convolutions on each side of an encoder block's linear layers."
    ),
    "n_split_dec": Field(
        integer(0, 64), 1, help="The number of convolutions on each side of a decoder block's linear layers."
    ),
    "n_rope": Field(integer(0, 64), 5, help="The number of pairs of transformers at the bottom of the U-Net."),
    "bn_factor": Field(
        integer(),
        8,
        help="The factor by which a block's linear layers narrow the bins. It must not exceed the number of bins "
        "in a band.",
    ),
    "edge_kernel_size": Field(integer(), 3, help="The kernel size of the first and the last layer. It must be odd."),
    "transformer_params": Field(
        _transformer,
        _DEFAULT_TRANSFORMER,
        help="The transformers' settings, in which `dim_head` must be even. As in the package `moises-light`, if "
        "you give this section, the keys that you leave out get other defaults: `heads` 8, `dim_head` 64, "
        "`ff_mult` 4, and 0.1 for each dropout.",
    ),
    "use_mask": Field(
        boolean,
        True,
        help="Predict a gain for each real and each imaginary part. If false, the network predicts the spectrogram "
        "itself.",
    ),
    "norm_name": Field(choice("BatchNorm", "InstanceNorm", "LayerNorm"), "BatchNorm", help="The norm in the U-Net."),
    "act_name": Field(
        choice("ReLU", "GELU", "LeakyReLU", "Softplus", "SiLU", "Mish"), "ReLU", help="The activation in the U-Net."
    ),
    RECOMPUTE: setting(boolean, False, export="never", help=Help.RECOMPUTE),
}


class MoisesLightSpec(FamilySpec):
    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.moises_light.network import MoisesLight

        network = MoisesLight(config.model)
        if config.model.use_mask and (mask := initial_mask(config.training)):
            network.start_near(mask)
        return network

    def tiny(self, channels: int) -> dict[str, Any]:
        stft = {"n_fft": 256, "win_size": 256, "hop_size": 128, "freq_dim": 64}
        sizes = {"n_bands": 2, "G": 8, "n_enc": 2, "n_split_enc": 1, "n_rope": 1}
        attention = _DEFAULT_TRANSFORMER | {"heads": 2, "dim_head": 4}
        return {"audio_channels": channels, **stft, **sizes, "transformer_params": attention}

    def of_network(self, model: "ConfigDict") -> "MoisesLightSpec":
        return replace(self, stem_axes={"source_head.*" if len(model.sources) > 1 else "final_conv.*": 0})

    def settle(self, config: Sections) -> None:
        model = config["model"]
        # As in MSST, only their number counts: the instruments name the outputs.
        model["sources"] = tuple(settle_outputs(config, "sources", model["sources"] and len(model["sources"])))
        settle_channels(config, "audio_channels", model["audio_channels"])
        check_stft(model, "n_fft", "win_size", "hop_size")
        check_rules(model, self._rules(model))

    def _rules(self, model: dict[str, Any]) -> Rules:
        bins, bands = model["n_fft"] // 2 + 1, model["n_bands"]
        yield "n_fft", model["n_fft"] % 2 == 0, "must be even"
        yield "freq_dim", model["freq_dim"] <= bins, f"an FFT of {model['n_fft']} has only {bins} bins"
        for key in "freq_dim", "G":
            yield key, model[key] % bands == 0, f"must be a multiple of model.n_bands ({bands})"
        of_a_band = model["freq_dim"] // bands
        yield "bn_factor", model["bn_factor"] <= of_a_band, f"a band has only {of_a_band} bins"
        yield "n_dec", model["n_dec"] <= model["n_enc"], f"must not exceed model.n_enc ({model['n_enc']})"
        yield "edge_kernel_size", model["edge_kernel_size"] % 2 == 1, "must be odd"
        yield "transformer_params", model["transformer_params"]["dim_head"] % 2 == 0, "its dim_head must be even"

    def effective_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"transformer_params": {key: it for key, it in model.transformer_params.items() if key not in _DROPOUTS}}

    def loss_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"spec_stft": (model.n_fft, model.hop_size, model.win_size, model.normalized)}

    def convert_weights(self, weights: Weights, network: "nn.Module", trained: "ConfigDict | None") -> Weights:
        from stemsmith.models.moises_light.heads import with_source_head, without_source_head

        return (with_source_head if "source_head.*" in self.stem_axes else without_source_head)(weights)

    def recognises(self, shapes: Shapes) -> bool:
        return has_part(shapes, "bottleneck.split_merge.")

    def traits(self, shapes: Shapes) -> dict[str, object]:
        names = "first_conv.conv.weight", "final_conv.weight", "bottleneck.split_merge.tdf.fc1.weight"
        first, last, narrowing = (shapes.get(name, ()) for name in names)
        if (len(first), len(last), len(narrowing)) != (4, 4, 2) or 0 in (*first, *last) or last[1] > first[0]:
            return {}
        (width, parts, kernel, _), bands = first, first[0] // last[1]
        outputs = (shapes.get("source_head.bias") or (last[0] // bands,))[0]
        return {
            "model.audio_channels": parts // 2,
            "model.G": width,
            "model.n_bands": bands,
            "model.freq_dim": bands * narrowing[1],
            "a band's bins over model.bn_factor": narrowing[0],
            "model.edge_kernel_size": kernel,
            "model.n_enc": count_matches(shapes, r"encoder_blocks\.(\d+)\."),
            "model.n_dec": count_matches(shapes, r"dec_heavy_blocks\.(\d+)\."),
            "model.n_split_enc": count_matches(shapes, r"bottleneck\.split_merge\.split1\.(\d+)\."),
            "model.n_rope": count_matches(shapes, r"bottleneck\.rope_blocks\.(\d+)\."),
            "the number of stems": outputs // parts,
        }

    def unused_settings(self, config: "ConfigDict") -> Iterator[tuple[str, str]]:
        yield "training.feature_init", "not for this network"
        if not config.model.use_mask:
            yield "training.mask_init", "model.use_mask is false"
        if not config.model.n_dec:
            yield "model.n_split_dec", "with model.n_dec 0 the decoder has no blocks"
        if not config.model.n_rope:
            yield "model.transformer_params*", "with model.n_rope 0 there are no transformers"


SPECS = {
    "moises_light": MoisesLightSpec(
        options=Section(_OPTIONS),
        stems_key="sources",
        default_loss="masked_loss",
        trunk="bottleneck",
        blocks=("SplitMergeBlock", "TransformerPair"),
        lora_skips=("*.to_gates", "source_head"),
    )
}
