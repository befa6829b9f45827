"""The type `htdemucs`. The defaults are Demucs' own."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from stemsmith.models.demucs import files
from stemsmith.models.demucs.levels import levels
from stemsmith.models.options import Help, Rules, check_rules, settle_channels
from stemsmith.models.own_files import OwnFiles
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, count_matches, has_part
from stemsmith.utils.fields import (
    Field,
    Section,
    boolean,
    choice,
    fraction,
    integer,
    non_negative,
    positive,
    setting,
    several,
)

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn


def _groups(value: Any) -> int:
    return integer(0)(int(value) if isinstance(value, bool) else value)


def _growth(value: Any) -> float:
    found = positive(value)
    return int(found) if found.is_integer() else found  # MSST takes a power of it for a number of channels


_UNETS = {
    "audio_channels": Field(integer(1, 2), 2, help=Help.CHANNELS),
    "channels": Field(integer(), 48, help="The width of the first level of the spectrogram branch."),
    "channels_time": Field(
        integer(), help="The width of the first level of the waveform branch. If left out, it equals `channels`."
    ),
    "growth": Field(_growth, 2, help="The factor by which the width grows from level to level."),
    "depth": Field(integer(1, 12), 4, help="The number of levels."),
    "nfft": Field(
        integer(8), 4096, help="The FFT size of the STFT, whose hop is a quarter of it. It must be a multiple of 8."
    ),
    "num_subbands": Field(
        integer(),
        1,
        help="The bins are cut into this many subbands, which are stacked as channels. It must divide half of `nfft`.",
    ),
    "cac": Field(
        boolean,
        True,
        help="Treat real and imaginary parts as channels. If false, the network predicts magnitudes and takes the "
        "mixture's phase.",
    ),
    "kernel_size": Field(integer(), 8, help="The kernel size of each level's convolution."),
    "stride": Field(
        integer(),
        4,
        help="The stride of each level's convolution. It must equal `kernel_size - 2 * (kernel_size // 4)`.",
    ),
    "rewrite": Field(boolean, True, help="Add a gated convolution to each level."),
    "context": Field(integer(0), 1, help="How far the decoder's gated convolutions reach to each side."),
    "context_enc": Field(integer(0), 0, help="How far the encoder's gated convolutions reach to each side."),
    "norm_starts": Field(integer(0), 4, help="The first level that has a group norm, counted from 0."),
    "norm_groups": Field(
        integer(),
        4,
        help="The number of groups in those norms. It has no effect if `norm_starts` is past the last level.",
    ),
    "dconv_mode": Field(
        integer(0, 3),
        1,
        help="Where the dilated residual branches go: nowhere (0), in the encoder (1), in the decoder (2) or in "
        "both (3). Demucs' published models use 3.",
    ),
    "dconv_depth": Field(
        integer(-16, 16),
        2,
        help="The number of layers in each residual branch. A negative number gives that many layers without dilation.",
    ),
    "dconv_comp": Field(positive, 8, help="The factor by which each residual branch narrows the channels."),
    "dconv_init": setting(non_negative, 1e-3, help="The initial gain of each residual branch."),
    "freq_emb": Field(
        non_negative,
        0.2,
        help="The weight of the frequency embedding that is added after the first level. 0 turns it off.",
    ),
    "emb_scale": Field(
        positive, 10, help="The frequency embedding is stored divided by this, so that it learns faster."
    ),
    "emb_smooth": setting(
        boolean, True, help="Initialise the frequency embedding so that neighbouring rows are alike."
    ),
    "rescale": setting(
        non_negative,
        0.1,
        help="The standard deviation that the weights of new convolutions are scaled towards. 0 turns that off.",
    ),
    "segment": setting(
        positive,
        affects="stems",
        help="The number of seconds to separate at once. If left out, `audio.chunk_size` is used. "
        "`inference.chunk_size` overrides both.",
    ),
    "use_train_segment": setting(
        boolean,
        False,
        affects="stems",
        help="Outside training, pad a shorter input to `segment`. It is true for Demucs' own files.",
    ),
    RECOMPUTE: setting(boolean, False, export="never", help=Help.RECOMPUTE),
}
_TRANSFORMER = {
    "bottom_channels": Field(
        integer(0),
        0,
        help="The transformer's width. 0 means the width of the last level. Demucs' published models use 512.",
    ),
    "t_layers": Field(
        integer(0),
        5,
        help="The number of transformer layers. They attend within each branch and across the two in turn.",
    ),
    "t_heads": Field(integer(), 8, help="The number of attention heads. It must divide the transformer's width."),
    "t_hidden_scale": Field(positive, 4.0, help=Help.FEED_FORWARD),
    "t_dropout": setting(fraction, 0.0, help="The dropout rate in the transformer."),
    "t_gelu": Field(boolean, True, help="Use GELU in the transformer instead of ReLU."),
    "t_layer_scale": Field(
        boolean, True, help="Give each of the transformer's residual branches a learnt gain for each channel."
    ),
    "t_cross_first": Field(boolean, False, help="Start with a layer that attends across the branches."),
    "t_norm_first": Field(
        boolean, True, help="Put the norms before attention and the feed-forward layers instead of after them."
    ),
    "t_norm_out": Field(
        boolean,
        True,
        help="Add a norm at the end of each transformer layer. It has no effect if `t_norm_first` is false.",
    ),
    "t_norm_in": Field(boolean, True, help="Apply a layer norm to the transformer's input."),
    "t_norm_in_group": Field(
        _groups,
        0,
        help="Apply a group norm with this many groups to the transformer's input. It has no effect if `t_norm_in` "
        "is true.",
    ),
    "t_group_norm": Field(
        _groups, 0, help="Use group norms with this many groups in the transformer's layers. 0 means layer norms."
    ),
    "t_emb": Field(
        choice("sin", "cape", "scaled"),
        "sin",
        help="The position embedding of the waveform's tokens: sinusoidal, sinusoidal with CAPE's augmentation, or "
        "learnt (`scaled`).",
    ),
    "t_weight_pos_embed": Field(non_negative, 1.0, help="The weight of the position embeddings."),
    "t_max_period": Field(positive, 10000.0, help="The longest period of the sinusoidal embeddings."),
    "t_max_positions": Field(
        integer(), 10000, help="The number of positions in the `scaled` embedding, which limits the length of a chunk."
    ),
    "t_sin_random_shift": setting(
        integer(0), 0, help="In training, shift the `sin` positions at random by up to this much."
    ),
    "t_cape_mean_normalize": Field(boolean, True, help="Centre the `cape` positions on zero."),
    "t_cape_augment": setting(
        boolean, True, help="In training, shift, jitter and stretch the `cape` positions at random."
    ),
    "t_cape_glob_loc_scale": setting(
        several(non_negative, tuple),
        (5000.0, 1.0, 1.4),
        help="The largest shift, jitter and stretch of the `cape` positions.",
    ),
}
_REFUSED = ("multi_freqs", "t_sparse_self_attn", "t_sparse_cross_attn", "wiener_iters", "end_iters")
# They shape only what is refused, or an optimizer that MSST does not ask the network for.
_DEAD = (
    *("multi_freqs_depth", "time_stride", "wiener_residual", "t_weight_decay", "t_lr"),
    *("t_mask_type", "t_mask_random_seed", "t_sparse_attn_window", "t_global_window", "t_sparsity", "t_auto_sparsity"),
)


class DemucsSpec(FamilySpec):
    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.demucs.network import HTDemucs

        instruments, target = config.training.instruments, config.training.target_instrument
        kept = slice(instruments.index(target), instruments.index(target) + 1) if target else slice(None)
        least = (self.chunk(config) or config.audio.chunk_size) if config.model.use_train_segment else 2
        return HTDemucs(config.model, len(instruments), kept, least)

    def tiny(self, channels: int) -> dict[str, Any]:
        sizes = {"channels": 8, "depth": 2, "nfft": 256, "dconv_mode": 3, "dconv_depth": 1, "dconv_comp": 2}
        return {"audio_channels": channels, "t_layers": 2, "t_heads": 2, "t_hidden_scale": 1, **sizes}

    def of_network(self, model: "ConfigDict") -> "DemucsSpec":
        last = f"*decoder.{model.depth - 1}"
        axes = {f"{last}.conv_tr.weight": 1, f"{last}.conv_tr.bias": 0, f"{last}.norm2.*": 0}
        return replace(self, stem_axes=axes, trunk=self.trunk if model.t_layers else "encoder")

    def effective_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {
            "channels_time": model.channels_time or model.channels,
            "norm_starts": min(model.norm_starts, model.depth),
        }

    def chunk(self, config: "ConfigDict") -> int | None:
        return config.model.segment and round(config.model.segment * config.audio.sample_rate)

    def settle(self, config: Sections) -> None:
        model, audio = config["model"], config["audio"]
        settle_channels(config, "audio_channels", model["audio_channels"])
        check_rules(model, self._rules(model, len(config["training"]["instruments"])))
        for key in _REFUSED:
            model.pop(key, None)
        if model["segment"]:
            audio["chunk_size"] = audio["chunk_size"] or round(model["segment"] * (audio["sample_rate"] or 44100))

    def _rules(self, model: dict[str, Any], stems: int) -> Rules:
        for key in "multi_freqs", "t_sparse_self_attn", "t_sparse_cross_attn":
            yield key, not model.get(key), "that option is not supported"
        for key in "wiener_iters", "end_iters":  # with `cac` nothing reads them
            yield key, model["cac"] or model.get(key) in (None, 0, -1), "Wiener filtering is not supported"
        yield "segment", (model["segment"] or 1) >= 0.01, "it counts seconds, and must be 0.01 or more"
        yield "nfft", model["nfft"] % 8 == 0, "must be a multiple of 8"
        padded = model["kernel_size"] - 2 * (model["kernel_size"] // 4)
        yield "kernel_size", padded == model["stride"], f"that needs a model.stride of {padded}"
        yield "num_subbands", model["nfft"] // 2 % model["num_subbands"] == 0, "must divide half of model.nfft"
        pairs = list(levels(model))
        yield "depth", len(pairs) == model["depth"], f"no rows are left after {len(pairs)} levels at this model.nfft"
        for spectral, temporal in pairs:
            if temporal.is_bare:
                lengths_meet = model["stride"] ** model["depth"] == model["nfft"] // 4 and model["num_subbands"] == 1
                yield "depth", lengths_meet, "the branches would join at unequal lengths. Lower it, or raise model.nfft"
            else:
                divides = spectral.rows > 0 and spectral.rows % spectral.stride == 0
                yield "depth", divides, f"model.stride does not divide the {spectral.rows} rows of a level"
            narrowest = min(spectral.width, temporal.width)
            yield "dconv_comp", narrowest >= model["dconv_comp"] or not model["dconv_mode"], "leaves no channel"
            if spectral.index >= model["norm_starts"]:
                above = (
                    [it.width for it in pairs[spectral.index - 1]]
                    if spectral.index
                    else [stems * model["audio_channels"]]
                )
                common = math.gcd(spectral.width, temporal.width, *above)
                yield "norm_groups", common % model["norm_groups"] == 0, f"must divide {common}"
        if model["t_layers"]:
            spectral, temporal = pairs[-1]
            dim = model["bottom_channels"] or spectral.width
            yield (
                "channels_time",
                spectral.width == temporal.width,
                "both branches must have the same width at the transformer",
            )
            yield "bottom_channels" if model["bottom_channels"] else "channels", dim % 4 == 0, f"4 must divide {dim}"
            for key in "t_heads", "t_group_norm", "t_norm_in_group":
                yield key, dim % (model[key] or 1) == 0, f"must divide the transformer's width, {dim}"
            yield "t_cape_glob_loc_scale", len(model["t_cape_glob_loc_scale"]) == 3, "must have three values"

    def complete_export(self, exported: Sections, config: "ConfigDict") -> None:
        seconds = (config.inference.chunk_size or config.audio.chunk_size) / config.audio.sample_rate
        exported["training"].setdefault("segment", seconds)
        exported["model"] = self.msst_section  # type: ignore[assignment]

    def recognises(self, shapes: Shapes) -> bool:
        has = partial(has_part, shapes)
        return has("tencoder.0.conv.") and not has(".lstm.")

    def traits(self, shapes: Shapes) -> dict[str, object]:
        depth = count_matches(shapes, r"encoder\.(\d+)\.")
        first, last = shapes.get("tencoder.0.conv.weight"), shapes.get(f"tdecoder.{depth - 1}.conv_tr.bias")
        if not (first and last):
            return {}
        return {
            "model.channels": shapes.get("encoder.0.conv.bias", first)[0],
            "model.depth": depth,
            "model.t_layers": count_matches(shapes, r"crosstransformer\.layers\.(\d+)\."),
            "model.bottom_channels": shapes.get("channel_upsampler.bias", (0,))[0],
            "model.dconv_mode": sum(
                bit for bit, part in ((1, "encoder"), (2, "decoder")) if count_matches(shapes, rf"({part})\.0\.dconv")
            ),
            "the number of instruments": last[0] // first[1],
        }

    def unused_settings(self, config: "ConfigDict") -> Iterator[tuple[str, str]]:
        yield from super().unused_settings(config)
        model = config.model
        rules = (
            (not model.t_layers, "model.t_* model.bottom_channels", "there is no transformer"),
            (model.t_emb != "cape", "model.t_cape_*", "model.t_emb is not cape"),
            (model.t_emb != "scaled", "model.t_max_positions", "model.t_emb is not scaled"),
            (model.t_norm_in, "model.t_norm_in_group", "model.t_norm_in is true"),
            (not model.t_norm_first, "model.t_norm_out", "model.t_norm_first is false"),
            (model.norm_starts >= model.depth, "model.norm_groups", "model.norm_starts is past the last level"),
            (not model.dconv_mode, "model.dconv_depth model.dconv_comp model.dconv_init", "model.dconv_mode is 0"),
            (not model.rewrite, "model.context model.context_enc", "model.rewrite is false"),
            (not model.freq_emb, "model.emb_*", "model.freq_emb is 0"),
        )
        yield from ((keys, reason) for applies, keys, reason in rules if applies)


SPECS = {
    "htdemucs": DemucsSpec(
        options=Section(_UNETS | _TRANSFORMER, kept=_REFUSED, dead=_DEAD),
        msst_section="htdemucs",
        msst_keys={
            "training.segment": "model.segment",
            "training.channels": "model.audio_channels",
            "training.samplerate": "audio.sample_rate",
        },
        window="flat",
        builds_every_instrument=True,
        default_loss="masked_loss",
        trunk="crosstransformer",
        blocks=("EncoderLayer", "DecoderLayer", "TransformerLayer"),
        # Queries, keys and values share one bare parameter, so they get no adapter.
        lora_targets=("crosstransformer.*", "*coder.*.conv", "*.rewrite"),
    )
}
FILES = OwnFiles(stand_ins=files.STAND_INS, config_in=partial(files.config_in, options=SPECS["htdemucs"].options))
