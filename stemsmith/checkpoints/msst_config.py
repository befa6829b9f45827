"""A config in the form that MSST reads: spelt its way, with the keys that it has no default for."""

from typing import Any

from ml_collections import ConfigDict

from stemsmith.config.loading import plain, separation_chunk
from stemsmith.config.model_types import CUSTOM
from stemsmith.config.schema import MUON_SECTIONS, TRAINING
from stemsmith.config.stems import remainder_name
from stemsmith.data.index.stem_names import OTHER

_TRAINING = (
    *("model_type", "instruments", "target_instrument", "other_fix", "normalize", "use_amp"),
    *("num_epochs", "num_steps", "batch_size", "gradient_accumulation_steps", "grad_clip", "ema_momentum"),
    *("optimizer", "lr", "patience", "reduce_factor", "num_warmup_steps", "restart_cycle_epochs"),
    *("q", "coarse_loss_clip"),
)
_SCHEDULERS = ("linear_scheduler", "cosine_scheduler")  # beside its default
# Left out, as other tools and older copies of these networks do not know the keys.
_LATER_DEFAULTS = (
    *(("use_pope", False), ("zero_dc", True), ("skip_connection", False)),
    *(("use_torch_checkpoint", False), ("mlp_expansion_factor", 4)),
)


def for_msst(config: ConfigDict) -> dict[str, Any]:
    ours = _without_nulls(plain(config))
    training = {"q": 0.95, "coarse_loss_clip": True, "target_instrument": None} | ours["training"]
    scheduler = {"scheduler": training["scheduler"]} if training["scheduler"] in _SCHEDULERS else {}
    is_ours = training["model_type"] != CUSTOM
    model = {key: it for key, it in ours["model"].items() if not (is_ours and (key, it) in _LATER_DEFAULTS)}
    exported = {
        "audio": ours["audio"],
        # Its constructors check that these are tuples.
        "model": {key: tuple(it) if isinstance(it, list) else it for key, it in model.items()},
        "training": {key: training[key] for key in _TRAINING} | scheduler | _only_ours(training),
        "inference": ours["inference"],
        "augmentations": ours["augmentations"],
    }
    if is_ours:  # audio-separator counts its chunk in frames
        exported["inference"]["dim_t"] = separation_chunk(config) // config.model.stft_hop_length + 1
    if training["target_instrument"] and len(training["instruments"]) > 2:
        _reduce_to_a_pair(exported, config)
    if training["optimizer"] == "muon":
        given = ours["optimizer"]
        ours["optimizer"] = {
            name: {key: given[key] for key in shared if key in given} | given.get(name, {})
            for name, shared in (("muon_group", ["weight_decay"]), ("adam_group", ["weight_decay", "betas", "eps"]))
        }
    else:
        ours["optimizer"] = {key: it for key, it in ours["optimizer"].items() if key not in MUON_SECTIONS}
    return exported | {name: ours[name] for name in ("optimizer", "loss_multistft") if ours[name]}


def _only_ours(training: dict[str, Any]) -> dict[str, Any]:
    """Other tools pass over these, and a later fine-tune here needs them."""
    keys = ("loss", "loss_coefs", "stem_weights", "bypass_filter", "stem_files")
    return {key: it for key in keys if (it := training.get(key)) not in (None, TRAINING.fields[key].default)}


def _reduce_to_a_pair(exported: dict[str, Any], config: ConfigDict) -> None:
    """audio-separator names the remainder after the second instrument, so the others become one, of their files."""
    training, target, remainder = exported["training"], config.training.target_instrument, remainder_name(config)
    others = [name for name in training["instruments"] if name != target]
    listed = {name.casefold(): patterns for name, patterns in training.get("stem_files", {}).items()}
    files = [it for name in others for it in (name, *listed.get(name.casefold(), ()))]
    own = {target: listed[target.casefold()]} if target.casefold() in listed else {}
    if config.training.other_fix and OTHER in map(str.casefold, training["instruments"]):
        (own.setdefault(target, []) if target.casefold() == OTHER else files).append("*")
    # A catch-all must come last.
    stem_files = sorted((own | {remainder: files}).items(), key=lambda it: "*" in it[1])
    training |= {"instruments": [target, remainder], "stem_files": dict(stem_files), "other_fix": False}
    training.pop("stem_weights", None)
    exported["augmentations"] = {key: it for key, it in exported["augmentations"].items() if key not in others}


def _without_nulls(section: dict[str, Any]) -> dict[str, Any]:
    """MSST asks whether a key is there, not whether it is set."""
    return {key: _without_nulls(it) if isinstance(it, dict) else it for key, it in section.items() if it is not None}
