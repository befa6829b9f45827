"""The type `gaborformer`. The defaults are those of the published weights."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from stemsmith.models.band_split import front_ends
from stemsmith.models.blocks.gabor_layout import PUBLISHED_LENGTH
from stemsmith.models.gaborformer import files
from stemsmith.models.gaborformer.plans import parse_plan
from stemsmith.models.options import DEFAULT_LOSS_OPTIONS, Help, check_rules
from stemsmith.models.own_files import OwnFiles
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, Weights, count_matches, has_part
from stemsmith.utils.fields import Field, Section, boolean, integer, setting
from stemsmith.utils.log import log

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn

_OPTIONS = {
    **front_ends.OPTIONS,
    "bands": Field(
        parse_plan,
        "budget10-mid-2k65",
        help="The name of a band plan, or a list of the edges between the bands. `budget10` has 84 bands, "
        "`budget10-mid` 115 and `budget10-mid-2k65` 131. The first number is the least width of a band, so a "
        "larger one gives fewer.",
    ),
    "length": Field(
        integer(256, 2**24),
        PUBLISHED_LENGTH,
        help="The input length, in samples, that decides how many values each Gabor window has in a frame. It "
        "shapes the weights, and is the default of `audio.chunk_size`.",
    ),
    "dim": Field(integer(), 512, help="The width of a token."),
    "depth": Field(integer(), 16, help="The number of layers. Each has one block along time and one along frequency."),
    "heads": Field(integer(), 8, help=Help.HEADS),
    "dim_head": Field(integer(), 64, help="The size of each attention head. It must be even."),
    "mask_depth": Field(integer(), 2, help="The number of linear layers in each mask head."),
    "mask_mult": Field(
        integer(),
        1,
        help="The hidden width of a mask head, as a multiple of `dim`. It has no effect if `mask_depth` is 1.",
    ),
    RECOMPUTE: setting(boolean, False, export="if set", help=Help.RECOMPUTE),
    **DEFAULT_LOSS_OPTIONS,
    "multi_stft_hop_size": setting(
        integer(),
        64,
        help="The smallest hop of the default loss's STFTs. Above that, each hop is a quarter of its window. Each "
        "FFT is the size of its window.",
    ),
    # The STFT whose bins the published Gabor transform has up to 4 kHz.
    "stft_n_fft": Field(integer(2), 4096, help="The FFT size of the STFT. It has no effect with a Gabor front end."),
    "stft_win_length": Field(integer(2), 4096, help=front_ends.WINDOW_HELP),
    "stft_hop_length": Field(integer(), 1024, help=front_ends.HOP_HELP),
}


class GaborformerSpec(FamilySpec):
    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.gaborformer.network import build

        return build(config)

    def tiny(self, channels: int) -> dict[str, Any]:
        front_end = {"frontend": "lin86-cq15k-bw345-u2k200@hop128@timeinv@read87", "bands": [200, 1000, 4000]}
        return front_end | {"dim": 16, "depth": 1, "heads": 2, "dim_head": 8}

    def settle(self, config: Sections) -> None:
        model, audio = config["model"], config["audio"]
        front_ends.settle(config, default="gabor")
        check_rules(model, [("dim_head", model["dim_head"] % 2 == 0, "rotary embedding needs an even number")])
        audio["chunk_size"] = audio["chunk_size"] or model["length"]

    def effective_options(self, model: "ConfigDict") -> dict[str, Any]:
        return front_ends.effective_options(model)

    def complete_export(self, exported: Sections, config: "ConfigDict") -> None:
        log.warning("MSST and audio-separator cannot run this export, as they have no Gaborformer.")

    def loss_options(self, model: "ConfigDict") -> dict[str, Any]:
        """As its author trains: each resolution's FFT is the size of its window, and its hop a quarter of that."""
        return {"coarse_hops": True, "stft_n_fft": 2}

    def convert_weights(self, weights: Weights, network: "nn.Module", trained: "ConfigDict | None") -> Weights:
        if trained is None or not {"frontend", "bands", "mask_depth"} <= set(trained):
            return weights
        from stemsmith.models.band_split.network import BandSplitNetwork
        from stemsmith.models.gaborformer.refining import refined

        inner = next((module for module in network.modules() if isinstance(module, BandSplitNetwork)), None)
        return refined(weights, inner, trained) if inner else weights  # an edit may have wrapped it

    def recognises(self, shapes: Shapes) -> bool:
        return has_part(shapes, "band_split.0.0.gamma") and has_part(shapes, "mask_estimators.0.0.0.0.weight")

    def traits(self, shapes: Shapes) -> dict[str, object]:
        if len(first_band := shapes.get("band_split.0.1.weight", ())) != 2:
            return {}
        count = partial(count_matches, shapes)
        traits: dict[str, object] = {
            "model.dim": first_band[0],
            "model.depth": count(r"layers\.(\d+)\."),
            "model.mask_depth": count(r"mask_estimators\.0\.0\.0\.(\d+)\."),
            "the number of stems": count(r"mask_estimators\.(\d+)\."),
            "the number of bands (model.bands)": count(r"band_split\.(\d+)\."),
            **front_ends.traits(shapes),
        }
        if traits["model.mask_depth"] != 1 and (hidden := shapes.get("mask_estimators.0.0.0.0.weight")):
            traits["model.mask_mult"] = hidden[0] // max(1, first_band[0])
        gains = (shape for name, shape in shapes.items() if name.startswith("band_split.") and name.endswith("gamma"))
        traits["the width of a frame (model.frontend, model.length, the channels)"] = sum(map(sum, gains))
        return traits

    def unused_settings(self, config: "ConfigDict") -> Iterator[tuple[str, str]]:
        yield from front_ends.unused_settings(config.model)
        if front_ends.is_gabor(config.model):
            yield "model.stft_n_fft", "model.frontend is a Gabor transform"
        if config.model.mask_depth == 1:
            yield "model.mask_mult", "a mask head has no hidden layer"


SPECS = {
    "gaborformer": GaborformerSpec(
        options=Section(_OPTIONS),
        window="padded_triangle",
        trunk="layers",
        blocks=("TransformerBlock",),
        recomputes_itself=True,
        heads="mask_estimators",
        lora_targets=("layers.*",),
    )
}
FILES = OwnFiles(config_in=files.config_in)
