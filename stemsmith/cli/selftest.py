"""Check in a few minutes that this machine computes, trains and resumes correctly, and measure its speed."""

import argparse

from stemsmith.utils.files import make_output_folder

USAGE = "%(prog)s --output DIR [--device DEVICE] [--skip GROUP ...]"
GROUPS = "gradients", "families", "kernels", "precisions", "compile", "run", "gpus", "speed"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        metavar="DIR",
        required=True,
        help="The folder in which to write selftest.json, which you can attach to a bug report.",
    )
    parser.add_argument(
        "--device",
        default="auto",
        help="The device to test: auto, cpu, cuda, cuda:N or mps. The default, auto, takes the best one present.",
    )
    parser.add_argument(
        "--device_ids",
        nargs="+",
        type=int,
        metavar="N",
        help="The numbers of the GPUs to test. The default is all of them.",
    )
    parser.add_argument(
        "--skip",
        nargs="+",
        choices=GROUPS,
        default=[],
        metavar="GROUP",
        help=f"Skip these groups of checks, which may be any of {', '.join(GROUPS)}.",
    )


def run(args: argparse.Namespace) -> int:
    folder = make_output_folder(args.output)

    from stemsmith.selftest.report import selftest

    return 0 if selftest(folder, args.device, args.device_ids, args.skip) else 1
