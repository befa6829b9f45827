"""Train a separator on folders of songs."""

import argparse
import signal
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from stemsmith.cli import flags, loss_flags
from stemsmith.config.schema import RUN
from stemsmith.data.dataset_types import DATASET_TYPES
from stemsmith.data.effects.table import own_effects
from stemsmith.metrics.table import METRICS
from stemsmith.training.logging.sweep import Trial
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import muted
from stemsmith.utils.own_code import OwnCode, split_own

if TYPE_CHECKING:
    from stemsmith.training.run.request import Request

USAGE = "%(prog)s --config_path YAML --data_path DIR --results_path DIR [more flags]"
GAVE_UP = 4
"""The exit status after `training.give_up_after`."""


def add_flags(parser: argparse.ArgumentParser) -> None:
    main = parser.add_argument_group("start here")
    main.add_argument(
        "--data_path",
        nargs="+",
        action="extend",
        metavar="DIR",
        help="The folders of training songs, laid out as <song>/<stem>.wav. The songs of several folders are pooled.",
    )
    main.add_argument(
        "--valid_path",
        nargs="+",
        action="extend",
        metavar="DIR",
        help="The folders of validation songs. By default some songs are held out of --data_path.",
    )
    main.add_argument(
        "--results_path",
        metavar="DIR",
        help="The run's folder, for its checkpoints and logs. It must be new, unless you give --resume.",
    )
    main.add_argument(
        "--resume", action="store_true", help="Continue the run in --results_path, or start it if there is none."
    )
    main.add_argument(
        "--resume_from",
        metavar="FILE",
        help="Branch from another run's state_*.ckpt or last checkpoint into a new --results_path. The other run is "
        "left unchanged.",
    )
    flags.add_model_flags(main, checkpoint_required=False)
    flags.add_setup_flags(parser)

    data = parser.add_argument_group("data")
    kinds = ", ".join(f"{number} ({kind.description})" for number, kind in DATASET_TYPES.items())
    data.add_argument(
        "--dataset_type",
        type=int,
        metavar="N",
        help=f"How the files are laid out and how examples are cut from them, by default 1. The types are {kinds}.",
    )
    data.add_argument(
        "--data_weights",
        nargs="+",
        type=float,
        metavar="X",
        help="The share of the examples that each --data_path gives. With --data_weights 3 1, the first folder gives "
        "three quarters.",
    )
    data.add_argument(
        "--seed",
        type=int,
        metavar="N",
        help="The random seed for the initial weights and the training examples. The default is 0.",
    )
    data.add_argument(
        "--split_seed",
        type=int,
        metavar="N",
        help="The random seed that chooses which songs are held out for validation. The default is 0.",
    )
    data.add_argument(
        "--num_workers",
        type=int,
        metavar="N",
        help="The number of processes that load data. The default is up to 8 for a GPU, and 1 otherwise.",
    )
    data.add_argument(
        "--prefetch_factor",
        type=int,
        metavar="N",
        help="The number of batches that each loader process keeps ready. The default is torch's, which is 2.",
    )
    _add_switch(
        data,
        "--decode_once",
        "Keep uncompressed copies of FLAC and lossy stems in the cache, so that they load faster.",
    )
    _add_switch(
        data,
        "--pin_memory",
        "This flag is accepted for MSST's scripts and has no effect. Memory is always pinned on CUDA.",
    )
    data.add_argument(
        "--persistent_workers",
        action="store_true",
        help="This flag is accepted for MSST's scripts and has no effect. Loader processes always last for the whole "
        "run.",
    )

    device = parser.add_argument_group("GPU memory and checks")
    device.add_argument(
        "--set_per_process_memory_fraction",
        nargs="?",
        type=float,
        const=1.0,
        metavar="X",
        help="Limit torch to this share of the GPU's memory, such as 0.5. Without a number, the limit is all the "
        "memory that is free, which is also the default on Windows.",
    )
    _add_switch(
        device,
        "--do_max_batch",
        "Raise training.batch_size to the largest that fits the GPU, once, at the start of the run.",
    )
    device.add_argument(
        "--max_batch_limit",
        type=int,
        metavar="N",
        help="The largest batch size that --do_max_batch may choose. The default is 64.",
    )
    device.add_argument(
        "--max_batch_memory_fraction",
        type=float,
        metavar="X",
        help="The share of the GPU's memory that --do_max_batch may fill. The default is 0.9.",
    )
    device.add_argument("--max_batch_probe_steps", type=int, help=argparse.SUPPRESS)
    device.add_argument("--max_batch_chunk_reduction", type=float, help=argparse.SUPPRESS)
    _add_switch(
        device,
        "--skip_gradient_check",
        "Skip the check, before the first step, that the device's gradient agrees with the CPU's.",
    )

    tuning = parser.add_argument_group("fine-tuning the model in --start_check_point")
    tuning.add_argument(
        "--source_stems",
        nargs="+",
        metavar="NAME",
        help="The names of the starting checkpoint's stems, which decide which head each new stem gets. By default "
        "they come from the checkpoint, or from the YAML file beside it.",
    )
    tuning.add_argument(
        "--freeze_layers",
        nargs="+",
        metavar="NAME",
        help="Do not train these modules. Give the beginnings of parameter names, or globs, as in --freeze_layers "
        "band_split 'layers.[0-3]'.",
    )
    _add_switch(
        tuning,
        "--train_lora_peft",
        "Freeze the starting model, and train small LoRA adapters and any new heads. The config's lora section "
        "holds the options.",
    )
    _add_switch(
        tuning,
        "--train_lora_loralib",
        "Train LoRA adapters, as --train_lora_peft does. This flag of MSST's also uses peft here, and not loralib.",
    )
    flags.add_adapter_flags(tuning)
    tuning.add_argument(
        "--checkpoint_exclude_prefixes",
        nargs="+",
        metavar="NAME",
        help="Initialise these modules afresh instead of loading them, apart from any weights that they share with "
        "other modules. Names match as in --freeze_layers.",
    )
    _add_switch(
        tuning,
        "--load_only_compatible_weights",
        "Refuse the starting checkpoint unless all its weights fit, as MSST does. Heads whose stem names match "
        "nothing are paired in order.",
    )

    teaching = parser.add_argument_group("distillation and self-training")
    teaching.add_argument(
        "--teacher",
        metavar="PATH",
        help="The model that makes stems for the songs in --unlabelled_path: anything that --start_check_point "
        "takes, of any built-in type, size or sample rate. Give `self` to make the run its own teacher.",
    )
    teaching.add_argument(
        "--teacher_config_path",
        metavar="YAML",
        help="The teacher's config, for a checkpoint whose config is not found automatically.",
    )
    teaching.add_argument(
        "--unlabelled_path",
        nargs="+",
        action="extend",
        metavar="DIR",
        help="The folders of audio files for the teacher to separate, searched at any depth. In a folder with a "
        "mixture file only that file is used, and unreadable files are reported and left out.",
    )
    teaching.add_argument(
        "--unlabelled_share",
        type=float,
        metavar="X",
        help="The share of the examples that come from unlabelled songs. The default is 0.5, or 1 if there is no "
        "--data_path.",
    )
    _add_switch(
        teaching,
        "--remix_unlabelled",
        "Remix the teacher's stems across songs, as --teacher self does by default. With dataset types 1 to 3 "
        "they are also remixed with the real stems, and --unlabelled_share is then a share of stems.",
    )
    teaching.add_argument(
        "--drop_doubtful",
        type=float,
        metavar="X",
        help="Leave out this share of the unlabelled chunks, up to 0.9, choosing those of which the teacher is least "
        "sure. By default none is left out.",
    )
    teaching.add_argument(
        "--self_training_rounds",
        type=int,
        metavar="N",
        help="The number of rounds that follow the first training with --teacher self. The default is 2.",
    )

    loss_flags.add_flags(parser)

    own = parser.add_argument_group(
        "your own code", "Give each as package.module:name. --edit_model, --loss and --metrics also take your code."
    )
    own.add_argument(
        "--dataset",
        metavar="FUNCTION",
        help="A function that takes the config and returns a dataset to train on, in place of --data_path. It "
        "requires --valid_path.",
    )
    own.add_argument(
        "--effect",
        nargs="+",
        action="extend",
        metavar="FUNCTION",
        help="Functions that augment the stems, each called as function(audio, sample_rate, ranges, rng).",
    )
    own.add_argument(
        "--task",
        metavar="CLASS",
        help="A subclass of stemsmith.Task, for changes to the training step that the other flags cannot make.",
    )

    scoring = parser.add_argument_group("validation")
    _add_switch(scoring, "--pre_valid", "Also validate before the first training step.")
    scoring.add_argument(
        "--metrics",
        nargs="+",
        metavar="NAME",
        help=f"The metrics to score besides sdr: any of {', '.join(list(METRICS)[1:])}, or package.module:function "
        "for your own.",
    )
    scoring.add_argument(
        "--metric_for_scheduler",
        metavar="NAME",
        help="The metric that picks the best checkpoint and steers the learning rate. The default is sdr.",
    )
    scoring.add_argument(
        "--stem_for_scheduler",
        metavar="NAME",
        help="Pick the best checkpoint and steer the learning rate by this stem's score alone. The default is the "
        "mean over all stems.",
    )

    keeping = parser.add_argument_group("checkpoints and logs")
    _add_switch(keeping, "--save_weights_every_epoch", "Keep the weights of every epoch, and not only the best few.")
    _add_switch(
        keeping,
        "--each_metrics_in_name",
        "Add each stem's score, and its deviation over songs, to the names of the checkpoints.",
    )
    _add_switch(
        keeping,
        "--safe_mode",
        "Skip a step or validation that raises an exception, instead of stopping. A step that runs out of "
        "memory is skipped too, and the batch is split only if the next step also runs out.",
    )
    _add_switch(
        keeping,
        "--tensorboard",
        "Write TensorBoard logs to <results_path>/tensorboard. This needs the tensorboard extra.",
    )

    msst = parser.add_argument_group("continuing one of MSST's checkpoints, given as --start_check_point")
    _add_switch(
        msst,
        "--load_optimizer",
        "Restore the optimizer's moments and learning rate from the MSST checkpoint. The rate is never set "
        "above training.lr.",
    )
    _add_switch(msst, "--load_scheduler", "Restore the state of the learning rate schedule from the MSST checkpoint.")
    _add_switch(msst, "--load_epoch", "Continue with the epoch after the one that the MSST checkpoint finished.")
    _add_switch(msst, "--load_best_metric", "Take the MSST checkpoint's best score as the one to beat.")
    _add_switch(
        msst, "--load_all_metrics", "Copy the mean scores of the MSST checkpoint's earlier epochs into metrics.jsonl."
    )
    _add_switch(
        msst, "--load_all_losses", "Copy the mean losses of the MSST checkpoint's earlier epochs into metrics.jsonl."
    )

    wandb = parser.add_argument_group(
        "logging to wandb", "Any of these flags turns wandb on, as does running under a sweep's agent."
    )
    wandb.add_argument(
        "--wandb_key",
        metavar="KEY",
        help="Your wandb API key, which is never written to a file. You can run `wandb login` instead.",
    )
    _add_switch(
        wandb,
        "--wandb_offline",
        "Write wandb's logs to files without uploading them. `wandb sync` can upload them later.",
    )
    wandb.add_argument(
        "--wandb_project",
        metavar="NAME",
        help="The wandb project to log to. The default is WANDB_PROJECT from the environment, or else stemsmith.",
    )
    wandb.add_argument("--wandb_group", metavar="NAME", help="The wandb group to put the run in.")
    wandb.add_argument(
        "--wandb_run_name", metavar="NAME", help="The run's name in wandb. The default is the name of the run folder."
    )
    wandb.add_argument("--wandb_tags", nargs="*", metavar="TAG", help="The tags to give the run in wandb.")
    wandb.add_argument(
        "--wandb_dir", metavar="DIR", help="The folder for wandb's own files. The default is the run folder."
    )


