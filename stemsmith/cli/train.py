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
        "--data_path", nargs="+", action="extend", metavar="DIR", help="training songs, as <song>/<stem>.wav"
    )
    main.add_argument(
        "--valid_path", nargs="+", action="extend", metavar="DIR", help="songs to score (default: hold some out)"
    )
    main.add_argument("--results_path", metavar="DIR", help="a new folder for checkpoints and logs")
    main.add_argument("--resume", action="store_true", help="continue the run in --results_path, or start it")
    main.add_argument("--resume_from", metavar="FILE", help="branch into a new --results_path from a state_*.ckpt")
    flags.add_model_flags(main, checkpoint_required=False)
    flags.add_setup_flags(parser)

    data = parser.add_argument_group("data")
    kinds = "; ".join(f"{number}: {kind.description}" for number, kind in DATASET_TYPES.items())
    data.add_argument("--dataset_type", type=int, metavar="N", help=f"default 1. {kinds}")
    data.add_argument("--data_weights", nargs="+", type=float, metavar="X", help="each --data_path's share of examples")
    data.add_argument("--seed", type=int, metavar="N", help="for the weights and the examples (default: 0)")
    data.add_argument("--split_seed", type=int, metavar="N", help="for the songs that are held out (default: 0)")
    data.add_argument(
        "--num_workers", type=int, metavar="N", help="loader processes (default: up to 8 for a GPU, else 1)"
    )
    data.add_argument("--prefetch_factor", type=int, metavar="N", help="batches that each worker keeps ready")
    _add_switch(data, "--decode_once", "keep FLAC and lossy stems uncompressed in the cache, to load faster")
    _add_switch(data, "--pin_memory", "always so on CUDA")
    data.add_argument("--persistent_workers", action="store_true", help="always so: workers last for the whole run")

    device = parser.add_argument_group("the device")
    device.add_argument(
        "--set_per_process_memory_fraction",
        nargs="?",
        type=float,
        const=1.0,
        metavar="X",
        help="run out of memory at this share of the GPU's (alone: all that is free, as is the default on Windows)",
    )
    _add_switch(device, "--do_max_batch", "grow training.batch_size to fill the GPU, once at the run's start")
    device.add_argument("--max_batch_limit", type=int, metavar="N", help="but to no more than this (default: 64)")
    device.add_argument(
        "--max_batch_memory_fraction", type=float, metavar="X", help="and to this share of its memory (default: 0.9)"
    )
    device.add_argument("--max_batch_probe_steps", type=int, help=argparse.SUPPRESS)
    device.add_argument("--max_batch_chunk_reduction", type=float, help=argparse.SUPPRESS)
    _add_switch(device, "--skip_gradient_check", "do not compare the gradient with the CPU's before the first step")

    tuning = parser.add_argument_group("fine-tuning --start_check_point")
    tuning.add_argument("--source_stems", nargs="+", metavar="NAME", help="its stems, where no config names them")
    tuning.add_argument("--freeze_layers", nargs="+", metavar="NAME", help="modules, or globs of their names")
    _add_switch(tuning, "--train_lora_peft", "train small adapters and any new heads; the lora section has options")
    _add_switch(tuning, "--train_lora_loralib", "the same, also through peft")
    flags.add_adapter_flags(tuning)
    tuning.add_argument("--checkpoint_exclude_prefixes", nargs="+", metavar="NAME", help="modules that start anew")
    _add_switch(tuning, "--load_only_compatible_weights", "refuse a checkpoint unless all of it fits")

    teaching = parser.add_argument_group("distillation and self-training")
    teaching.add_argument(
        "--teacher", metavar="PATH", help="a model that makes stems for the unlabelled songs, or `self` for this run's"
    )
    teaching.add_argument("--teacher_config_path", metavar="YAML", help="its config, unless it holds its own")
    teaching.add_argument("--unlabelled_path", nargs="+", action="extend", metavar="DIR", help="plain audio files")
    teaching.add_argument(
        "--unlabelled_share", type=float, metavar="X", help="of the examples (default: 0.5, or 1 with no --data_path)"
    )
    _add_switch(teaching, "--remix_unlabelled", "remix its stems with each other and with real ones, as `self` does")
    teaching.add_argument(
        "--drop_doubtful", type=float, metavar="X", help="leave out this share of its stems, where it is least sure"
    )
    teaching.add_argument(
        "--self_training_rounds", type=int, metavar="N", help="how often the run becomes its own teacher (default: 2)"
    )

    loss_flags.add_flags(parser)

    own = parser.add_argument_group("your own code, as package.module:name (see also --edit_model, --loss, --metrics)")
    own.add_argument(
        "--dataset", metavar="FUNCTION", help="gets the config, and returns a dataset in place of --data_path"
    )
    own.add_argument("--effect", nargs="+", action="extend", metavar="FUNCTION", help="augmentations for the stems")
    own.add_argument("--task", metavar="CLASS", help="a subclass of stemsmith.Task, for any other change to the step")

    scoring = parser.add_argument_group("validation")
    _add_switch(scoring, "--pre_valid", "score before the first step too")
    scoring.add_argument("--metrics", nargs="+", metavar="NAME", help=f"beside sdr: {', '.join(list(METRICS)[1:])}")
    scoring.add_argument(
        "--metric_for_scheduler", metavar="NAME", help="picks the best checkpoint and steers the rate (default: sdr)"
    )
    scoring.add_argument("--stem_for_scheduler", metavar="NAME", help="by this stem alone (default: the mean of all)")

    keeping = parser.add_argument_group("checkpoints and logs")
    _add_switch(keeping, "--save_weights_every_epoch", "keep every epoch's weights, not only the best few")
    _add_switch(keeping, "--each_metrics_in_name", "put each stem's score in a checkpoint's name")
    _add_switch(keeping, "--safe_mode", "skip a step that raises an exception or runs out of memory")
    _add_switch(keeping, "--tensorboard", "log to <results_path>/tensorboard (an extra)")

    msst = parser.add_argument_group("continuing one of MSST's checkpoints, given as --start_check_point")
    _add_switch(msst, "--load_optimizer", "its moments and learning rate")
    _add_switch(msst, "--load_scheduler", "its place in the schedule")
    _add_switch(msst, "--load_epoch", "go on with its next epoch")
    _add_switch(msst, "--load_best_metric", "its best score, as the one to beat")
    _add_switch(msst, "--load_all_metrics", "its earlier scores, into metrics.jsonl")
    _add_switch(msst, "--load_all_losses", "its earlier losses, into metrics.jsonl")

    wandb = parser.add_argument_group("wandb (any of these turns it on, as does a sweep's agent)")
    wandb.add_argument("--wandb_key", metavar="KEY", help="API key; never stored (or use `wandb login`)")
    _add_switch(wandb, "--wandb_offline", "write files for `wandb sync`")
    wandb.add_argument("--wandb_project", metavar="NAME", help="default: stemsmith")
    wandb.add_argument("--wandb_group", metavar="NAME")
    wandb.add_argument("--wandb_run_name", metavar="NAME", help="default: the run folder's name")
    wandb.add_argument("--wandb_tags", nargs="*", metavar="TAG")
    wandb.add_argument("--wandb_dir", metavar="DIR", help="default: the run folder")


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
