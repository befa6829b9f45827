"""The settings that the user gave and that change nothing in this run."""

from collections.abc import Collection, Iterator

import torch
from ml_collections import ConfigDict

from stemsmith.config.loading import plain, trains_lora
from stemsmith.config.model_types import CUSTOM, MODEL_TYPES
from stemsmith.config.schema import MUON_SECTIONS, SECTIONS
from stemsmith.config.stems import output_stems
from stemsmith.data.dataset_types import DATASET_TYPES
from stemsmith.data.index.stem_names import StemNames
from stemsmith.losses.table import DEFAULT_COEFS, loss_coefs
from stemsmith.training.finetune.prepare import Prepared
from stemsmith.training.optim.schedules import DECAYS
from stemsmith.utils.devices import why_ids_are_unused
from stemsmith.utils.names import matches_any

Rule = tuple[object, str, str]
"""Whether it applies; patterns of keys, with spaces between; and why those then do nothing."""


def unused_settings(
    config: ConfigDict, given: Collection[str], prepared: Prepared, device: torch.device, ranks: int, workers: int
) -> dict[str, str]:
    """The reason for each, by its key or flag."""
    rules = [
        *_of_the_network(config, prepared),
        *_of_the_optimizer(config),
        *_of_the_loss(config),
        *_of_the_data(config),
        *_of_the_machine(config, device, ranks, workers),
        *_of_other_tools(config),
    ]
    found: dict[str, str] = {}
    for applies, patterns, reason in rules:
        for key in (it for it in given if applies and matches_any(it, patterns.split())):
            found.setdefault(f"--{key[4:]}" if key.startswith("run.") else key, reason)
    return found


def _of_the_network(config: ConfigDict, prepared: Prepared) -> Iterator[Rule]:
    model, is_custom = config.model, config.training.model_type == CUSTOM
    yield is_custom, "training.mask_init training.feature_init", "the network is your own"
    yield not prepared.has_new_heads, "training.mask_init", "every head comes from the checkpoint"
    yield not prepared.has_new_trunk, "training.feature_init", "the trunk comes from the checkpoint"
    blocks = None if is_custom else model.get("module_type")
    attention = "model.heads model.dim_head model.*_dropout model.freq_module_depth training.feature_init"
    yield blocks == "mamba2", attention, "all blocks are Mamba"
    yield blocks not in (None, "transformer"), "model.time_module_depth", "a Mamba stack is one block"
    yield blocks == "transformer", "model.mamba_gmlp", "no block is Mamba"
    yield not trains_lora(config), "lora.*", "LoRA is off: add --train_lora_peft"
    yield not config.run.start_check_point, "run.load_only_compatible_weights", "there is no --start_check_point"


def _of_the_optimizer(config: ConfigDict) -> Iterator[Rule]:
    settings, options = config.training, plain(config.optimizer)
    is_plateau, is_muon = settings.scheduler not in DECAYS, settings.optimizer == "muon"
    shape = "training.num_warmup_steps training.num_hold_steps training.final_lr_ratio"
    yield is_plateau, shape, "the scheduler is ReduceLROnPlateau"
    yield not is_plateau, "training.patience training.reduce_factor", "only for ReduceLROnPlateau"
    yield settings.scheduler != "cosine_scheduler", "training.restart_cycle_epochs", "only for cosine_scheduler"
    yield settings.scheduler != "polynomial_scheduler", "training.decay_power", "only for polynomial_scheduler"
    yield not is_muon, " ".join(f"optimizer.{it}*" for it in MUON_SECTIONS), "only for muon"
    yield is_muon, "optimizer.amsgrad optimizer.fused optimizer.foreach", "not for muon"
    own_rates = is_muon and all("lr" in (options.get(it) or ()) for it in ("muon_group", "adam_group"))
    yield own_rates, "training.lr", "both of muon's groups have their own"


def _of_the_loss(config: ConfigDict) -> Iterator[Rule]:
    used = loss_coefs(config).keys()
    reason = f"the loss is {' + '.join(used)}"
    yield True, " ".join(f"training.loss_coefs.{it}" for it in DEFAULT_COEFS if it not in used), reason
    yield "default" not in used and config.training.model_type != CUSTOM, "model.multi_stft_*", reason
    yield not used & {"masked_loss", "spec_masked_loss"}, "training.q training.coarse_loss_clip", reason
    yield "log_wmse_loss" not in used, "training.bypass_filter", reason
    yield "multistft_loss" not in used, "loss_multistft.*", reason
    outputs = [name.casefold() for name in output_stems(config)]
    yield len(outputs) == 1, "training.stem_weights*", "the model has one output"
    metrics = [*(config.run.metrics or ()), config.run.metric_for_scheduler]
    yield "k_sdr" not in metrics, "training.k_sdr", "that metric is not scored"


def _of_the_data(config: ConfigDict) -> Iterator[Rule]:
    run, kind, augmentations = config.run, DATASET_TYPES[config.run.dataset_type], config.augmentations
    yield run.valid_path, "training.valid_share", "--valid_path is given"
    yield not run.data_path, "run.dataset_type run.decode_once", "there is no --data_path"
    yield StemNames(config).other is None, "training.other_fix", "no instrument is called other"
    yield not kind.balances, "training.max_class_presence_ratio", "only for --dataset_type 7"
    yield kind.every_chunk and run.data_path, "training.num_steps", "--dataset_type 5 counts the steps itself"
    yield not augmentations.enable, "augmentations.?*", "augmentations.enable is off"
    yield not kind.remixes, "augmentations.mixup*", "only for --dataset_type 1 to 3"
    yield not augmentations.get("mixup"), "augmentations.mixup_*", "augmentations.mixup is off"
    has_gains = augmentations.loudness or augmentations.get("mixup")
    yield not has_gains, "augmentations.loudness_*", "augmentations.loudness is off"
    yield not augmentations.get("chunk_size_augm"), "augmentations.chunk_size_m*", "chunk_size_augm is off"
    yield True, "augmentations.*_backend", "one MP3 encoder serves all"


def _of_the_machine(config: ConfigDict, device: torch.device, ranks: int, workers: int) -> Iterator[Rule]:
    reason = why_ids_are_unused(config.run.device, config.run.device_ids, device)
    yield reason, "run.device_ids", reason or ""
    yield device.type != "cuda", "run.pin_memory training.use_amp", f"the device is {device.type}"
    yield device.type == "cpu", "run.set_per_process_memory_fraction", "the device is cpu"
    yield config.training.precision != "auto", "training.use_amp", "training.precision is set"
    yield ranks == 1, "training.shard_optimizer", "there is one process"
    yield not workers, "run.prefetch_factor", "there are no loader workers"


def _of_other_tools(config: ConfigDict) -> Iterator[Rule]:
    sections = SECTIONS | ({"model": own} if (own := MODEL_TYPES.get(config.training.model_type)) else {})
    yield True, " ".join(f"{name}.{key}" for name, it in sections.items() for key in it.dead), "not read here"