def _add_switch(group: argparse._ArgumentGroup, flag: str, text: str) -> None:
    # None when absent, so that it leaves the config's value alone.
    group.add_argument(flag, action="store_true", default=None, help=text)


def _given(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if value not in (None, "")}


def request_of(
    args: argparse.Namespace, needs_folder: bool = True, needs_inputs: bool = True, trial: Trial | None = None
) -> "Request":
    from stemsmith.training.run.request import run_request

    given = _given(args)
    overrides = flags.overrides(args) | {f"run.{key}": given[key] for key in RUN.fields if key in given}
    of_the_loss, losses = loss_flags.read(args)
    metric_names, metrics = split_own(args.metrics or (), METRICS, "metrics")
    overrides |= of_the_loss | ({"run.metrics": metric_names} if metric_names else {})
    effects = own_effects(args.effect or ())
    own = OwnCode(args.model_type, None, args.edit_model, args.task, args.dataset, losses, effects, metrics)
    request = partial(
        run_request,
        args.config_path,
        own=own,
        resume=args.resume,
        needs_folder=needs_folder,
        needs_inputs=needs_inputs,
        trial=trial,
    )
    found = request(overrides)
    if more := loss_flags.unforced(args, of_the_loss, found.config.training.model_type):  # only now is the type known
        with muted():
            return request(overrides | more)
    return found


def run(args: argparse.Namespace) -> int:
    given, trial = _given(args), Trial.current()
    if trial and (idle := sorted(trial.parameters.keys() - trial.overrides.keys() - given.keys())):
        raise UserError(
            f"The sweep sets {', '.join(idle)}, which would not train. Name config keys in full, such as training.lr. "
            "To sweep a flag, put ${args} in the sweep's command."
        )
    request = request_of(args, trial=trial)

    from stemsmith.training.logging.wandb_log import WandbOptions
    from stemsmith.training.start import start
    from stemsmith.training.validation.alarm import GIVE_UP

    wandb = {it.name: given[f"wandb_{it.name}"] for it in fields(WandbOptions) if f"wandb_{it.name}" in given}
    stopped_by = start(request._replace(wandb=WandbOptions(**wandb) if wandb or trial else None)).stopped_by
    if stopped_by == GIVE_UP:
        return GAVE_UP
    # As if the signal had ended the process, so that a script does not take the run for finished.
    return 128 + signal.Signals[stopped_by] if stopped_by and stopped_by.startswith("SIG") else 0
