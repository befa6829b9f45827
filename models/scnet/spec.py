"""SCNet's three types. The plain and the masked one share a config, so only their weights tell them apart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from stemsmith.models.options import Help, Rules, check_rules, check_stft, initial_mask, settle_channels, settle_outputs
from stemsmith.models.own_files import OwnFiles
from stemsmith.models.scnet import files
from stemsmith.models.scnet.levels import levels
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, count_matches, has_part
from stemsmith.utils.fields import (
    Field,
    Section,
    boolean,
    fraction,
    integer,
    positive,
    probability,
    setting,
    several,
    text,
)

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn

_OPTIONS = {
    "sources": setting(several(text, tuple), help=Help.SOURCES),
    "audio_channels": Field(integer(1, 2), 2, help=Help.CHANNELS),
    "dims": Field(
        several(integer(), tuple),
        (4, 32, 64, 128),
        help="The number of features of the input, then of each level. The first must be twice `audio_channels`.",
    ),
    "nfft": Field(integer(2), 4096, help="The FFT size of the STFT. It must be even."),
    "hop_size": Field(integer(), 1024, help=Help.HOP),
    "win_size": Field(integer(2), 4096, help=Help.WINDOW),
    "normalized": Field(boolean, True, help=Help.NORMALIZED),
    "band_SR": Field(
        several(probability, tuple),
        (0.175, 0.392, 0.433),
        help="The shares of each level's bins that go to the low, middle and high band. The high band takes what "
        "the other two leave, and no band may be empty.",
    ),
    "band_stride": Field(
        several(integer(), tuple), (1, 4, 16), help="The downsampling of the low, middle and high band at each level."
    ),
    "band_kernel": Field(
        several(integer(), tuple),
        (3, 4, 16),
        help="The kernel size along frequency for each of the three bands. It must cover the band at its stride.",
    ),
    "conv_depths": Field(
        several(integer(0), tuple),
        (3, 2, 1),
        help="The number of residual convolutions along time for each of the three bands.",
    ),
    "compress": Field(
        positive,
        4,
        help="The hidden width of the residual convolutions is the level's width divided by this. That must leave "
        "at least one channel.",
    ),
    "conv_kernel": Field(integer(), 3, help="The kernel size of the residual convolutions. It must be odd."),
    "num_dplayer": Field(
        integer(2), 6, help="The number of dual-path layers. It must be even, as every second layer undoes an FFT."
    ),
    "expand": Field(
        integer(),
        1,
        help="The hidden size of each LSTM, as a multiple of its input size. It has no effect on `scnet_tran`.",
    ),
    RECOMPUTE: setting(boolean, False, export="never", help=Help.RECOMPUTE),
}
_TRANSFORMER = {
    "tran_rotary_embedding_dim": Field(
        integer(2),
        64,
        help="How many of a head's features the rotary embedding turns. It must be even, and at most `tran_dim_head`.",
    ),
    "tran_depth": Field(integer(), 1, help="The number of transformer blocks along each axis in each dual-path layer."),
    "tran_heads": Field(integer(), 8, help=Help.HEADS),
    "tran_dim_head": Field(integer(), 64, help="The size of each attention head."),
    "tran_attn_dropout": setting(fraction, 0.0, help=Help.ATTENTION_DROPOUT),
    "tran_ff_dropout": setting(fraction, 0.0, help=Help.FEED_FORWARD_DROPOUT),
}


@dataclass(frozen=True, kw_only=True)
class SCNetSpec(FamilySpec):
    masked: bool = False
    transformer: bool = False

    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.scnet.network import SCNet

        network = SCNet(config.model, masked=self.masked, transformer=self.transformer)
        if self.masked and (mask := initial_mask(config.training)):
            network.start_near(mask)
        return network

    def tiny(self, channels: int) -> dict[str, Any]:
        sizes = {"dims": [2 * channels, 8, 16], "nfft": 128, "win_size": 128, "hop_size": 64, "num_dplayer": 2}
        attention = {"tran_heads": 2, "tran_dim_head": 8, "tran_rotary_embedding_dim": 4} if self.transformer else {}
        return {"audio_channels": channels, "conv_depths": [1, 1, 1], **sizes, **attention}

    def of_network(self, model: "ConfigDict") -> "SCNetSpec":
        last = f"decoder.{len(model.dims) - 2}.1.convtrs.*"
        axes = {f"{last}.weight": 1, f"{last}.bias": 0}
        if self.masked:
            return replace(self, stem_axes=axes | {"mask_layer.2.*": 0}, stem_input_axes={"mask_layer.0.weight": 1})
        return replace(self, stem_axes=axes)

    def settle(self, config: Sections) -> None:
        model = config["model"]
        # As in MSST, only their number counts: the instruments name the outputs.
        model["sources"] = tuple(settle_outputs(config, "sources", model["sources"] and len(model["sources"])))
        settle_channels(config, "audio_channels", model["audio_channels"])
        check_stft(model, "nfft", "win_size", "hop_size")
        check_rules(model, self._rules(model))

    def _rules(self, model: dict[str, Any]) -> Rules:
        dims, features = model["dims"], 2 * model["audio_channels"]
        yield "dims", len(dims) > 1 and dims[0] == features, f"must be {features}, for the channels, and then more"
        for key in ("band_SR", "band_stride", "band_kernel", "conv_depths"):
            yield key, len(model[key]) == 3, "must have three values: low, middle and high"
        yield "nfft", model["nfft"] % 2 == 0, "must be even"
        yield "conv_kernel", model["conv_kernel"] % 2 == 1, "must be odd"
        yield "compress", model["compress"] <= min(dims[1:]), f"must be {min(dims[1:])} or less, to leave a channel"
        yield "num_dplayer", model["num_dplayer"] % 2 == 0, "must be even, as every second layer undoes an FFT"
        for band in (it for bands in levels(model) for it in bands):
            yield "band_SR", band.rows > 0, "leaves a band empty. Change it, or use fewer model.dims"
            yield "band_kernel", band.rows_below > 0 and band.surplus >= 0, "must cover each band at model.band_stride"
        if self.transformer:
            turned, size = model["tran_rotary_embedding_dim"], model["tran_dim_head"]
            yield "tran_rotary_embedding_dim", turned % 2 == 0 and turned <= size, f"must be even, and {size} or less"

    def effective_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"band_SR": model.band_SR[:2]}  # the high band takes what these leave

    def loss_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"spec_stft": (model.nfft, model.hop_size, model.win_size, model.normalized)}

    def recognises(self, shapes: Shapes) -> bool:
        has = partial(has_part, shapes)
        return has(".SDlayer.") and (has("mask_layer."), has(".time_layer.")) == (self.masked, self.transformer)

    def traits(self, shapes: Shapes) -> dict[str, object]:
        depth = count_matches(shapes, r"encoder\.(\d+)\.")
        downs = [shapes.get(f"encoder.{level}.SDlayer.convs.0.weight") for level in range(depth)]
        found, last = [it for it in downs if it], shapes.get(f"decoder.{depth - 1}.1.convtrs.0.bias")
        if not (found and last):
            return {}
        return {
            "model.dims": [found[0][1], *(it[0] for it in found)],
            "model.num_dplayer": count_matches(shapes, r"separation_net\.dp_modules\.(\d+)\.norm_layers"),
            "model.sources' length": last[0] // found[0][1],
        }

    def unused_settings(self, config: "ConfigDict") -> Iterator[tuple[str, str]]:
        yield "training.feature_init" + ("" if self.masked else " training.mask_init"), "not for this network"
        if self.transformer:
            yield "model.expand", "it widens LSTMs, and this type has none"


def _spec(masked: bool = False, transformer: bool = False) -> SCNetSpec:
    return SCNetSpec(
        masked=masked,
        transformer=transformer,
        options=Section(_OPTIONS | _TRANSFORMER, dead=("tran_flash_attn",)) if transformer else Section(_OPTIONS),
        stems_key="sources",
        default_loss="masked_loss",
        trunk="separation_net",
        blocks=("ConvolutionModule", "DualPathLSTM", "DualPathTransformer"),
        lora_skips=("*.to_gates", "first_conv", "mask_layer.*"),
    )


SPECS = {"scnet": _spec(), "scnet_masked": _spec(masked=True), "scnet_tran": _spec(transformer=True)}
FILES = OwnFiles(from_own_layout=files.from_own_layout)
