"""The keys of the `training` section."""

from typing import Any

from ml_collections import ConfigDict

from stemsmith.config.setting_kinds import start_setting, unexported
from stemsmith.losses.table import TRAINING_LOSS_FIELDS
from stemsmith.metrics.table import METRICS
from stemsmith.utils.fields import (
    REQUIRED,
    Field,
    Section,
    boolean,
    by_name,
    choice,
    fraction,
    integer,
    keyword,
    non_negative,
    or_off,
    positive,
    probability,
    setting,
    several,
    stem_name,
    text,
)
from stemsmith.utils.names import dotted_items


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


TRAINING = Section(
    {
        "model_type": Field(
            text,
            help="The [type of network](models.md), never an import path. By default it is "
            "[inferred](config.md#model).",
        ),
        "own_edit": Field(
            keyword,
            resume=_is_same_edit,
            help="The name of the function that [changed the network](../how-to/extending.md), as set by "
            "`--edit_model`. The name imports no code, so the checkpoint and its exports load only with that "
            "flag.",
        ),
        "base_model": setting(
            text,
            help="The model that a fine-tune began from, for its [model card](fine-tuning.md#the-model-card). "
            "`--start_check_point` sets it.",
        ),
        "base_licence": setting(text, help="The licence of `base_model`. `--start_check_point` sets it."),
        "instruments": Field(
            several(stem_name), REQUIRED, help="The names of the stems. They match file names in any letter case."
        ),
        "target_instrument": Field(stem_name, help="Makes this stem the network's only output."),
        "input": setting(
            stem_name,
            affects="scores",
            help="The name of the file that is the network's input, when it trains on [pairs of "
            "files](../how-to/restoration.md#pairs).",
        ),
        "stem_files": setting(
            by_name(several(text)),
            affects="scores",
            export="if set",
            needs=("stems",),
            help="Sums [several files into one stem](datasets.md#a-stem-from-several-files), as in `{other: [bass, "
            "guitar]}`.",
        ),
        "other_fix": setting(
            boolean,
            False,
            affects="scores",
            needs=("stems", "a stem called other"),
            help="Makes `other` [everything in the input](datasets.md#a-stem-from-several-files) that no other "
            "instrument covers, in both training and validation.",
        ),
        "valid_share": unexported(
            fraction,
            0.1,
            needs=("held-out songs",),
            help="The share of the songs that is [held out for validation](datasets.md#validation-songs) when there "
            "is no `--valid_path`.",
        ),
        "num_epochs": setting(
            integer(), 1000, help="The length of the run, in epochs. By default it validates and saves after each one."
        ),
        "num_steps": setting(
            integer(),
            1000,
            needs=("drawn chunks",),
            help="The number of batches in an epoch, on each rank. It is rounded up to a multiple of "
            "`gradient_accumulation_steps`.",
        ),
        "batch_size": setting(integer(), 1, help="The number of examples in a batch, on each rank."),
        "micro_batch_size": unexported(
            integer(),
            help="[Splits each batch](../how-to/gpus.md#a-batch-that-does-not-fit) into passes of at most this many "
            "examples. By default a batch is split only if it runs out of memory.",
        ),
        "gradient_accumulation_steps": setting(
            integer(),
            1,
            help="The number of batches in one optimizer step. The effective batch is this times `batch_size` times "
            "the number of ranks.",
        ),
        # Checked when training starts: a config with a name we lack must still separate.
        "optimizer": setting(
            keyword, "adam", resume="fixed", help="The name of the [optimizer](config.md#optimizers)."
        ),
        "scheduler": setting(
            keyword,
            "reducelronplateau",
            export=_msst_has_scheduler,
            help="The name of the learning rate's [schedule](config.md#schedules).",
        ),
        **TRAINING_LOSS_FIELDS,
        "lr": setting(
            positive,
            1e-4,
            needs=("a shared rate",),
            help="The learning rate. A run from random weights warns if all its rates are 2e-5 or less, as such "
            "rates are meant for fine-tuning.",
        ),
        "patience": setting(
            integer(0),
            10,
            needs=("plateau",),
            help="The plateau schedule lowers the rate after more than this many validations without a gain.",
        ),
        "reduce_factor": setting(
            fraction,
            0.5,
            needs=("plateau",),
            help="The plateau schedule multiplies every rate by this when it lowers them.",
        ),
        "num_warmup_steps": setting(
            integer(0),
            0,
            needs=("decay",),
            help="The number of optimizer steps over which the rate rises at the start. The plateau schedule has no "
            "warm-up.",
        ),
        "num_hold_steps": unexported(
            integer(0),
            0,
            needs=("decay",),
            help="The number of optimizer steps for which the rate holds after the warm-up, before it begins to fall.",
        ),
        "restart_cycle_epochs": setting(
            non_negative,
            0.0,
            needs=("cosine_scheduler",),
            help="If above 0, `cosine_scheduler` starts again after about this many epochs.",
        ),
        "decay_power": unexported(
            positive,
            2.0,
            needs=("polynomial_scheduler",),
            help="Under `polynomial_scheduler`, the rate follows the share of the decay that is left, raised to this "
            "power.",
        ),
        "final_lr_ratio": unexported(
            probability,
            needs=("decay", "a final rate"),
            help="The rate at the end of the last epoch, as a share of the full rate. It defaults to 0.01 for "
            "`exponential_scheduler`, and to 0 for the linear, cosine and polynomial schedules.",
        ),
        "decay_every_steps": unexported(
            integer(),
            40_000,
            needs=("step_scheduler",),
            help="The number of optimizer steps between the reductions of `step_scheduler`.",
        ),
        "decay_factor": unexported(
            fraction,
            0.9,
            needs=("step_scheduler",),
            help="`step_scheduler` multiplies the rate by this at each reduction.",
        ),
        "stages": unexported(
            several(_stage),
            help="[Further runs](../how-to/long-runs.md#stages) that follow this one, each given as the keys that "
            "change from the stage before.",
        ),
        "weight_decay_on_vectors": unexported(
            boolean,
            True,
            help="If false, `optimizer.weight_decay` does not apply to biases or to the gains of norm layers.",
        ),
        "lr_by_module": unexported(
            by_name(non_negative),
            help="Gives some modules their own learning rates, as in `{band_split: 1e-5, layers.0: 0}`. Names match "
            "by whole dotted segments, and the longest match wins.",
        ),
        "shard_optimizer": unexported(
            boolean,
            False,
            needs=("ranks", "an unsharded model"),
            help="[Spreads](../how-to/long-runs.md#sharding) the optimizer's state over the ranks.",
        ),
        "shard_model": unexported(
            boolean,
            False,
            needs=("ranks",),
            help="[Spreads](../how-to/long-runs.md#sharding) the weights, gradients, optimizer's state and EMA over "
            "the ranks, with torch's FSDP2.",
        ),
        "grad_clip": setting(non_negative, 0.0, help="Clips the gradient to this norm. 0 turns clipping off."),
        "ema_momentum": setting(
            fraction,
            0.0,
            help="If above 0, the run keeps a moving average (EMA) of the weights and validates that too. After n "
            "updates the momentum is `min(ema_momentum, (1 + n) / (10 + n))`.",
        ),
        "mask_init": start_setting(
            choice("random", "even", "input"),
            "random",
            needs=("new heads",),
            help="How new masks start. With `even`, each stem starts as an equal share of the mixture. With `input`, "
            "it starts as the whole input. A run with one output treats `even` as `input` if that scores better "
            "on its validation songs. It applies to the band-split types, Gaborformer, SubRoformer, "
            "Moises-Light, BandIt, `scnet_masked` and `conformer`.",
        ),
        "feature_init": start_setting(
            choice("random", "magnitudes"),
            "random",
            needs=("a new trunk",),
            help="With `magnitudes`, the band split and the first feed-forward layer start out measuring the bins' "
            "magnitudes, which a new network otherwise has to learn. The weights keep MSST's names and shapes. "
            "It applies only to band-split models, and not to one whose blocks are all Mamba.",
        ),
        "normalize": setting(
            boolean, False, help="Standardises each training example by its mixture's mean and standard deviation."
        ),
        "use_amp": setting(
            boolean,
            True,
            affects="stems",
            needs=("cuda", "auto precision"),
            help="Uses mixed precision: bf16 on a GPU that has it (Ampere or later), and fp16 with `GradScaler` on "
            "older ones. A CPU or MPS stays in fp32, as do the STFT, the masking and the loss.",
        ),
        "precision": unexported(
            choice("auto", "fp32", "bf16", "fp16"),
            "auto",
            affects="stems",
            help="Any value but `auto` overrides `use_amp`. Separation uses the training precision on CUDA, and fp32 "
            "elsewhere.",
        ),
        **{
            key: unexported(option.parse, option.default, affects="scores", needs=(metric,), help=option.help)
            for metric, kind in METRICS.items()
            for key, option in kind.options.items()
        },
        "keep_best": unexported(integer(), 3, help="The number of highest-scoring checkpoints to keep."),
        "keep_states": unexported(
            or_off(integer()),
            help="Keeps a copy of this many of the latest saves, so that you can [go back to "
            "one](../how-to/studies.md#go-back).",
        ),
        "log_every": unexported(
            integer(), 10, help="The number of optimizer steps between rows of `metrics.jsonl` and wandb."
        ),
        "save_every_steps": unexported(
            or_off(integer()),
            help="Saves at this interval of steps, in place of after every epoch. Each validation is followed by a "
            "save too.",
        ),
        "save_every_minutes": unexported(or_off(positive), help="Like `save_every_steps`, but by the clock."),
        "valid_every_steps": unexported(
            or_off(integer()),
            help="Validates at this interval of steps, in place of after every epoch. `patience` then counts these "
            "validations.",
        ),
        "valid_every_minutes": unexported(or_off(positive), help="Like `valid_every_steps`, but by the clock."),
        "valid_max_songs": unexported(
            or_off(integer()), help="Validates on at most this many songs, spread over the set."
        ),
        "valid_max_seconds": unexported(
            or_off(positive),
            help="Validates on only this many seconds from the middle of each song. `valid.py` scores whole songs, "
            "so its figure will differ.",
        ),
        "max_steps": unexported(
            or_off(integer()),
            help="[Stops](../how-to/long-runs.md#when-it-saves-validates-and-stops) at this step, counted over the "
            "whole run, after one last validation.",
        ),
        "max_minutes": unexported(
            or_off(positive),
            help="Stops after this many minutes, counted anew for each job. One last validation follows, so leave "
            "time for it.",
        ),
        "early_stop": unexported(or_off(integer()), help="Stops after this many validations without a new best score."),
        "give_up_after": unexported(
            or_off(integer()), help="Saves and stops after this many [alarms](../how-to/studies.md#the-alarm) in a row."
        ),
        "max_bad_steps": unexported(
            integer(),
            10,
            help="Stops the run, without saving, after this many failed steps in a row. A step fails if its loss or "
            "gradient is not finite, for example.",
        ),
    },
    deferred={
        "max_class_presence_ratio": unexported(
            probability,
            1.0,
            needs=("balanced songs",),
            help="[Dataset type 7](datasets.md#layouts) picks only stems that at most this share of the songs have. "
            "MSST's default is 0.4.",
        )
    },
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
