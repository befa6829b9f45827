"""MDX23C's one type. The defaults are the published size."""

import re
from typing import TYPE_CHECKING, Any

from stemsmith.models.mdx23c.norm_names import norm_groups
from stemsmith.models.options import Help, Rules, check_rules, check_stft, count_chunk_in_frames
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, count_matches, has_part
from stemsmith.utils.fields import Field, Section, boolean, integer, keyword, setting, several, text
from stemsmith.utils.log import log

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn


def _norm(value: Any) -> str:
    name = text(value).strip()
    if name in ("BatchNorm", "InstanceNorm") or norm_groups(name):
        return name
    if "GroupNorm" in name:
        raise ValueError("GroupNorm with its number of groups, such as GroupNorm8")
    if name.lower() not in ("identity", "none"):
        log.warning(f"model.norm is {name}, which as in MSST means no norm. Try InstanceNorm, BatchNorm or GroupNorm8.")
    return "Identity"


def _activation(value: Any) -> str:
    if not re.fullmatch(r"gelu|relu|elu(\d+\.?\d*|\.\d+)?", name := keyword(value)):
        raise ValueError("gelu, relu, or elu with its alpha, such as elu1.0")
    return "elu1.0" if name == "elu" else name


_OPTIONS = {
    "n_fft": Field(integer(2), 8192, help="The size of the STFT's FFT and window."),
    "hop_length": Field(integer(), 1024, help=Help.HOP),
    "dim_f": Field(
        integer(),
        4096,
        help="The number of bins that the network sees. Higher bins come out silent. It must be a multiple of "
        "`num_subbands` times the total downscaling along frequency.",
    ),
    "num_subbands": Field(
        integer(), 4, help="The bins are cut into this many subbands, which are stacked as channels."
    ),
    "num_channels": Field(
        integer(), 128, help="The width of the first level. The number of audio channels is `audio.num_channels`."
    ),
    "growth": Field(integer(0), 128, help="The width that each level adds."),
    "num_scales": Field(integer(1, 12), 5, help="The number of levels."),
    "scale": Field(
        several(integer(), tuple),
        (2, 2),
        help="Each level's downscaling along time and along frequency. The frames are padded to fit.",
    ),
    "num_blocks_per_scale": Field(integer(), 2, help="The number of blocks at each level."),
    "bottleneck_factor": Field(
        integer(),
        4,
        help="The factor by which the linear layers narrow the bins. It must not exceed the number of bins at the "
        "lowest level.",
    ),
    "norm": Field(
        _norm,
        "InstanceNorm",
        none_is_text=True,
        help="The norm: `InstanceNorm`, `BatchNorm`, `None`, or `GroupNorm` with a number of groups, such as "
        "`GroupNorm8`. As in MSST, any other word means no norm, and Stemsmith warns of it.",
    ),
    "act": Field(
        _activation, "gelu", help="The activation: `gelu`, `relu`, or `elu` with its alpha, such as `elu1.0`."
    ),
    RECOMPUTE: setting(boolean, False, export="never", help=Help.RECOMPUTE),
}


class MDX23CSpec(FamilySpec):
    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.mdx23c.network import MDX23C

        stems = 1 if config.training.target_instrument else len(config.training.instruments)
        return MDX23C(config.model, config.audio.num_channels, stems)

    def tiny(self, channels: int) -> dict[str, Any]:
        sizes = {"num_channels": 16, "growth": 8, "num_scales": 1, "num_blocks_per_scale": 1}
        return {"n_fft": 256, "hop_length": 128, "dim_f": 128, "num_subbands": 2, **sizes}

    def settle(self, config: Sections) -> None:
        check_stft(config["model"], "n_fft", "n_fft", "hop_length")
        check_rules(config["model"], self._rules(config["model"]))

    def _rules(self, model: dict[str, Any]) -> Rules:
        yield "scale", len(model["scale"]) == 2, "must have two values: along time, and along frequency"
        bins, step = model["n_fft"] // 2 + 1, model["num_subbands"] * model["scale"][1] ** model["num_scales"]
        yield "dim_f", model["dim_f"] <= bins, f"an FFT of {model['n_fft']} has only {bins} bins"
        yield "dim_f", model["dim_f"] % step == 0, f"the subbands and the scales need a multiple of {step}"
        lowest = model["dim_f"] // step
        yield "bottleneck_factor", model["bottleneck_factor"] <= lowest, f"the lowest level has only {lowest} bins"
        groups = norm_groups(model["norm"]) or 1
        for key in "num_channels", "growth":
            yield key, model[key] % groups == 0, f"{model['norm']} needs a multiple of {groups}"

    def complete_export(self, exported: Sections, config: "ConfigDict") -> None:
        count_chunk_in_frames(exported, config, config.model.hop_length)

    def uvr_type(self, config: "ConfigDict") -> str | None:
        return "MDX23C"

    def recognises(self, shapes: Shapes) -> bool:
        return has_part(shapes, "encoder_blocks.0.tfc_tdf.")

    def traits(self, shapes: Shapes) -> dict[str, object]:
        first, last = shapes.get("first_conv.weight"), shapes.get("final_conv.2.weight")
        if not (first and last and (down := shapes.get("encoder_blocks.0.downscale.conv.2.weight"))):
            return {}
        return {
            "model.num_channels": first[0],
            "model.growth": down[0] - first[0],
            "model.num_scales": count_matches(shapes, r"encoder_blocks\.(\d+)\."),
            "model.num_blocks_per_scale": count_matches(shapes, r"bottleneck_block\.blocks\.(\d+)\."),
            "the number of stems": last[0] // first[1],
        }


SPECS = {
    "mdx23c": MDX23CSpec(
        options=Section(_OPTIONS, dead=("name",)),  # UVR's configs name a checkpoint there
        msst_keys={f"audio.{key}": f"model.{key}" for key in ("n_fft", "hop_length", "dim_f")},
        default_loss="masked_loss",
        trunk="decoder_blocks",
        blocks=("TfcTdfBlock",),
        stem_axes={"final_conv.2.weight": 0},
    )
}
