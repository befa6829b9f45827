"""Synthesise a few songs, train a model on them, score it and separate one song."""

import argparse

from stemsmith.cli import flags

USAGE = "%(prog)s [--output DIR] [--device DEVICE]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        metavar="DIR",
        help="The new folder to write into. The default is runs/demo, then runs/demo-2, and so on.",
    )
    parser.add_argument(
        "--device",
        default="auto",
        help="The device to use: auto, cpu, cuda, cuda:N or mps. The default, auto, takes the best one present.",
    )
    flags.add_set_flag(parser)


def run(args: argparse.Namespace) -> int:
    from stemsmith.demo import run_demo

    run_demo(args.output, args.device, flags.overrides(args))
    return 0
