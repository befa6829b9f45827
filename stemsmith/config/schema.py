"""Every config key outside `model`, with its type, default and properties. docs/reference/keys.md lists them."""

from dataclasses import replace
from functools import partial
from typing import Any

from ml_collections import ConfigDict

from stemsmith.config.effect_sections import AUGMENTATIONS, DEGRADATIONS, REVERB
from stemsmith.config.optimizer_section import OPTIMIZER
from stemsmith.config.setting_kinds import start_setting, unexported
from stemsmith.config.training_section import TRAINING
from stemsmith.models.factory import spec_for
from stemsmith.utils.fields import (
    SETTING,
    Field,
    Properties,
    Section,
    boolean,
    choice,
    integer,
    keyword,
    non_negative,
    one_or_more,
    or_off,
    probability,
    setting,
    several,
    stem_name,
    text,
    within,
)

_of_machine = partial(unexported, per_machine=True)
_input_path = partial(_of_machine, locates="input")


def _without_lora(earlier: ConfigDict, config: ConfigDict) -> bool:
    return not any(run.train_lora_peft or run.train_lora_loralib for run in (earlier.run, config.run))


AUDIO = Section(
    {
        "chunk_size": setting(
            integer(),
            affects="stems",
            help="The length of a training example, in samples. It defaults to `inference.chunk_size`, or else to 8 "
            "seconds.",
        ),
        "sample_rate": Field(
            integer(),
            help="The network's sample rate. Audio at other rates is converted on loading. It defaults to "
            "`model.sample_rate`, or else to 44100.",
        ),
        # The weights' shapes tell if they need another.
        "num_channels": Field(
            integer(1, 2),
            affects="stems",
            help="The number of audio channels, which follows from the `model` section. Set it only for MDX23C or "
            "your own network, where it defaults to 2.",
        ),
        "min_mean_abs": setting(
            non_negative,
            0.0,
            help="Training [avoids chunks](datasets.md#silence-and-the-index) whose mean absolute value is below this.",
        ),
    },
    dead=("dim_f", "dim_t", "hop_length", "n_fft"),
)


def _overlap(value: Any) -> float:
    found = one_or_more(value)
    return int(found) if found.is_integer() else found


INFERENCE = Section(
    {
        "chunk_size": Field(
            integer(),
            help="The number of samples that the network sees at once. It defaults to `audio.chunk_size`, or to "
            "HTDemucs's `model.segment` if that is set.",
        ),
        "num_overlap": Field(
            _overlap,
            2,
            help="The number of chunks that cover each sample, on average. Separation time grows in proportion. An "
            "export rounds it up.",
        ),
        "window": Field(
            choice("fades", "flat", "triangle", "padded_triangle"),
            help="How [chunks](separation.md#chunks) are weighted where they overlap, and padded at the song's ends. "
            "The default depends on the model's type.",
        ),
        "batch_size": Field(integer(), 1, help="The number of chunks in one forward pass."),
        "normalize": Field(
            boolean, False, help="Standardises the song before separating it, and undoes that on each stem."
        ),
    },
    dead=("dim_t",),
    shared={"*": replace(SETTING, affects="stems")},
)

# What train.py's flags set.
RUN = Section(
    {
        "data_path": _input_path(several(text)),
        "data_weights": unexported(several(non_negative)),
        "held_out": unexported(
            several(text),
            locates="input",
            help="The songs that the run [held out for validation](datasets.md#validation-songs). A resumed run "
            "keeps them.",
        ),
        "valid_path": _input_path(several(text)),
        "results_path": _of_machine(text, locates="run"),
        "start_check_point": _input_path(text, resume="ignored"),
        "resume_from": _of_machine(text, locates="run", resume="ignored"),
        "dataset_type": unexported(integer(), 1, needs=("songs", "the type's own way")),
        "own_task": unexported(
            keyword,
            help="The name of what `--task` gave, so that the run cannot be resumed or repeated without it. Loading, "
            "validation, export and fine-tuning do not need it. A fine-tune without `--task` leaves out the "
            "coefficients of the task's terms, and says so.",
        ),
        "own_dataset": unexported(
            keyword,
            help="The name of what `--dataset` gave. As with `own_task`, only resuming or repeating the run needs "
            "that flag again.",
        ),
        "seed": unexported(integer(0, 2**32 - 1), 0),
        "stage": unexported(
            integer(), 1, resume="fixed", help="The number of the current [stage](../how-to/long-runs.md#stages)."
        ),
        "split_seed": start_setting(integer(0, 2**32 - 1), 0, needs=("held-out songs",)),
        "pre_valid": start_setting(boolean, False),
        "metrics": unexported(several(keyword)),
        "metric_for_scheduler": unexported(keyword, "sdr"),
        "stem_for_scheduler": unexported(stem_name),
        "device": _of_machine(text, "auto"),
        "device_ids": _of_machine(several(integer(0)), needs=("a choice of devices",)),
        "num_workers": _of_machine(integer(0)),
        "prefetch_factor": _of_machine(integer(), needs=("workers",)),
        "pin_memory": _of_machine(boolean, False, needs=("cuda",)),
        "set_per_process_memory_fraction": _of_machine(or_off(within(0, 1)), needs=("a gpu",)),
        "do_max_batch": unexported(boolean, False, needs=("a growing batch",)),
        "max_batch_limit": unexported(integer(), 64, needs=("a growing batch",)),
        "max_batch_memory_fraction": unexported(within(0, 1), 0.9, needs=("a growing batch",)),
        "max_batch_probe_steps": unexported(integer(), needs=("several trial steps",)),
        "max_batch_chunk_reduction": unexported(non_negative, needs=("shortened chunks",)),
        "skip_gradient_check": _of_machine(boolean, False, needs=("a gradient check",)),
        "decode_once": _of_machine(boolean, False, needs=("songs",)),
        "compile": _of_machine(boolean, False),
        "safe_mode": unexported(boolean, False),
        "tensorboard": _of_machine(boolean, False),
        "each_metrics_in_name": unexported(boolean, False),
        "save_weights_every_epoch": unexported(boolean, False),
        "load_optimizer": start_setting(boolean, False),
        "load_scheduler": start_setting(boolean, False),
        "load_epoch": start_setting(boolean, False),
        "load_best_metric": start_setting(boolean, False),
        "load_all_metrics": start_setting(boolean, False),
        "load_all_losses": start_setting(boolean, False),
        "source_stems": start_setting(several(stem_name)),
        "load_only_compatible_weights": start_setting(boolean, False, needs=("a start",)),
        "checkpoint_exclude_prefixes": start_setting(several(text)),
        "freeze_layers": unexported(several(text), resume=_without_lora),
        "train_lora_peft": unexported(boolean, False, resume="fixed"),
        "train_lora_loralib": unexported(boolean, False, resume="fixed"),
        "lora_checkpoint_peft": _input_path(text, resume="ignored"),
        "teacher": _input_path(text),
        "teacher_config_path": _input_path(text),
        "unlabelled_path": _input_path(several(text)),
        "unlabelled_share": unexported(probability),
        "remix_unlabelled": unexported(boolean),
        "drop_doubtful": unexported(within(0, 0.9)),
        "self_training_rounds": unexported(integer(1, 100)),
        "self_training_round": unexported(
            integer(0),
            0,
            resume="fixed",
            help="The number of the current round of [self-training](fine-tuning.md#self-training).",
        ),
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
