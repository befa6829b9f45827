"""BandIt's two types. They are one network, but for the order of a band's features and the names in their files."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stemsmith.models.options import Help, check_stft, initial_mask, settle_outputs
from stemsmith.models.own_files import OwnFiles
from stemsmith.models.spec import RECOMPUTE, FamilySpec, Sections, Shapes, count_matches, has_part
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import Field, Section, boolean, choice, integer, setting, several, stem_name
from stemsmith.utils.log import log

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import nn


def _fixed(allowed: Any, help: str, why: str = "the only value that is supported") -> Field:
    """An option of the original that is taken at one value only."""
    wanted = "null" if allowed is None else str(allowed).lower()

    def parse(value: Any) -> Any:
        if str(value).lower() != wanted and (allowed, value) != (None, {}):
            raise ValueError(f"{wanted} ({why})")
        return allowed

    return Field(parse, allowed, help=help)


_V2_ONLY = " As in MSST, `bandit` always uses the default, and Stemsmith warns if its config differs."
_BANDS = _fixed("musical", "The layout of the bands. The `musical` one spaces them in pitch.")
_MONO = _fixed(
    1,
    "The number of channels that the network sees at once.",
    "each channel runs on its own, and audio.num_channels counts them",
)
_SHARED = {
    "stems": Field(
        several(stem_name, tuple),
        help="The names of the heads, which are part of the parameters' names. `training.instruments` names their "
        "outputs, in order. If left out, the heads are named after the outputs.",
    ),
    "n_bands": Field(integer(1, 512), 64, help="The number of bands."),
    "fs": Field(integer(1000), 44100, help="The sample rate that the bands are laid out for."),
    "n_sqm_modules": Field(
        integer(1, 128), 12, help="The number of pairs of RNNs, one along time and one along the bands."
    ),
    "emb_dim": Field(integer(), 128, help="The width of a token."),
    "rnn_dim": Field(integer(), 256, help="The hidden size of each RNN."),
    "rnn_type": Field(
        choice("LSTM", "GRU"),
        "LSTM",
        help="The kind of RNN. Published models use `GRU`. On a GPU, both follow the [rules for "
        "RNNs](gradients.md#device-faults-that-are-avoided).",
    ),
    "bidirectional": Field(boolean, True, help="Run each RNN in both directions."),
    "mlp_dim": Field(integer(), 512, help="The width of each head's hidden layer."),
    "hidden_activation": Field(
        choice("Tanh", "ReLU", "LeakyReLU", "ELU", "GELU", "SiLU"),
        "Tanh",
        help="The activation of each head's hidden layer.",
    ),
    "complex_mask": Field(boolean, True, help="Predict a complex mask instead of a real one."),
    "use_freq_weights": Field(boolean, True, help="Average the masks where bands overlap, instead of adding them."),
    "n_fft": Field(integer(4, 2**16), 2048, help=Help.FFT),
    "win_length": Field(integer(2), 2048, help=Help.WINDOW + _V2_ONLY),
    "hop_length": Field(integer(), 512, help=Help.HOP + _V2_ONLY),
    "window_fn": Field(
        choice("hann_window", "hamming_window", "blackman_window", "bartlett_window"),
        "hann_window",
        help="The STFT's window function." + _V2_ONLY,
    ),
    "normalized": Field(boolean, True, help=Help.NORMALIZED + _V2_ONLY),
    "pad_mode": Field(
        choice("constant", "reflect"), "constant", help="How the STFT pads both ends of its input." + _V2_ONLY
    ),
    "hidden_activation_kwargs": _fixed(None, "The original passes these arguments to the heads' activation."),
    "wkwargs": _fixed(None, "The original passes these arguments to the window function."),
    "power": _fixed(None, "The original can raise the spectrogram's magnitudes to this power."),
    "center": _fixed(True, "Centre the STFT's frames."),
    "onesided": _fixed(True, "Keep only the STFT's non-negative frequencies."),
    "normalize_channel_independently": _fixed(False, "The original can normalise each channel of a band by itself."),
}
_V1 = {
    "in_channel": _MONO,
    "band_specs": _BANDS,
    **_SHARED,
    "n_fft": _fixed(2048, Help.FFT, "MSST's version 1 runs at no other size, but bandit_v2 does"),
    "cond_dim": _fixed(0, "The original can condition its heads on a vector of this size."),
    "mult_add_mask": _fixed(False, "The original can predict a term to add as well as a mask."),
    "freeze_encoder": _fixed(
        False,
        "The original can freeze everything but the heads.",
        "use --freeze_layers bsrnn.band_split bsrnn.tf_model",
    ),
    RECOMPUTE: setting(boolean, False, export="never", help=Help.RECOMPUTE),
}
_V2 = {
    "in_channels": _MONO,
    "band_type": _BANDS,
    **_SHARED,
    # The original always does, and its configs' batches need it.
    RECOMPUTE: setting(boolean, True, export="never", help=Help.RECOMPUTE),
}
_IGNORED_BY_V1 = ("win_length", "hop_length", "window_fn", "normalized", "pad_mode")
"""MSST never passes these on to its STFT, so its weights are for the defaults, whatever their config says."""
_DEAD = ("require_no_overlap", "require_no_gap", "treat_channel_as_feature")


@dataclass(frozen=True, kw_only=True)
class BandItSpec(FamilySpec):
    is_v2: bool

    def build(self, config: "ConfigDict") -> "nn.Module":
        from stemsmith.models.bandit.network import BandIt

        network = BandIt(config.model, config.audio.num_channels, self.is_v2)
        if mask := initial_mask(config.training):
            network.start_near(mask)
        return network

    def tiny(self, channels: int) -> dict[str, Any]:
        sizes = {"n_bands": 3, "n_sqm_modules": 1, "emb_dim": 16, "rnn_dim": 8, "mlp_dim": 8}
        stft = {"n_fft": 1024, "win_length": 1024, "pad_mode": "reflect"} if self.is_v2 else {}
        return {"rnn_type": "GRU", RECOMPUTE: False, **sizes, **stft}

    def settle(self, config: Sections) -> None:
        model, audio = config["model"], config["audio"]
        _settle_stems(config)
        audio["sample_rate"] = audio["sample_rate"] or model["fs"]
        for key in () if self.is_v2 else _IGNORED_BY_V1:
            if model[key] != (used := _SHARED[key].default):
                log.warning(
                    f"model.{key} is {model[key]}, but as in MSST, bandit uses {used}. Only bandit_v2 reads it."
                )
                model[key] = used
        check_stft(model, "n_fft", "win_length", "hop_length")

    def complete_export(self, exported: Sections, config: "ConfigDict") -> None:
        from stemsmith.models.blocks.head_keys import head_keys

        exported[self.msst_section]["stems"] = head_keys(config.model.stems)

    def recognises(self, shapes: Shapes) -> bool:
        return has_part(shapes, ".norm_fc_modules.") and has_part(shapes, "bsrnn.band_split.") != self.is_v2

    def traits(self, shapes: Shapes) -> dict[str, object]:
        core = "" if self.is_v2 else "bsrnn."
        rnn = f"{core}tf_model.seqband.0.rnn"
        of_input, of_state = shapes.get(f"{rnn}.weight_ih_l0"), shapes.get(f"{rnn}.weight_hh_l0")
        hidden = next((shape for name, shape in shapes.items() if name.endswith(".hidden.0.weight")), None)
        if not (of_input and of_state and hidden and (window := shapes.get("stft.window"))):
            return {}
        heads = {match[1] for name in shapes if (match := re.match(rf"{self.heads}\.([^.]+)\.", name))}
        return {
            "model.win_length": window[0],
            "model.n_bands": count_matches(shapes, rf"{core}band_split\.norm_fc_modules\.(\d+)\."),
            "model.n_sqm_modules": count_matches(shapes, rf"{core}tf_model\.seqband\.(\d+)\.") // 2,
            "model.emb_dim": of_input[-1],
            "model.rnn_type": {3 * of_state[-1]: "GRU", 4 * of_state[-1]: "LSTM"}.get(of_state[0], "RNN"),
            "model.rnn_dim": of_state[-1],
            "model.bidirectional": f"{rnn}.weight_ih_l0_reverse" in shapes,
            "model.mlp_dim": hidden[0],
            "model.stems": sorted(heads),
        }

    def unused_settings(self, config: "ConfigDict") -> Iterator[tuple[str, str]]:
        yield "training.feature_init", "not for this network"


def _settle_stems(config: Sections) -> None:
    """As in MSST, `stems` names the heads in the files, and the instruments name their outputs, in order."""
    stated = config["model"]["stems"]
    outputs = tuple(settle_outputs(config, "stems", stated and len(stated)))
    heads = config["model"]["stems"] = stated or outputs
    if len(set(heads)) < len(heads):
        raise UserError(f"model.stems names a head twice: {list(heads)}. List each once, or set it to null.")
    for head, stem in zip(heads, outputs, strict=True):
        if head != stem and head in outputs:
            log.warning(
                f"The head that model.stems calls {head} outputs {stem}, because training.instruments has another "
                "order. If you did not intend that, set model.stems to null."
            )
            return


def _spec(is_v2: bool, options: Section) -> BandItSpec:
    core = "" if is_v2 else "bsrnn."
    return BandItSpec(
        is_v2=is_v2,
        options=options,
        msst_section="kwargs" if is_v2 else "model",
        stems_key="stems",
        default_loss="masked_loss",
        trunk=f"{core}tf_model",
        blocks=("ResidualRNN",),
        heads=f"{core}mask_estim",
        lora_targets=(f"{core}tf_model.*",),
    )


def _without_class_name(written: Mapping[str, Any]) -> dict[str, Any] | None:
    """Published configs name the author's class beside their sections. Nothing reads that."""
    for label, section, mark in ("name", "model", "band_specs"), ("cls", "kwargs", "in_channels"):
        if label in written and isinstance(options := written.get(section), Mapping) and mark in options:
            return {name: value for name, value in written.items() if name != label}
    return None


SPECS = {
    "bandit": _spec(False, Section(_V1, dead=(*_DEAD, "normalize_input"))),
    "bandit_v2": _spec(True, Section(_V2, dead=(*_DEAD, "*_precisions"))),
}
FILES = OwnFiles(from_own_layout=_without_class_name)
