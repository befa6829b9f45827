"""The band-split family's types: a layout of bands, and a trunk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from stemsmith.models.band_split import front_ends, variants
from stemsmith.models.band_split.variants import EXPERIMENTAL_OPTIONS, HEAD_OPTIONS, VALUE_RESIDUALS
from stemsmith.models.options import (
    DEFAULT_LOSS_OPTIONS,
    Help,
    check_rules,
    count_chunk_in_frames,
    settle_channels,
    settle_outputs,
)
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, Weights, count_matches, has_part
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import REQUIRED, Field, Section, boolean, choice, fraction, integer, setting, several

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn

DEFAULT_BANDS = (2,) * 24 + (4,) * 12 + (12,) * 8 + (24,) * 8 + (48,) * 8 + (128, 129)

_MASK_DEPTH_HELP = "The number of linear layers in each mask head. A Mel-Band RoFormer has one more than this."
_EVERY_TYPE = {
    "dim": Field(integer(), REQUIRED, help="The width of a token. With Mamba blocks it must be a multiple of 16."),
    "depth": Field(
        integer(),
        REQUIRED,
        help="The number of layers. Each has a stack of blocks along time and another along frequency.",
    ),
    "stereo": Field(boolean, False, help="Take two audio channels instead of one."),
    "num_stems": Field(integer(), help=Help.STEMS),
    "heads": Field(integer(), 8, help=Help.HEADS),
    "dim_head": Field(
        integer(), 64, help="The size of each attention head. It must be even, unless `use_pope` is true."
    ),
    "attn_dropout": setting(fraction, 0.0, help=Help.ATTENTION_DROPOUT),
    "ff_dropout": setting(fraction, 0.0, help=Help.FEED_FORWARD_DROPOUT),
    "mask_estimator_depth": Field(integer(), 2, help=_MASK_DEPTH_HELP),
    RECOMPUTE: setting(boolean, False, export="if set", help=Help.RECOMPUTE),
    "stft_hop_length": Field(integer(), 512, help=front_ends.HOP_HELP),
    "stft_win_length": Field(integer(2), 2048, help=front_ends.WINDOW_HELP),
    "stft_normalized": setting(
        boolean,
        False,
        affects="stems",
        help="Normalise the STFT. You can change it for trained weights, as each band is normalised on its way in. "
        "It has no effect with a Gabor front end.",
    ),
    **DEFAULT_LOSS_OPTIONS,
    **front_ends.OPTIONS,
}
_FIXED_BANDS = {
    "freqs_per_bands": Field(
        several(integer(), tuple),
        DEFAULT_BANDS,
        help="The number of bins in each band. They must add up to `stft_n_fft / 2 + 1`.",
    )
}
_MEL_BANDS = {
    "num_bands": Field(integer(2), 60, help="The number of mel filters that lay out the bands."),
    "sample_rate": Field(integer(), 44100, help="The sample rate that the mel filters are laid out for."),
    "attn_dropout": setting(fraction, 0.1, help=Help.ATTENTION_DROPOUT),
    "ff_dropout": setting(fraction, 0.1, help=Help.FEED_FORWARD_DROPOUT),
    "mask_estimator_depth": Field(integer(), 1, help=_MASK_DEPTH_HELP),
}
# Older copies of these networks do not know the options that are exported only if set.
_NOT_MAMBA = {
    "mlp_expansion_factor": Field(
        integer(), 4, export="if set", help="The hidden width of a mask head, as a multiple of `dim`."
    ),
    "skip_connection": Field(
        boolean, False, export="if set", help="Add the outputs of all earlier layers before each stack along time."
    ),
    "zero_dc": Field(
        boolean,
        True,
        export="if set",
        help="Set the output's lowest bin to zero. It has no effect with a Gabor front end.",
    ),
}
_ROFORMER = {
    "time_transformer_depth": Field(integer(0), 2, help="The number of transformer blocks along time in each layer."),
    "freq_transformer_depth": Field(
        integer(0), 2, help="The number of transformer blocks along frequency in each layer."
    ),
    "linear_transformer_depth": Field(
        integer(0), 0, help="The number of linear-attention blocks over all tokens in each layer."
    ),
    "use_pope": Field(
        boolean, False, export="if set", help="Use the polar position embedding (PoPE) instead of the rotary one."
    ),
    **HEAD_OPTIONS,
    **_NOT_MAMBA,
}
_CONFORMER = {
    "time_conformer_depth": Field(integer(0), 2, help="The number of conformer blocks along time in each layer."),
    "freq_conformer_depth": Field(integer(0), 2, help="The number of conformer blocks along frequency in each layer."),
    "linear_conformer_depth": Field(
        integer(0), 0, help="The number of linear-attention blocks over all tokens in each layer."
    ),
    "ff_mult": Field(integer(), 4, help=Help.FEED_FORWARD),
    "conv_expansion_factor": Field(integer(), 2, help=Help.CONVOLUTION),
    "conv_kernel_size": Field(integer(), 31, help="The kernel size of each block's convolution. It must be odd."),
    "conv_dropout": setting(
        fraction, help="The dropout rate in the convolution modules. If left out, it equals `ff_dropout`."
    ),
    **_NOT_MAMBA,
}
_MAMBA = {
    "module_type": Field(
        choice("transformer", "mamba2", "mamba2-roformer"),
        "transformer",
        help="The kind of block. `mamba2` uses Mamba along both axes, `mamba2-roformer` along time only, and "
        "`transformer` not at all.",
    ),
    "time_module_depth": Field(
        integer(0),
        1,
        help="The number of transformer blocks along time in each layer. It has no effect on a Mamba stack, which "
        "is always one block.",
    ),
    "freq_module_depth": Field(
        integer(0),
        1,
        help="The number of transformer blocks along frequency in each layer. It has no effect with `module_type: "
        "mamba2`.",
    ),
    "mamba_gmlp": Field(boolean, False, help="Add a gated MLP to the forward direction of each Mamba block."),
}
_DEAD = ("flash_attn", "sage_attention", "dim_freqs_in")
_DEAD_MEL = (*_DEAD, "match_input_audio_length")


@dataclass(frozen=True, kw_only=True)
class BandSplitSpec(FamilySpec):
    block: Literal["roformer", "conformer", "mamba"]
    mel: bool = False
    value_residuals: bool = False

    @property
    def is_mel_roformer(self) -> bool:
        """It alone closes each stack with a norm, and has one mask layer more than its config says."""
        return self.mel and self.block == "roformer"

    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.band_split.build import build

        return build(config, self.block, self.mel, self.is_mel_roformer, value_residuals=self.value_residuals)

    def tiny(self, channels: int) -> dict[str, Any]:
        stft = {"stft_n_fft": 512, "stft_win_length": 512, "stft_hop_length": 256}
        sizes = {"dim": 16, "depth": 1, "heads": 2, "dim_head": 8, "attn_dropout": 0, "ff_dropout": 0}
        bands: dict[str, Any] = {"num_bands": 6} if self.mel else {"freqs_per_bands": [2, 4, 10, 48, 193]}
        blocks: dict[str, dict[str, Any]] = {
            "roformer": {"time_transformer_depth": 1, "freq_transformer_depth": 1, "mlp_expansion_factor": 1},
            "conformer": {
                "time_conformer_depth": 1,
                "freq_conformer_depth": 1,
                "mlp_expansion_factor": 1,
                "conv_kernel_size": 3,
            },
            "mamba": {"module_type": "mamba2"},
        }
        own = {VALUE_RESIDUALS: True, "depth": 2} if self.value_residuals else {}
        return {"stereo": channels == 2, **sizes, **stft, **bands, **blocks[self.block], **own}

    def settle(self, config: Sections) -> None:
        model = config["model"]
        model["num_stems"] = len(settle_outputs(config, "num_stems", model["num_stems"]))
        settle_channels(config, "stereo", 2 if model["stereo"] else 1)
        config["audio"]["sample_rate"] = config["audio"]["sample_rate"] or model.get("sample_rate")
        front_ends.settle(config)
        variants.settle_head(model)
        check_rules(model, variants.rules(model))
        bins = model["stft_n_fft"] // 2 + 1
        if not self.mel and sum(model["freqs_per_bands"]) != bins:
            raise UserError(
                f"model.freqs_per_bands adds up to {sum(model['freqs_per_bands'])} bins, but model.stft_n_fft "
                f"({model['stft_n_fft']}) gives {bins}. Make the bands add up to {bins}."
            )
        if model["dim_head"] % 2 and not model.get("use_pope"):
            raise UserError(f"model.dim_head is {model['dim_head']}, but rotary embedding needs an even number.")
        if model.get("conv_kernel_size", 1) % 2 == 0:
            raise UserError(f"model.conv_kernel_size is {model['conv_kernel_size']}, but must be odd.")
        if model.get("module_type", "transformer") != "transformer" and model["dim"] % 16:
            raise UserError(f"model.dim is {model['dim']}, but Mamba2's heads need a multiple of 16.")

    def effective_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"mask_head": model.get("mask_head", "mlp")} | front_ends.effective_options(model)

    def complete_export(self, exported: Sections, config: "ConfigDict") -> None:
        count_chunk_in_frames(exported, config, config.model.stft_hop_length)
        front_ends.warn_of_export(config.model)

    def uvr_type(self, config: "ConfigDict") -> str | None:
        # audio-separator ignores these options, and builds what they give here.
        fixed = {"mask_head": "mlp", "use_pope": False, "skip_connection": False, "frontend": "stft", "merge_frames": 1}
        fixed |= {"mlp_expansion_factor": 4, "linear_transformer_depth": 0} if self.mel else {"mask_estimator_depth": 2}
        is_plain = all(config.model.get(key, usual) in (usual, None) for key, usual in fixed.items())
        if self.block != "roformer" or self.value_residuals or not is_plain:
            return None
        return "MelBand-Roformer" if self.mel else "BS-Roformer"

    def loss_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"coarse_hops": self.mel and self.block == "conformer"}

    def convert_weights(self, weights: Weights, network: "nn.Module", trained: "ConfigDict | None") -> Weights:
        from stemsmith.models.band_split.rotary_tables import with_frequencies

        return with_frequencies(weights, network)

    def recognises(self, shapes: Shapes) -> bool:
        has = partial(has_part, shapes)
        block = "mamba" if has(".mixer.") else "conformer" if has(".conv.net.") else "roformer"
        is_mel = block != "mamba" and not has("final_norm.")
        found = block, is_mel, has(".to_value_residual_mix.")
        return has("band_split.to_features.") and found == (self.block, self.mel, self.value_residuals)

    def options_in(self, shapes: Shapes) -> dict[str, Any]:
        return variants.options_in(shapes)

    def traits(self, shapes: Shapes) -> dict[str, object]:
        if (first_band := shapes.get("band_split.to_features.0.1.weight")) is None:
            return {}
        count = partial(count_matches, shapes)
        mask_layers = count(r"mask_estimators\.0\.to_freqs\.0\.0\.(\d+)\.")
        told = {"mask_head": "mlp"} | self.options_in(shapes)
        traits: dict[str, object] = {
            **{f"model.{key}": value for key, value in told.items()},
            "model.dim": first_band[0],
            "model.depth": count(r"layers\.(\d+)\.(?!.*_embed\.)"),  # a shared embedding is in every layer
            "model.num_stems": count(r"mask_estimators\.(\d+)\."),
            "model.mask_estimator_depth": mask_layers - self.is_mel_roformer,
            "the number of bands": count(r"band_split\.to_features\.(\d+)\."),
            "model.use_pope": any(".pope_embed." in name for name in shapes),
            **front_ends.traits(shapes),
        }
        if mask_layers > 1 and (hidden := shapes.get("mask_estimators.0.to_freqs.0.0.0.weight")):
            traits["model.mlp_expansion_factor"] = hidden[0] // first_band[0]
        return traits

    def unused_settings(self, config: "ConfigDict") -> Iterator[tuple[str, str]]:
        yield from front_ends.unused_settings(config.model)
        head = config.model.get("mask_head", "mlp")
        if head != "axial":
            yield "model.axial_depth", f"model.mask_head is {head}"
        if not head.startswith("hyperace"):
            yield "model.hyperace_width", f"model.mask_head is {head}"
        if config.model.mask_estimator_depth == 1 and not self.is_mel_roformer:
            yield "model.mlp_expansion_factor", "a mask head has no hidden layer"
        if config.model.depth == 1:
            yield "model.skip_connection", "there is one layer"
        blocks = config.model.get("module_type")
        if blocks == "mamba2":
            attention = "model.heads model.dim_head model.*_dropout model.freq_module_depth"
            yield f"{attention} training.feature_init", "all blocks are Mamba"
        if blocks == "transformer":
            yield "model.mamba_gmlp", "no block is Mamba"
        elif blocks:
            yield "model.time_module_depth", "a Mamba stack is one block"


def _spec(block: Literal["roformer", "conformer", "mamba"], mel: bool = False) -> BandSplitSpec:
    own = {"roformer": _ROFORMER, "conformer": _CONFORMER, "mamba": _MAMBA}[block]
    return BandSplitSpec(
        block=block,
        mel=mel,
        options=Section(_EVERY_TYPE | (_MEL_BANDS if mel else _FIXED_BANDS) | own, dead=_DEAD_MEL if mel else _DEAD),
        stems_key="num_stems",
        variants=variants.TINY_HEADS if block == "roformer" and not mel else {},
        trunk="layers",
        blocks=("TransformerBlock", "ConformerBlock", "MambaBlock", "FirstBlock", "MixingBlock"),
        recomputes_itself=True,  # tile by tile, and the heads too
        heads="mask_estimators",
        lora_targets=("layers.*",),
        lora_skips=("*.to_gates",),  # too narrow for a low rank to save anything
    )


def _experimental(mel: bool = False) -> BandSplitSpec:
    """MSST's types for value residuals. They never clear the lowest bin, and it trains them as it does SCNet."""
    spec = _spec("roformer", mel)
    fields = {key: it for key, it in spec.options.fields.items() if key != "zero_dc"} | EXPERIMENTAL_OPTIONS
    options = Section(fields, dead=(*spec.options.dead, "zero_dc"))
    return replace(spec, options=options, value_residuals=True, variants={}, default_loss="masked_loss")


SPECS = {
    "bs_roformer": _spec("roformer"),
    "mel_band_roformer": _spec("roformer", mel=True),
    "bs_conformer": _spec("conformer"),
    "mel_band_conformer": _spec("conformer", mel=True),
    "bs_mamba2": _spec("mamba"),
    "bs_roformer_experimental": _experimental(),
    "mel_band_roformer_experimental": _experimental(mel=True),
}
VARIANT_OF = {name: name.removesuffix("_experimental") for name, spec in SPECS.items() if spec.value_residuals}
