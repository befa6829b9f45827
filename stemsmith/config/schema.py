"""Every config key outside `model`, with its type, default and properties. docs/config.md explains them."""

from dataclasses import replace
from functools import partial
from typing import Any

from ml_collections import ConfigDict

from stemsmith.config.effect_sections import AUGMENTATIONS, DEGRADATIONS, REVERB
from stemsmith.config.optimizer_section import OPTIMIZER
from stemsmith.losses.table import TRAINING_LOSS_FIELDS
from stemsmith.metrics.table import METRICS
from stemsmith.models.factory import spec_for
from stemsmith.utils.fields import (
    REQUIRED,
    SETTING,
    Field,
    Properties,
    Section,
    boolean,
    by_name,
    choice,
    fraction,
    integer,
    keyword,
    non_negative,
    one_or_more,
    or_off,
    positive,
    probability,
    setting,
    several,
    stem_name,
    text,
    within,
)
from stemsmith.utils.names import dotted_items

# Settings that no export holds, as MSST lacks them and a later fine-tune needs none.
_ours = partial(setting, export="never")
_at_start = partial(_ours, resume="ignored")
_of_machine = partial(_ours, per_machine=True)
_input_path = partial(_of_machine, locates="input")


def _without_lora(earlier: ConfigDict, config: ConfigDict) -> bool:
    return not any(run.train_lora_peft or run.train_lora_loralib for run in (earlier.run, config.run))


def _is_same_edit(earlier: ConfigDict, config: ConfigDict) -> bool:
    """A network that was given as an object is called `model`, and any function may rebuild it."""
    names = earlier.training.own_edit, config.training.own_edit
    return all(names) and "model" in names


def _msst_has_scheduler(config: ConfigDict) -> bool:
    return config.training.scheduler in ("linear_scheduler", "cosine_scheduler")  # beside its default


def _stage(value: Any) -> dict[str, Any]:
    """By dotted key, however it was written."""
    changes = dict(dotted_items(value)) if isinstance(value, dict) else {}
    if not changes or any(key.startswith("run.") or key == "training.stages" for key in changes):
        raise ValueError("the keys that change, such as {training.lr: 1.0e-4}, and none of run or training.stages")
    return changes


AUDIO = Section(
    {
        "chunk_size": setting(integer(), affects="stems"),
        "sample_rate": Field(integer()),
        "num_channels": Field(integer(1, 2), affects="stems"),  # The weights' shapes tell if they need another.
        "min_mean_abs": setting(non_negative, 0.0),
    },
    dead=("dim_f", "dim_t", "hop_length", "n_fft"),
)

