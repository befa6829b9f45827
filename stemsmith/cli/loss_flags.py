"""The flags that choose the loss, with the meaning that they have in MSST."""

import argparse
from typing import Any

from stemsmith.losses.table import DEFAULT_COEFS, OWN_LOSSES
from stemsmith.utils.log import log


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("loss", "--NAME_coef X sets the coefficient of the loss NAME")
    group.add_argument(
        "--loss", nargs="+", action="extend", choices=DEFAULT_COEFS, metavar="NAME", help="add up any of %(choices)s"
    )
    group.add_argument(
        "--use_standard_loss", action="store_true", help="as in MSST, --loss needs this; alone it means masked_loss"
    )
    for name in DEFAULT_COEFS:
        group.add_argument(f"--{name}_coef", type=float, help=argparse.SUPPRESS)


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    coefs = {name: getattr(args, f"{name}_coef") for name in DEFAULT_COEFS}
    found = {f"training.loss_coefs.{name}": coef for name, coef in coefs.items() if coef is not None}
    # A command that names one of our own losses is not MSST's, and has no meaning there to keep.
    if args.use_standard_loss or set(args.loss or ()) & set(OWN_LOSSES):
        found["training.loss"] = args.loss or "masked_loss"
    elif args.loss:
        log.warning(f"--loss {' '.join(args.loss)} is ignored, as in MSST. Add --use_standard_loss to train with it.")
    return found
