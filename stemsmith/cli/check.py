"""Given train's flags, look over the songs, take a step, and say whether the run will work."""

import argparse

from stemsmith.cli import train
from stemsmith.utils.files import as_paths

USAGE = "%(prog)s --config_path YAML --data_path DIR [--write_examples DIR] [train's other flags]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--write_examples", metavar="DIR", help="write a few augmented examples to listen to")
    train.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    request = train.request_of(args, needs_folder=False)

    from stemsmith.training.check import check

    check(request, as_paths(args.write_examples)[0] if args.write_examples else None)
    return 0
