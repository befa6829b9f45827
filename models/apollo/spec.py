"""The type `apollo`. The defaults are the published size."""

from typing import TYPE_CHECKING, Any

from stemsmith.models.apollo import files
from stemsmith.models.apollo.bands import BANDS, HEADS, fft_size
from stemsmith.models.options import Help, Rules, check_rules
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, Weights, has_part
from stemsmith.utils.fields import Field, Section, boolean, integer, setting
from stemsmith.utils.log import log

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn

_OPTIONS = {
    "sr": Field(
        integer(1, 768_000),
        help="The sample rate at which `win` is converted to samples. If left out, it is `audio.sample_rate`.",
    ),
    "win": Field(
        integer(1, 1000),
        files.MILLISECONDS,
        help="The STFT's window in milliseconds, which must come to 160 samples or more. The hop is half of it.",
    ),
    "feature_dim": Field(integer(2 * HEADS, 2048), 256, help="The width of a token. It must be a multiple of 16."),
    "layer": Field(integer(1, 64), 6, help="The number of layers."),
    "residual": Field(
        boolean,
        told_by_weights=True,
        export=lambda config: config.model.residual,
        help="Pass the input through and only add to it. A new network then starts by changing nothing, whereas "
        "the published design must first learn to rebuild its input. MSST lacks it. If left out, the "
        "checkpoint's weights decide, and a new model gets false.",
    ),
    RECOMPUTE: setting(boolean, False, export="never", help=Help.RECOMPUTE),
}


class ApolloSpec(FamilySpec):
    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.apollo.network import Apollo

        model = config.model
        return Apollo(
            n_fft=fft_size(model.sr, model.win),
            dim=model.feature_dim,
            depth=model.layer,
            channels=config.audio.num_channels,
            stems=len(_outputs(config)),
            residual=bool(model.residual),
        )

    def tiny(self, channels: int) -> dict[str, Any]:
        return {"win": 6, "feature_dim": 16, "layer": 1}

    def settle(self, config: Sections) -> None:
        model, audio = config["model"], config["audio"]
        model["sr"] = model["sr"] or audio["sample_rate"] or files.RATE
        audio["sample_rate"] = audio["sample_rate"] or model["sr"]
        check_rules(model, _rules(model))

    def effective_options(self, model: "ConfigDict") -> dict[str, Any]:
        return {"residual": bool(model.residual)}

    def complete_export(self, exported: Sections, config: "ConfigDict") -> None:
        if config.model.residual or len(_outputs(config)) > 1:
            lacks = "model.residual" if config.model.residual else "several outputs"
            log.warning(f"MSST cannot run this export, as it has no Apollo with {lacks}.")

    def convert_weights(self, weights: Weights, network: "nn.Module", trained: "ConfigDict | None") -> Weights:
        prefix = files.TRAINER_PREFIX
        inner = {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
        return inner or weights

    def recognises(self, shapes: Shapes) -> bool:
        return has_part(shapes, "net.0.band_net.MLP_output.") and has_part(shapes, "net.0.seq_net.blocks.")

    def options_in(self, shapes: Shapes) -> dict[str, Any]:
        return {"residual": True} if has_part(shapes, "input_gain") else {}

    def traits(self, shapes: Shapes) -> dict[str, object]:
        sizes, head = files.sizes_in(shapes), shapes.get("output.0.1.weight")
        if not (sizes and head):
            return {}
        return {
            "model.feature_dim": sizes["feature_dim"],
            "model.layer": sizes["layer"],
            "model.residual": "input_gain" in shapes,
            "the number of bins, by model.sr and model.win,": sizes["bins"],
            "the number of outputs": head[0] // max(1, 2 * (shapes["BN.0.1.weight"][1] - 1)),
        }


def _outputs(config: "ConfigDict") -> list[str]:
    return [config.training.target_instrument] if config.training.target_instrument else config.training.instruments


def _rules(model: dict[str, Any]) -> Rules:
    n_fft, dim_head = fft_size(model["sr"], model["win"]), model["feature_dim"] // HEADS
    yield "win", n_fft >= 2 * BANDS, f"counts milliseconds at model.sr, and must give {2 * BANDS} samples or more"
    yield "feature_dim", dim_head % 2 == 0, f"rotary needs an even size for each head. Use a multiple of {2 * HEADS}"


SPECS = {
    "apollo": ApolloSpec(
        options=Section(_OPTIONS),
        default_loss="masked_loss",
        trunk="net",
        blocks=("BandTransformer", "TimeConvolution"),
        stem_axes={"output.*.1.*": 0},
        stem_rounds=2,  # the values, then their gates
        lora_targets=("net.*",),
    )
}
FILES = files.FILES
