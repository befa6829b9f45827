"""Combine several estimates of one stem into one file."""

import argparse

from stemsmith.cli import flags, output_flags
from stemsmith.utils.errors import counted
from stemsmith.utils.files import as_paths
from stemsmith.utils.log import log

USAGE = "%(prog)s --files FILE [FILE ...] [--type TYPE] [--weights X ...] [--output FILE]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--files",
        nargs="+",
        action="extend",
        metavar="FILE",
        required=True,
        help="The audio files to combine, each an estimate of the same stem.",
    )
    flags.add_blend_flags(parser)
    parser.add_argument(
        "--output",
        metavar="FILE",
        default="res.wav",
        help="The file to write, whose suffix sets the format. The default is res.wav.",
    )
    output_flags.add_encoding_flags(parser)


def run(args: argparse.Namespace) -> int:
    from stemsmith.separation.ensemble_files import combine_files
    from stemsmith.separation.ensemble_rule import EnsembleRule

    output, *files = as_paths([args.output, *args.files])
    rule = EnsembleRule.choose(args.type, args.weights, len(files))
    combine_files(files, rule, output, args.pcm_type, args.bitrate, not args.no_tags)
    log.info(f"Wrote {output}, the {args.type} of {counted(len(files), 'file')}.")
    return 0