TRAINING = Section(
    {
        "model_type": Field(text),
        "own_edit": Field(keyword, resume=_is_same_edit),
        "base_model": setting(text),
        "base_licence": setting(text),
        "instruments": Field(several(stem_name), REQUIRED),
        "target_instrument": Field(stem_name),
        "input": setting(stem_name, affects="scores"),
        "stem_files": setting(by_name(several(text)), affects="scores", export="if set", needs=("stems",)),
        "other_fix": setting(boolean, False, affects="scores", needs=("stems", "a stem called other")),
        "valid_share": _ours(fraction, 0.1, needs=("held-out songs",)),
        "num_epochs": setting(integer(), 1000),
        "num_steps": setting(integer(), 1000, needs=("drawn chunks",)),
        "batch_size": setting(integer(), 1),
        "micro_batch_size": _ours(integer()),
        "gradient_accumulation_steps": setting(integer(), 1),
        # Checked when training starts: a config with a name we lack must still separate.
        "optimizer": setting(keyword, "adam", resume="fixed"),
        "scheduler": setting(keyword, "reducelronplateau", export=_msst_has_scheduler),
        **TRAINING_LOSS_FIELDS,
        "lr": setting(positive, 1e-4, needs=("a shared rate",)),
        "patience": setting(integer(0), 10, needs=("plateau",)),
        "reduce_factor": setting(fraction, 0.5, needs=("plateau",)),
        "num_warmup_steps": setting(integer(0), 0, needs=("decay",)),
        "num_hold_steps": _ours(integer(0), 0, needs=("decay",)),
        "restart_cycle_epochs": setting(non_negative, 0.0, needs=("cosine_scheduler",)),
        "decay_power": _ours(positive, 2.0, needs=("polynomial_scheduler",)),
        "final_lr_ratio": _ours(probability, needs=("decay", "a final rate")),
        "decay_every_steps": _ours(integer(), 40_000, needs=("step_scheduler",)),
        "decay_factor": _ours(fraction, 0.9, needs=("step_scheduler",)),
        "stages": _ours(several(_stage)),
        "weight_decay_on_vectors": _ours(boolean, True),
        "lr_by_module": _ours(by_name(non_negative)),
        "shard_optimizer": _ours(boolean, False, needs=("ranks", "an unsharded model")),
        "shard_model": _ours(boolean, False, needs=("ranks",)),
        "grad_clip": setting(non_negative, 0.0),
        "ema_momentum": setting(fraction, 0.0),
        "mask_init": _at_start(choice("random", "even", "input"), "random", needs=("new heads",)),
        "feature_init": _at_start(choice("random", "magnitudes"), "random", needs=("a new trunk",)),
        "normalize": setting(boolean, False),
        "use_amp": setting(boolean, True, affects="stems", needs=("cuda", "auto precision")),
        "precision": _ours(choice("auto", "fp32", "bf16", "fp16"), "auto", affects="stems"),
        **{
            key: _ours(option.parse, option.default, affects="scores", needs=(metric,))
            for metric, kind in METRICS.items()
            for key, option in kind.options.items()
        },
        "keep_best": _ours(integer(), 3),
        "keep_states": _ours(or_off(integer())),
        "log_every": _ours(integer(), 10),
        "save_every_steps": _ours(or_off(integer())),
        "save_every_minutes": _ours(or_off(positive)),
        "valid_every_steps": _ours(or_off(integer())),
        "valid_every_minutes": _ours(or_off(positive)),
        "valid_max_songs": _ours(or_off(integer())),
        "valid_max_seconds": _ours(or_off(positive)),
        "max_steps": _ours(or_off(integer())),
        "max_minutes": _ours(or_off(positive)),
        "early_stop": _ours(or_off(integer())),
        "give_up_after": _ours(or_off(integer())),
        "max_bad_steps": _ours(integer(), 10),
    },
    kept=("max_class_presence_ratio",),
    shared={"max_class_presence_ratio": replace(SETTING, export="never", needs=("balanced songs",))},
    dead=(
        "augmentation",
        "augmentation_*",
        "use_mp3_compress",
        "shift",
        "read_metadata_procs",
        "*precompute_*",
        "single_target_from_mixture",
    ),
)


def _overlap(value: Any) -> float:
    found = one_or_more(value)
    return int(found) if found.is_integer() else found


INFERENCE = Section(
    {
        "chunk_size": Field(integer()),
        "num_overlap": Field(_overlap, 2),
        "window": Field(choice("fades", "flat", "triangle", "padded_triangle")),
        "batch_size": Field(integer(), 1),
        "normalize": Field(boolean, False),
    },
    dead=("dim_t",),
    shared={"*": replace(SETTING, affects="stems")},
)

