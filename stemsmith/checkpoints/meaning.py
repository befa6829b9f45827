"""Whether a config runs a checkpoint's weights as they were trained."""

from operator import attrgetter
from typing import Any

from ml_collections import ConfigDict

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.config.loading import changed_options, resolve_config
from stemsmith.config.schema import keys_of_the_weights
from stemsmith.config.stems import network_stems, output_stems
from stemsmith.models.factory import CUSTOM, spec_for
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import plain
from stemsmith.utils.log import log

# These may differ and still mean the same. Building the network asks for its edit.
_CHECKED_APART = ("training.instruments", "training.target_instrument", "training.model_type", "training.own_edit")


def require_same_network(checkpoint: Checkpoint, config: ConfigDict) -> None:
    """For an adapter, whose base is loaded tolerantly, so that shapes would not tell."""
    trained = resolve_config(checkpoint.config) if checkpoint.config else config
    for key, (before, now) in _changed_network(trained, config).items():
        raise UserError(f"{checkpoint.path} was trained with {key} {before}, not {now}. Undo the change.")
    require_same_meaning(checkpoint, config)


def require_same_meaning(checkpoint: Checkpoint, config: ConfigDict) -> None:
    """Only the author of a network of the user's own knows which of its options are safe, so those get a warning."""
    if not checkpoint.config:
        return
    trained = resolve_config(checkpoint.config)
    is_own = trained.training.model_type == CUSTOM
    if changes := changes_between(trained, config, network=not is_own):
        raise UserError(
            f"{checkpoint.path} was trained with another config ({changes}), so the stems would be wrong. The "
            "checkpoint contains its config, so leave out --config_path, or undo the change."
        )
    if changes := changes_between(trained, config):
        log.warning(f"{checkpoint.path} was trained with another config ({changes}), so the stems may be wrong.")


def changes_between(trained: ConfigDict, config: ConfigDict, stems: bool = True, network: bool = True) -> str:
    """Where `config` would not run these weights as they were trained. Empty if nowhere."""
    # Of a network that has weights for all instruments, any one can be the target.
    stems_of = output_stems if trained.training.target_instrument else network_stems
    pairs = {"the stems": [[name.casefold() for name in stems_of(it)] for it in (trained, config)]} if stems else {}
    for key in keys_of_the_weights():
        if key not in _CHECKED_APART:
            pairs[key] = plain([*map(attrgetter(key), (trained, config))])
    if network:
        pairs |= _changed_network(trained, config)
    return "; ".join(f"{name}: {before}, not {now}" for name, (before, now) in pairs.items() if before != now)


def _changed_network(trained: ConfigDict, config: ConfigDict) -> dict[str, list[Any]]:
    """What differs, with both values. The option that counts the stems is left out, as their names say more."""
    types = [trained.training.model_type, config.training.model_type]
    if types[0] != types[1]:
        return {} if CUSTOM in types else {"the model type": types}  # a user's class may be the same network
    keys = [key for key in changed_options(trained, config) if key != spec_for(types[0]).stems_key]
    return {f"model.{key}": plain([trained.model.get(key), config.model.get(key)]) for key in keys}
