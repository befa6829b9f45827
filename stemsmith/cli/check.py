"""Say whether a training run will work, by inspecting the songs and taking a step. It takes all of train's flags."""

import argparse

from stemsmith.cli import train
from stemsmith.utils.errors import UserError, no_effect
from stemsmith.utils.files import as_paths
from stemsmith.utils.log import log

USAGE = (
    "%(prog)s --config_path YAML --data_path DIR [--write_examples DIR] [train's other flags]\n"
    "       %(prog)s --config_path YAML [--vram GB] [--tflops X | --selftest FILE]"
)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--write_examples",
        metavar="DIR",
        help="Write the first six training examples into this folder, augmented as the network gets them, so that "
        "you can listen.",
    )
    parser.add_argument(
        "--vram",
        type=float,
        metavar="GB",
        help="Estimate whether a training step fits a GPU with this much memory, instead of taking a step. This "
        "needs no GPU and no songs.",
    )
    rate = parser.add_mutually_exclusive_group()
    rate.add_argument(
        "--tflops",
        type=float,
        metavar="X",
        help="Count the run's operations and estimate its time on a device that sustains this many TFLOP/s, instead "
        "of taking a step. The sustained rate is often about a third of the figure on the data sheet.",
    )
    rate.add_argument(
        "--selftest",
        metavar="FILE",
        help="Count the run's operations and estimate its time at the rate in this selftest.json, instead of taking "
        "a step.",
    )
    train.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    if (args.vram, args.tflops, args.selftest) != (None, None, None):
        return _estimate(args)
    request = train.request_of(args, needs_folder=False)

    from stemsmith.training.check import check

    check(request, as_paths(args.write_examples)[0] if args.write_examples else None)
    return 0


def _estimate(args: argparse.Namespace) -> int:
    if args.vram is not None and not 0 < args.vram < 1000:
        raise UserError(f"--vram is one GPU's memory in GB, such as 24, not {args.vram:g}.")
    if args.tflops is not None and not 0 < args.tflops < 100_000:
        raise UserError(f"--tflops is one device's rate in TFLOP/s, such as 60, not {args.tflops:g}.")
    request = train.request_of(args, needs_inputs=False)
    idle = (it for it in ("data_path", "valid_path", "write_examples", "compile") if getattr(args, it))
    for line in no_effect({f"--{it}": "this check only counts" for it in idle}):
        log.warning(line)

    from stemsmith.config.stages import stages_of
    from stemsmith.training.cost import describe_cost, rate_in
    from stemsmith.training.memory.advice import check_memory

    if args.tflops or args.selftest is not None:
        tflops = args.tflops or rate_in(as_paths(args.selftest)[0])
        log.info(describe_cost(request.config, request.own, tflops) + "\n" * bool(args.vram))
    stages = list(stages_of(request.config)) if args.vram else []
    for stage in stages:
        if len(stages) > 1:
            log.info(f"\nStage {stage.run.stage}")
        check_memory(stage, request.own, args.vram)
    return 0
