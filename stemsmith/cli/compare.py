"""Say whether the difference between reports is more than noise."""

import argparse

from stemsmith.utils.files import as_paths
from stemsmith.utils.log import log

USAGE = "%(prog)s A B [C ...] [--metric NAME]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a folder that valid.py --report wrote, or its scores.json")
    parser.add_argument("others", nargs="+", metavar="B", help="likewise; each is compared with A")
    parser.add_argument("--metric", default="sdr", metavar="NAME", help="any that the reports hold (default: sdr)")


def run(args: argparse.Namespace) -> int:
    from stemsmith.evaluation.comparison import format_comparison, read_report

    first, *others = (read_report(path, args.metric) for path in as_paths([args.first, *args.others]))
    log.info("\n\n".join(format_comparison(first, other) for other in others))
    return 0
