"""Make up a few songs, train on them, score the result and separate one."""

import argparse

from stemsmith.cli import flags

USAGE = "%(prog)s [--output DIR] [--device DEVICE]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", help="a new folder (default: runs/demo, then runs/demo-2, ...)")
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda or mps")
    flags.add_set_flag(parser)


def run(args: argparse.Namespace) -> int:
    from stemsmith.demo import run_demo

    run_demo(args.output, args.device, flags.overrides(args))
    return 0
