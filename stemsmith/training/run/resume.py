"""Continues a run from its last checkpoint, saying what has changed since."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.config.loading import changed_options, resolve_config
from stemsmith.config.schema import properties_of
from stemsmith.data.dataset_types import DATASET_TYPES
from stemsmith.training.optim.schedules import Plateau
from stemsmith.training.progress import steps_per_epoch
from stemsmith.training.run.selection import ModelSelection
from stemsmith.training.run.signature import RunSignature
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import plain
from stemsmith.utils.names import dotted_items, is_within

_ORDER = "the order of "


def require_resumable(checkpoint: Checkpoint, config: ConfigDict) -> None:
    earlier = _config_of(checkpoint)
    changes = _changes(earlier, config).items()
    if refused := [_describe(key, *values) for key, values in changes if not _may_change(key, earlier, config)]:
        raise UserError(
            f"The run in {checkpoint.path.parent} cannot continue with a changed {'; '.join(refused)}. Undo that, or "
            "start a new run in another --results_path."
        )


def restore(checkpoint: Checkpoint, parts: Mapping[str, Any]) -> None:
    saved = checkpoint.extras["training_state"]
    for name, part in parts.items():
        if name in saved:  # EMA or fp16 may have been turned on since
            part.load_state_dict(saved[name])


def take_changes(checkpoint: Checkpoint, selection: ModelSelection, now: RunSignature, is_branch: bool) -> list[str]:
    """Fit the restored state to this job's settings and songs. Returns what the user should know."""
    trainer, fingerprints = selection.trainer, selection.all_songs
    earlier, config = _config_of(checkpoint), trainer.config
    changes = _changes(earlier, config)
    if is_branch:
        changes = {key: values for key, values in changes.items() if properties_of(key).locates != "run"}
    notes = [f"Changed {_describe(key, *values)}" for key, values in changes.items()]
    if "training.lr" in changes:
        trainer.schedule.plateau = Plateau(best=trainer.schedule.plateau.best)  # the new rate, not a reduced one
    if not all(is_within(key, "run") for key in changes):
        selection.alarm.streak = 0  # the new settings get their chance
    before = RunSignature(**checkpoint.extras["training_state"]["circumstances"])
    if before.global_batch != now.global_batch:
        notes.append(f"The global batch changes from {before.global_batch} to {now.global_batch} examples a step.")
    if (length := steps_per_epoch(earlier)) != steps_per_epoch(config) and not DATASET_TYPES[
        config.run.dataset_type
    ].every_chunk:
        notes.append(
            f"An epoch changes from {length} to {steps_per_epoch(config)} steps, and the schedule with it. To keep "
            f"it, set training.num_steps={length * config.training.gradient_accumulation_steps}."
        )
    if before.training_songs != now.training_songs:
        notes.append("The training songs have changed, so the examples differ from here on.")
    if before.validation != now.validation or not set(selection.progress.scored_songs) <= set(fingerprints):
        notes.append(f"The validation songs or method have changed. {selection.start_afresh(fingerprints)}")
    return notes


def _config_of(checkpoint: Checkpoint) -> ConfigDict:
    """Resolved again, so that a key added by a later release is no change."""
    return resolve_config(checkpoint.config or {})


def _changes(earlier: ConfigDict, config: ConfigDict) -> dict[str, tuple[Any, Any]]:
    before, now = (dict(dotted_items(plain(it))) for it in (earlier, config))
    orders = [list(it.training.stem_files or ()) for it in (earlier, config)]
    if set(orders[0]) == set(orders[1]):
        before[f"{_ORDER}training.stem_files"], now[f"{_ORDER}training.stem_files"] = orders
    return {key: (before.get(key), now.get(key)) for key in before | now if before.get(key) != now.get(key)}


def _may_change(key: str, earlier: ConfigDict, config: ConfigDict) -> bool:
    properties = properties_of(key.removeprefix(_ORDER), config.training.model_type)
    if is_within(key, "model") and properties.affects == "weights":  # It may be unused, or only spelt otherwise.
        return not any(is_within(key, f"model.{option}") for option in changed_options(earlier, config))
    return properties.resume(earlier, config) if callable(properties.resume) else properties.resume != "fixed"


def _describe(key: str, before: Any, now: Any) -> str:
    remark = ", which only a new run uses" if properties_of(key).resume == "ignored" else ""
    return f"{key}: {before} -> {now}{remark}"
