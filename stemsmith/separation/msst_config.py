"""A config in the form that MSST reads: its keys only, spelt its way, with those that it has no default for."""

from typing import Any

from ml_collections import ConfigDict

from stemsmith.utils.config import plain
from stemsmith.utils.model_types import CUSTOM
from stemsmith.utils.schema import MUON_SECTIONS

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
        "training": {key: training[key] for key in _TRAINING} | scheduler,
        "inference": ours["inference"],
        "augmentations": ours["augmentations"],
    }
    if training["optimizer"] == "muon":
        given = ours["optimizer"]
        ours["optimizer"] = {
            name: {key: given[key] for key in shared if key in given} | given.get(name, {})
            for name, shared in (("muon_group", ["weight_decay"]), ("adam_group", ["weight_decay", "betas", "eps"]))
        }
    else:
        ours["optimizer"] = {key: it for key, it in ours["optimizer"].items() if key not in MUON_SECTIONS}
    return exported | {name: ours[name] for name in ("optimizer", "loss_multistft") if ours[name]}


def _without_nulls(section: dict[str, Any]) -> dict[str, Any]:
    """MSST asks whether a key is there, not whether it is set."""
    return {key: _without_nulls(it) if isinstance(it, dict) else it for key, it in section.items() if it is not None}
