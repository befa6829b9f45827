"""Train a separator on folders of songs."""

import argparse
from dataclasses import fields

from stemsmith.cli import flags
from stemsmith.utils.errors import UserError
from stemsmith.utils.schema import RUN

USAGE = "%(prog)s --config_path YAML --data_path DIR --valid_path DIR --results_path DIR [more flags]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    main = parser.add_argument_group("start here")
    main.add_argument("--data_path", nargs="+", metavar="DIR", help="training songs, as <song>/<stem>.wav")
    main.add_argument("--valid_path", nargs="+", metavar="DIR", help="songs to score after each epoch")
    main.add_argument("--results_path", metavar="DIR", help="a new folder for checkpoints and logs")
    flags.add_model_flags(main, checkpoint_required=False)
    flags.add_setup_flags(parser)

    data = parser.add_argument_group("data")
    data.add_argument(
        "--dataset_type", type=int, metavar="N", help="1 remixes stems across songs (default); 4 does not"
    )
    data.add_argument("--seed", type=int, metavar="N", help="for the weights and the examples (default: 0)")
    data.add_argument(
        "--num_workers", type=int, metavar="N", help="loader processes (default: up to 8 for a GPU, else 1)"
    )
    data.add_argument("--prefetch_factor", type=int, metavar="N", help="batches that each worker keeps ready")
    data.add_argument("--pin_memory", action="store_true", default=None, help="faster copies to a GPU")
    data.add_argument("--persistent_workers", action="store_true", help="always so: workers last for the whole run")

    scoring = parser.add_argument_group("validation")
    scoring.add_argument("--pre_valid", action="store_true", default=None, help="score before the first step too")
    scoring.add_argument("--metrics", nargs="+", choices=["sdr"], help="what to score")
    scoring.add_argument("--metric_for_scheduler", choices=["sdr"], help="what picks the best checkpoint")

    wandb = parser.add_argument_group("wandb (any of these turns it on)")
    wandb.add_argument("--wandb_key", metavar="KEY", help="API key; never stored (or use `wandb login`)")
    wandb.add_argument("--wandb_offline", action="store_true", default=None, help="write files for `wandb sync`")
    wandb.add_argument("--wandb_project", metavar="NAME", help="default: stemsmith")
    wandb.add_argument("--wandb_group", metavar="NAME")
    wandb.add_argument("--wandb_run_name", metavar="NAME", help="default: the run folder's name")
    wandb.add_argument("--wandb_tags", nargs="*", metavar="TAG")
    wandb.add_argument("--wandb_dir", metavar="DIR", help="default: the run folder")


def run(args: argparse.Namespace) -> int:
    from stemsmith.utils.config import load_config

    given = {name: value for name, value in vars(args).items() if value not in (None, "")}
    overrides = flags.overrides(args) | {f"run.{key}": given[key] for key in RUN.fields if key in given}
    if args.start_check_point:
        from stemsmith.separation.loading import config_for
        from stemsmith.utils.checkpoint import read_checkpoint

        config = config_for(read_checkpoint(args.start_check_point), args.config_path, args.model_type, overrides)
    elif args.config_path:
        config = load_config(args.config_path, overrides, model_type=args.model_type)
    else:
        raise UserError("Training needs --config_path: a YAML file, or a recipe such as bs_roformer_small.")

    from stemsmith.training.run import train
    from stemsmith.training.wandb_log import WandbOptions

    wandb = {it.name: given[f"wandb_{it.name}"] for it in fields(WandbOptions) if f"wandb_{it.name}" in given}
    train(config, model_type=args.model_type, wandb=WandbOptions(**wandb) if wandb else None)
    return 0
