"""Flags that several commands share, and the answer to a flag that none has."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stemsmith.utils.errors import UserError, did_you_mean
from stemsmith.utils.model_types import MODEL_TYPES
from stemsmith.utils.names import matches_any
from stemsmith.utils.yaml_text import parse_yaml

if TYPE_CHECKING:
    from stemsmith.separation.separator import Separator

_MSST_ONLY = (
    *("set_per_process_memory_fraction", "launcher", "experiment", "run_name", "verbose"),
    *("store_dir", "draw_spectro", "bigshifts", "filename_template", "num_workers", "pin_memory"),
)


def normalise(argv: Sequence[str]) -> list[str]:
    """`--data-path=a-b` becomes `--data_path=a-b`."""

    def flag(word: str) -> str:
        name, equals, value = word[2:].partition("=")
        return f"--{name.replace('-', '_')}{equals}{value}"

    return [flag(word) if word.startswith("--") else word for word in argv]


def refuse_unknown(words: Sequence[str], parser: argparse.ArgumentParser) -> None:
    # Only flags are repeated back: a stray value may be a secret.
    flags = [word.partition("=")[0] for word in words if word.startswith("-")]
    if later := [flag for flag in flags if matches_any(flag, (f"--{it}" for it in _MSST_ONLY))]:
        raise UserError(f"{parser.prog} does not support MSST's {', '.join(later)}. Leave that out.")
    if flags:
        advice = did_you_mean(flags[0], parser._option_string_actions) or " See --help."
        raise UserError(f"{parser.prog} has no flag {flags[0]}.{advice}")
    if words:
        raise UserError("A value follows no flag that takes it. Put paths with spaces in quotes, and see --help.")


def add_model_flags(group: argparse._ArgumentGroup, *, checkpoint_required: bool) -> None:
    group.add_argument(
        "--config_path", metavar="YAML", help="a file or a recipe's name; our checkpoints hold their own"
    )
    group.add_argument(
        "--start_check_point",
        metavar="PATH",
        required=checkpoint_required,
        help="weights, a run folder for its best, a name from `stemsmith models`, or hf://owner/repo/file",
    )
    add_set_flag(group)


def add_set_flag(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override config keys: training.lr=3e-4",
    )


def add_adapter_flags(group: argparse._ActionsContainer) -> None:
    group.add_argument("--lora_checkpoint_peft", metavar="DIR", help="a LoRA adapter for --start_check_point")
    group.add_argument("--lora_checkpoint_loralib", type=_refuse_loralib, help=argparse.SUPPRESS)


def _refuse_loralib(path: str) -> None:
    if path:  # MSST's scripts pass an empty one
        raise UserError(
            "--lora_checkpoint_loralib cannot work. With loralib, MSST replaces every linear layer by a random one "
            "and saves only the adapters, so the file belongs to base weights that no longer exist. "
            "Train again with --train_lora_peft."
        )


def add_setup_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model type and device")
    group.add_argument(
        "--model_type",
        metavar="TYPE",
        help=f"{', '.join(MODEL_TYPES)}, or package.module:Class (default: from the config or the weights)",
    )
    group.add_argument("--device", help="auto (default), cpu, cuda or mps")
    group.add_argument("--device_ids", nargs="+", type=int, metavar="N", help="which GPU; training takes several")
    group.add_argument("--force_cpu", dest="device", action="store_const", const="cpu", help="the same as --device cpu")


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    found = {}
    for setting in args.set:
        key, equals, value = setting.partition("=")
        if not (key and equals):
            raise UserError(f"--set takes KEY=VALUE, such as training.lr=3e-4, not {setting!r}.")
        found[key.strip()] = parse_yaml(value, f"--set {key}")
    return found


def load_separator(args: argparse.Namespace) -> "Separator":
    from stemsmith.separation.loading import load
    from stemsmith.utils.devices import pick_device

    device = pick_device(args.device or "auto", args.device_ids)
    return load(
        args.start_check_point,
        args.config_path,
        device,
        model_type=args.model_type,
        overrides=overrides(args),
        adapter=args.lora_checkpoint_peft,
    )