# What train.py's flags set.
RUN = Section(
    {
        "data_path": _input_path(several(text)),
        "data_weights": _ours(several(non_negative)),
        "held_out": _ours(several(text), locates="input"),
        "valid_path": _input_path(several(text)),
        "results_path": _of_machine(text, locates="run"),
        "start_check_point": _input_path(text, resume="ignored"),
        "resume_from": _of_machine(text, locates="run", resume="ignored"),
        "dataset_type": _ours(integer(), 1, needs=("songs", "the type's own way")),
        "own_task": _ours(keyword),
        "own_dataset": _ours(keyword),
        "seed": _ours(integer(0, 2**32 - 1), 0),
        "stage": _ours(integer(), 1, resume="fixed"),
        "split_seed": _at_start(integer(0, 2**32 - 1), 0, needs=("held-out songs",)),
        "pre_valid": _at_start(boolean, False),
        "metrics": _ours(several(keyword)),
        "metric_for_scheduler": _ours(keyword, "sdr"),
        "stem_for_scheduler": _ours(stem_name),
        "device": _of_machine(text, "auto"),
        "device_ids": _of_machine(several(integer(0)), needs=("a choice of devices",)),
        "num_workers": _of_machine(integer(0)),
        "prefetch_factor": _of_machine(integer(), needs=("workers",)),
        "pin_memory": _of_machine(boolean, False, needs=("cuda",)),
        "set_per_process_memory_fraction": _of_machine(or_off(within(0, 1)), needs=("a gpu",)),
        "do_max_batch": _ours(boolean, False, needs=("a growing batch",)),
        "max_batch_limit": _ours(integer(), 64, needs=("a growing batch",)),
        "max_batch_memory_fraction": _ours(within(0, 1), 0.9, needs=("a growing batch",)),
        "max_batch_probe_steps": _ours(integer(), needs=("several trial steps",)),
        "max_batch_chunk_reduction": _ours(non_negative, needs=("shortened chunks",)),
        "skip_gradient_check": _of_machine(boolean, False, needs=("a gradient check",)),
        "decode_once": _of_machine(boolean, False, needs=("songs",)),
        "compile": _of_machine(boolean, False),
        "safe_mode": _ours(boolean, False),
        "tensorboard": _of_machine(boolean, False),
        "each_metrics_in_name": _ours(boolean, False),
        "save_weights_every_epoch": _ours(boolean, False),
        "load_optimizer": _at_start(boolean, False),
        "load_scheduler": _at_start(boolean, False),
        "load_epoch": _at_start(boolean, False),
        "load_best_metric": _at_start(boolean, False),
        "load_all_metrics": _at_start(boolean, False),
        "load_all_losses": _at_start(boolean, False),
        "source_stems": _at_start(several(stem_name)),
        "load_only_compatible_weights": _at_start(boolean, False, needs=("a start",)),
        "checkpoint_exclude_prefixes": _at_start(several(text)),
        "freeze_layers": _ours(several(text), resume=_without_lora),
        "train_lora_peft": _ours(boolean, False, resume="fixed"),
        "train_lora_loralib": _ours(boolean, False, resume="fixed"),
        "lora_checkpoint_peft": _input_path(text, resume="ignored"),
        "teacher": _input_path(text),
        "teacher_config_path": _input_path(text),
        "unlabelled_path": _input_path(several(text)),
        "unlabelled_share": _ours(probability),
        "remix_unlabelled": _ours(boolean),
        "drop_doubtful": _ours(within(0, 0.9)),
        "self_training_rounds": _ours(integer(1, 100)),
        "self_training_round": _ours(integer(0), 0, resume="fixed"),
    }
)

_LORA = replace(SETTING, resume=_without_lora, export="never", needs=("lora",))

SECTIONS = {
    "audio": AUDIO,
    "training": TRAINING,
    "augmentations": AUGMENTATIONS,
    "inference": INFERENCE,
    "run": RUN,
    "optimizer": OPTIMIZER,
    "lora": Section({}, kept=("*",), shared={"*": _LORA}),
    "loss_multistft": Section({}, kept=("*",), shared={"*": SETTING}),
    "degradations": DEGRADATIONS,
    "reverb": REVERB,
}


def sections_of(model_type: str) -> dict[str, Section]:
    return {"model": spec_for(model_type).options, **SECTIONS}


def properties_of(dotted_key: str, model_type: str | None = None) -> Properties:
    """A key that is not declared has the safe ones, as has any of `model` where the type is not known."""
    name, _, key = dotted_key.partition(".")
    section = (sections_of(model_type) if model_type else SECTIONS).get(name)
    return section.properties(key) if section else Properties()


def keys_of_the_weights() -> list[str]:
    """The dotted keys outside `model` under whose other values the same weights would mean something else."""
    keys = (f"{name}.{key}" for name, section in SECTIONS.items() for key in section.fields)
    return [key for key in keys if properties_of(key).affects == "weights"]


def is_config_key(key: str) -> bool:
    """Whether it is a section, or lies in one."""
    return key.partition(".")[0] in ("model", *SECTIONS)
