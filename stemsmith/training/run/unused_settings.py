"""The settings that the user gave and that change nothing in this run."""

from collections.abc import Collection

import torch
from ml_collections import ConfigDict

from stemsmith.config.effect_sections import only_sums_dry_files, unused_effect_settings
from stemsmith.config.loading import trains_lora
from stemsmith.config.schema import properties_of, sections_of
from stemsmith.config.stems import output_stems
from stemsmith.data.dataset_types import DATASET_TYPES
from stemsmith.losses.table import LOSSES, loss_coefs, unused_loss_settings
from stemsmith.metrics.table import METRICS
from stemsmith.models.factory import spec_for
from stemsmith.tasks.choice import task_for
from stemsmith.training.finetune.first_weights import Prepared
from stemsmith.training.gradients.startup import needs_check
from stemsmith.training.memory.max_batch import why_batch_cannot_grow
from stemsmith.training.optim.schedules import BY_STEP, STEPWISE
from stemsmith.utils.devices import why_ids_are_unused
from stemsmith.utils.names import matches_any

Conditions = dict[str, tuple[object, str | None]]
"""By the name that a key's `needs` uses: whether it holds, and what to say if it does not."""


def unused_settings(
    config: ConfigDict, given: Collection[str], prepared: Prepared, device: torch.device, ranks: int, workers: int
) -> dict[str, str]:
    """The reason for each, by its key or flag."""
    model_type = config.training.model_type
    conditions = _of_training(config, prepared) | _of_the_data(config) | _of_the_machine(config, device, ranks, workers)
    dead = (f"{name}.{key}" for name, section in sections_of(model_type).items() for key in section.dead)
    of_parts = [
        *spec_for(model_type).unused_settings(config),
        *unused_loss_settings(config),
        *unused_effect_settings(config),
        (" ".join(dead), "not read here"),
    ]
    found = {}
    for key in given:
        reasons = [reason for patterns, reason in of_parts if matches_any(key, patterns.split())]
        needs = (conditions[name] for name in properties_of(key, model_type).needs)
        reasons += [reason for holds, reason in needs if not holds and reason]
        if reasons:
            found[f"--{key[4:]}" if key.startswith("run.") else key] = reasons[0]
    return found


def _of_training(config: ConfigDict, prepared: Prepared) -> Conditions:
    scheduler, is_muon = config.training.scheduler, config.training.optimizer == "muon"
    own_rates = is_muon and all("lr" in (config.optimizer.get(name) or ()) for name in ("muon_group", "adam_group"))
    scored = [*(config.run.metrics or ()), config.run.metric_for_scheduler]
    return {
        "new heads": (prepared.has_new_heads, "every head comes from the checkpoint"),
        "a new trunk": (prepared.has_new_trunk, "the trunk comes from the checkpoint"),
        "lora": (trains_lora(config), "LoRA is off: add --train_lora_peft"),
        "a start": (config.run.start_check_point, "there is no --start_check_point"),
        "decay": (scheduler in BY_STEP, "the scheduler is ReduceLROnPlateau"),
        "plateau": (scheduler not in BY_STEP, "only for ReduceLROnPlateau"),
        **{name: (scheduler == name, f"only for {name}") for name in BY_STEP},
        "a final rate": (scheduler != STEPWISE, f"{STEPWISE} has no final rate"),
        "muon": (is_muon, "only for muon"),
        "no muon": (not is_muon, "not for muon"),
        "a shared rate": (not own_rates, "both of muon's groups have their own"),
        "built-in loss": (loss_coefs(config).keys() & LOSSES.keys(), "a loss of your own is not weighted"),
        "several outputs": (len(output_stems(config)) > 1, "the model has one output"),
        **{name: (name in scored, "that metric is not scored") for name in METRICS},
    }


def _of_the_data(config: ConfigDict) -> Conditions:
    run, task = config.run, task_for(config)
    kind = task.dataset_type
    return {
        "songs": (run.data_path, "there is no --data_path"),
        "held-out songs": (not run.valid_path, "--valid_path is given"),
        "stems": (not only_sums_dry_files(config), "--dataset_type 8 uses the reverb section instead"),
        "a stem called other": (task.file_matcher().other, "no instrument is called other"),
        "remixing": (kind.remixes, "only for --dataset_type 1 to 3"),
        "the type's own way": (kind.remixes == DATASET_TYPES[run.dataset_type].remixes, "pairs are never remixed"),
        "balanced songs": (kind.balances, "only for --dataset_type 7"),
        "drawn chunks": (not (kind.every_chunk and run.data_path), "--dataset_type 5 counts the steps itself"),
    }


def _of_the_machine(config: ConfigDict, device: torch.device, ranks: int, workers: int) -> Conditions:
    why_no_ids = why_ids_are_unused(config.run.device, config.run.device_ids, device)
    why_no_growth = why_batch_cannot_grow(config, device)
    return {
        "a choice of devices": (not why_no_ids, why_no_ids),
        "cuda": (device.type == "cuda", f"the device is {device.type}"),
        "a gpu": (device.type != "cpu", "the device is cpu"),
        "a growing batch": (not why_no_growth, why_no_growth),
        "several trial steps": (False, "one trial step is taken for each size"),
        "shortened chunks": (False, "chunks are never shortened"),
        "a gradient check": (needs_check(config, device), "a CPU in fp32 is not checked"),
        "auto precision": (config.training.precision == "auto", "training.precision is set"),
        "ranks": (ranks > 1, "there is one process"),
        "an unsharded model": (not config.training.shard_model, "training.shard_model shards it too"),
        "workers": (workers, "there are no loader workers"),
    }
