"""Lists the benchmarks, or runs one. `python -m benchmarks CASE --help` gives a case's own arguments."""

import argparse
import os
import runpy
import sys
from pathlib import Path

from benchmarks.cases import CASES
from benchmarks.common import COMMAND, SHARED_FLAGS
from benchmarks.needs import SONGS, require
from benchmarks.recording import run_and_record


def runner_parser():
    usage = f"{COMMAND} [CASE [ARGUMENT ...]] [--songs DIR] [--rounds N] [--output FILE]"
    parser = argparse.ArgumentParser(COMMAND, usage, __doc__, add_help=False, allow_abbrev=False)
    parser.add_argument(
        "--songs",
        type=Path,
        metavar="DIR",
        help="holds train/ and test/, with a folder for each song, of drums, bass, other and vocals as stereo WAV or "
        "FLAC at 44.1 kHz; some cases hold all songs in memory, so give about a dozen (default: ../shared/data/songs)",
    )
    parser.add_argument("--rounds", type=int, metavar="N", help="timed rounds, for a case that has them")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="add what is printed to this file, under the commit and machine"
    )
    return parser


def listing():
    width = max(map(len, CASES)) + 2
    return "\n".join(f"{name:{width}}{case.summary()}" for name, case in CASES.items())


def pass_on_flags(parser, name, args):
    """Through the environment, which every worker process inherits."""
    case = CASES[name]
    if args.songs is not None:
        if SONGS not in (*case.needs, *case.parts_need):
            parser.error(f"{name} reads no songs, so --songs would do nothing.")
        os.environ[SHARED_FLAGS["--songs"]] = str(args.songs.resolve())
    if args.rounds is not None:
        if case.fewest_rounds is None:
            parser.error(f"{name} has no rounds, so --rounds would do nothing.")
        if args.rounds < case.fewest_rounds:
            parser.error(f"{name} needs --rounds to be {case.fewest_rounds} or more.")
        os.environ[SHARED_FLAGS["--rounds"]] = str(args.rounds)


def main():
    parser = runner_parser()
    args, words = parser.parse_known_args()
    wants_help = bool({"-h", "--help"} & set(words))
    if not words or (wants_help and words[0] not in CASES):
        if any(value is not None for value in vars(args).values()) and not wants_help:
            parser.error("name a case to run.")
        print(parser.format_help(), "cases:", listing(), sep="\n")
        return 0
    name, *own_words = words
    if name not in CASES:
        parser.error(f"there is no case called {name}. Choose from {', '.join(CASES)}.")
    if not wants_help:
        pass_on_flags(parser, name, args)
        require(*CASES[name].needs)
        if output := args.output or CASES[name].default_output:
            return run_and_record(f"benchmarks.{name}", own_words, output)
    # As the main module, so that a spawned worker finds the case's functions.
    sys.argv[1:] = own_words
    runpy.run_module(f"benchmarks.{name}", run_name="__main__", alter_sys=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
