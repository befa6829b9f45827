"""The optimizers that a config can name. Free of torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class OptimizerKind:
    code: str
    """Its class. The config's `optimizer` section holds the keyword arguments."""
    extra: str | None = None
    """The optional install that brings it."""
    running: tuple[str, ...] = ()
    """Keys of its parameter groups that are state, not settings."""
    fuses: bool = False
    moments: float = 2
    """Its state, in multiples of the weights."""
    shards: bool = True
    """Whether it can update a slice of a tensor, and its state be cut and joined again."""


OPTIMIZERS = {
    "adam": OptimizerKind("torch.optim:Adam", fuses=True),
    "adamw": OptimizerKind("torch.optim:AdamW", fuses=True),
    "radam": OptimizerKind("torch.optim:RAdam"),
    "rmsprop": OptimizerKind("torch.optim:RMSprop", moments=1),
    "sgd": OptimizerKind("torch.optim:SGD", moments=0),
    "muon": OptimizerKind("stemsmith.training.optim.muon:Muon"),
    "prodigy": OptimizerKind(
        "prodigyopt:Prodigy", "prodigy", running=("d", "d_max", "d_numerator", "k"), moments=4, shards=False
    ),
    "adamw8bit": OptimizerKind("bitsandbytes.optim:AdamW8bit", "8bit", moments=0.5, shards=False),
}

MORE_MOMENTS = ("amsgrad", "centered", "momentum")
"""Options of torch's optimizers that each add to the state when on."""

MUON_GROUPS: dict[str, dict[str, Any]] = {
    "muon_group": {"momentum": 0.95, "nesterov": True, "ns_steps": 5, "use_adjusted_lr": False, "weight_decay": 0.0},
    "adam_group": {"betas": (0.9, 0.95), "eps": 1e-10, "weight_decay": 0.0},
}
MUON_SECTIONS = ("muon_modules", *MUON_GROUPS)
"""The keys of `optimizer` that only Muon reads."""


def options_in_use(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """For Muon its two groups, each with those of the outer options that it has.

    Other optimizers pass over Muon's sections, so that a recipe's do not stand in the way of a `--set`.
    """
    if name != "muon":
        return {key: it for key, it in options.items() if key not in MUON_SECTIONS}
    return {
        group: {key: options[key] for key in own if key in options} | (options.get(group) or {})
        for group, own in MUON_GROUPS.items()
    }
