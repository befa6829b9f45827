"""The type `conformer`. The defaults are the published size."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from stemsmith.models.options import Help, check_rules, check_stft, initial_mask, settle_channels, settle_outputs
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, count_matches, has_part
from stemsmith.utils.fields import Field, Section, boolean, integer, setting

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn

_STFT = {
    "n_fft": Field(integer(2), 4096, help=Help.FFT),
    "hop_length": Field(integer(), 1024, help=Help.HOP),
    "win_length": Field(
        integer(2),
        help="The length of the STFT's window, in samples. It must not exceed `n_fft`, which it equals if left out.",
    ),
    "center": Field(boolean, True, help="Centre the STFT's frames. It must be true, or the STFT cannot be inverted."),
}
_OPTIONS = {
    "in_channels": Field(integer(1, 2), 2, help=Help.CHANNELS),
    "sources": Field(integer(), help=Help.STEMS),
    "embed_dim": Field(integer(), 512, help="The width of a token."),
    "depth": Field(integer(), 8, help="The number of conformer blocks."),
    "heads": Field(integer(), 8, help=Help.HEADS),
    "dim_head": Field(integer(), 64, help="The size of each attention head."),
    "ff_mult": Field(integer(), 4, help=Help.FEED_FORWARD),
    "conv_expansion_factor": Field(integer(), 2, help=Help.CONVOLUTION),
    "conv_kernel_size": Field(integer(), 31, help="The kernel size of each block's convolution."),
    RECOMPUTE: setting(boolean, False, export="never", help=Help.RECOMPUTE),
    **_STFT,
}
# The bins follow from the FFT, and MSST never passes the dropouts on to its blocks.
_DEAD = ("freq_bins", "attn_dropout", "ff_dropout", "conv_dropout")


class ConformerSpec(FamilySpec):
    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.conformer.network import Conformer

        network = Conformer(config.model)
        if mask := initial_mask(config.training):
            network.start_near(mask)
        return network

    def tiny(self, channels: int) -> dict[str, Any]:
        sizes = {"embed_dim": 16, "depth": 1, "heads": 2, "dim_head": 8, "conv_kernel_size": 3}
        return {"in_channels": channels, "n_fft": 256, "hop_length": 128, **sizes}

    def settle(self, config: Sections) -> None:
        model = config["model"]
        model["sources"] = len(settle_outputs(config, "sources", model["sources"]))
        settle_channels(config, "in_channels", model["in_channels"])
        check_stft(model, "n_fft", "win_length" if model["win_length"] else "n_fft", "hop_length")
        check_rules(model, [("center", model["center"], "only a centred STFT can be inverted under a Hann window")])

    def effective_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"win_length": model.win_length or model.n_fft}

    def complete_export(self, exported: Sections, config: "ConfigDict") -> None:
        exported["model"]["freq_bins"] = config.model.n_fft // 2 + 1

    def recognises(self, shapes: Shapes) -> bool:
        return has_part(shapes, "core.input_proj_stft.")

    def traits(self, shapes: Shapes) -> dict[str, object]:
        first, last = shapes.get("core.input_proj_stft.weight"), shapes.get("core.output_proj.weight")
        if not (first and last):
            return {}
        return {
            "model.embed_dim": first[0],
            "model.depth": count_matches(shapes, r"core\.model\.layers\.(\d+)\."),
            "model.sources": last[0] // first[1] // 2,
            "the bins of all channels": first[1],
        }

    def unused_settings(self, config: "ConfigDict") -> Iterator[tuple[str, str]]:
        yield "training.feature_init", "not for this network"


SPECS = {
    "conformer": ConformerSpec(
        options=Section(_OPTIONS, dead=_DEAD),
        msst_keys={f"stft.{key}": f"model.{key}" for key in _STFT},
        stems_key="sources",
        default_loss="masked_loss",
        trunk="core.model",
        blocks=("RelativeConformerBlock",),
        stem_axes={"core.output_proj.*": 0},
        stem_rounds=2,  # the real parts, then the imaginary ones
        lora_targets=("core.model.*",),
    )
}
