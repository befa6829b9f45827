"""The flags that choose the loss, with the meaning that they have in MSST."""

import argparse
from typing import Any

from stemsmith.losses.table import LOSSES
from stemsmith.models.factory import spec_for
from stemsmith.utils.imports import is_import_path
from stemsmith.utils.log import log
from stemsmith.utils.own_code import Code, split_own


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "loss", "Each loss NAME also has a flag --NAME_coef X, which sets its coefficient."
    )
    group.add_argument(
        "--loss",
        nargs="+",
        action="extend",
        type=_name_or_import_path,
        metavar="NAME",
        help=f"Train with the sum of these losses: any of {', '.join(LOSSES)}, or package.module:function for your "
        "own. The default is the config's training.loss, or else the model type's usual loss.",
    )
    group.add_argument(
        "--use_standard_loss",
        action="store_true",
        help="Make --loss take effect for every model type, or select masked_loss if there is no --loss. Without "
        "this flag, the types whose usual loss is `default` warn and ignore a --loss that names only MSST's "
        "losses.",
    )
    for name in LOSSES:
        group.add_argument(f"--{name}_coef", type=float, help=argparse.SUPPRESS)


def read(args: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Code]]:
    """The config's overrides, and the user's own losses."""
    coefs = {name: getattr(args, f"{name}_coef") for name in LOSSES}
    found = {f"training.loss_coefs.{name}": coef for name, coef in coefs.items() if coef is not None}
    names, own = split_own(args.loss or (), LOSSES, "losses")
    # A command that names a loss which MSST lacks has no meaning there to keep.
    if args.use_standard_loss or own or not all(LOSSES[name].in_msst for name in names):
        found["training.loss"] = names or "masked_loss"
    return found, own


def unforced(args: argparse.Namespace, overrides: dict[str, Any], model_type: str) -> dict[str, Any]:
    """What `--loss` alone overrides. MSST ignores it for the networks that compute the loss `default` themselves."""
    if not args.loss or "training.loss" in overrides:
        return {}
    if spec_for(model_type).default_loss != "default":
        return {"training.loss": args.loss}
    log.warning(f"--loss {' '.join(args.loss)} is ignored, as in MSST. Add --use_standard_loss to train with it.")
    return {}


def _name_or_import_path(word: str) -> str:
    if word not in LOSSES and not is_import_path(word):
        raise argparse.ArgumentTypeError(f"invalid choice: {word} (choose from {', '.join(LOSSES)})")
    return word
