"""The commands. Each module adds its flags and runs, importing torch only when it runs."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from stemsmith import __version__
from stemsmith.cli import (
    audit,
    check,
    compare,
    demo,
    ensemble,
    export,
    inference,
    models,
    prepare,
    selftest,
    train,
    valid,
)
from stemsmith.cli.flags import normalise, refuse_unknown
from stemsmith.utils.errors import UserError
from stemsmith.utils.hardware import keep_freed_memory, skip_last_collection
from stemsmith.utils.log import log, log_to_console

COMMANDS = {
    "prepare": prepare,
    "audit": audit,
    "train": train,
    "check": check,
    "valid": valid,
    "compare": compare,
    "inference": inference,
    "ensemble": ensemble,
    "export": export,
    "models": models,
    "demo": demo,
    "selftest": selftest,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 where files were skipped or a check failed, 2 for a user's mistake."""
    parser = _Parser(prog="stemsmith", description="Train, score and run music source separators.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, usage=module.USAGE, prog=f"stemsmith {name}"
        )
        module.add_flags(command)

    with log_to_console():
        try:
            args, unknown = parser.parse_known_args(normalise(sys.argv[1:] if argv is None else argv))
            refuse_unknown(unknown, commands.choices[args.command])
            keep_freed_memory()
            skip_last_collection()
            return COMMANDS[args.command].run(args)
        except UserError as error:
            log.error(error)
            return error.status
        except KeyboardInterrupt:
            log.error("Interrupted.")
            return 130


def launch(command: str) -> NoReturn:
    """What `train.py`, `valid.py` and `inference.py` call."""
    sys.exit(main([command, *sys.argv[1:]]))


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag shares it.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")
