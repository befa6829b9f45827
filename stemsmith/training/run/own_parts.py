"""A run's config names the user's own parts, so that no later job goes on without them."""

from operator import attrgetter

from ml_collections import ConfigDict

from stemsmith.losses.table import loss_coefs
from stemsmith.models.factory import CUSTOM
from stemsmith.utils.errors import UserError
from stemsmith.utils.own_code import OwnCode, as_flag_value, name_of

_KEYS = {"edit_model": "training.own_edit", "task": "run.own_task", "dataset": "run.own_dataset"}


def names_for_config(own: OwnCode) -> dict[str, object]:
    """Overrides that record which parts the run is given."""
    names: dict[str, object] = {
        key: name_of(code) for flag, key in _KEYS.items() if (code := getattr(own, flag)) is not None
    }
    return names | ({"augmentations.own_effects": list(own.effects)} if own.effects else {})


def require_own_parts(config: ConfigDict, own: OwnCode) -> None:
    for flag in "task", "dataset":
        if (name := attrgetter(_KEYS[flag])(config)) and getattr(own, flag) is None:
            raise UserError(
                f"This run uses your own {flag}, {name}, and no file may name code to import. Pass --{flag} "
                f"package.module:{name}, or in Python {flag}=. To continue without it, add --set {_KEYS[flag]}=null."
            )
    if missing := [name for name in config.augmentations.own_effects or () if name not in own.effects]:
        paths = " ".join(f"package.module:{name}" for name in missing)
        raise UserError(
            f"This run uses your own effect, {', '.join(missing)}, and no file may name code to import. Pass --effect "
            f"{paths}, or in Python effect=. To continue without it, add --set augmentations.own_effects=null."
        )
    if own.task is not None and config.training.shard_model:
        raise UserError(
            "training.shard_model cannot work with --task, as every rank would have to call the same parts of the "
            "network in the same order. Use training.shard_optimizer."
        )
    if own.model is not None and config.training.model_type != CUSTOM and not config.training.own_edit:
        config.training.own_edit = "model"  # It may be any network, whatever type the config names.


def own_flags(config: ConfigDict, own: OwnCode) -> list[str]:
    """The flags that give another job the same code."""
    words = ["--model_type", own.model_type or "package.module:Class"] if config.training.model_type == CUSTOM else []
    for flag in _KEYS:
        if (code := getattr(own, flag)) is not None:
            words += [f"--{flag}", as_flag_value(code)]
    if own.model is not None and config.training.model_type != CUSTOM and own.edit_model is None:
        words += ["--edit_model", "package.module:function"]
    lists = {
        "loss": (own.losses, loss_coefs(config)),
        "effect": (own.effects, own.effects),
        "metrics": (own.metrics, config.run.metrics or own.metrics),
    }
    for flag, (codes, names) in lists.items():
        if codes:
            words += [f"--{flag}", *(as_flag_value(codes.get(name, name)) for name in names)]
    return words
