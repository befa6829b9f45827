"""Flags that several commands share, and the answer to a flag that none has."""

import argparse
import json
from collections import deque
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stemsmith.config.schema import is_config_key, properties_of
from stemsmith.config.yaml_text import parse_yaml
from stemsmith.models.factory import MODEL_TYPES
from stemsmith.separation.ensemble_types import ENSEMBLE_TYPES
from stemsmith.utils.errors import UserError, did_you_mean, no_effect
from stemsmith.utils.fields import plain
from stemsmith.utils.log import log
from stemsmith.utils.names import dotted_items

if TYPE_CHECKING:
    import torch

    from stemsmith.separation.separator import Separator

_MSST_ONLY = {
    "--launcher": "several --device_ids start DDP by themselves, and torchrun works as it is",
    "--experiment": "--results_path and --report keep the record of a run",
    "--run_name": "a run is named by its folder, or by --wandb_run_name",
    "--verbose": "--report writes every song's scores",
}


def normalise(argv: Sequence[str]) -> list[str]:
    """`--data-path=a-b` becomes `--data_path=a-b`, and `--training.lr 1` becomes `--set=training.lr=1`."""
    words, found = deque(argv), []
    while words:
        word = words.popleft()
        name, equals, value = word[2:].partition("=")
        if name.count(".") < 2:  # a longer key may hold a stem's name
            name = name.replace("-", "_")
        if not word.startswith("--"):
            found.append(word)
        elif "." in name:
            if not equals:
                value = words.popleft() if words and not words[0].startswith("--") else "true"
            found.append(f"--set={name}={value}")
        elif is_config_key(name) and value.startswith("{") and isinstance(keys := parse_yaml(value, f"--{name}"), dict):
            # How wandb's agent passes nested parameters. They join the section, and do not replace it.
            found += [f"--set={key}={json.dumps(plain(it))}" for key, it in dotted_items(keys, f"{name}.")]
        else:
            found.append(f"--{name}{equals}{value}")
    return found


def refuse_unknown(words: Sequence[str], parser: argparse.ArgumentParser) -> None:
    # Only flags are repeated back: a stray value may be a secret.
    flags = [word.partition("=")[0] for word in words if word.startswith("-")]
    if theirs := [flag for flag in flags if flag in _MSST_ONLY]:
        reasons = "; ".join(_MSST_ONLY[flag] for flag in theirs)
        raise UserError(f"{parser.prog} does not support MSST's {', '.join(theirs)}: {reasons}. Leave that out.")
    if "--set" in flags:
        raise UserError(f"{parser.prog} takes no config keys, as flags or with --set. See --help.")
    if flags:
        advice = did_you_mean(flags[0], parser._option_string_actions) or " See --help."
        raise UserError(f"{parser.prog} has no flag {flags[0]}.{advice}")
    if words:
        raise UserError("A value was given that no flag takes. Put paths with spaces in quotes, and see --help.")


def add_model_flags(group: argparse._ArgumentGroup, *, checkpoint_required: bool, several: bool = False) -> None:
    """With `several`, `--start_check_point` is a list, which `load_separator` makes an ensemble of."""
    group.add_argument(
        "--config_path",
        metavar="YAML",
        help="The config: a YAML file, a recipe's name, hf://owner/repo/file or a URL. Checkpoints that Stemsmith "
        "wrote contain their config, so they do not need this flag.",
    )
    group.add_argument(
        "--start_check_point",
        nargs="+" if several else None,
        metavar="PATH",
        required=checkpoint_required,
        help="The model to load: a checkpoint file, a run folder (for its best checkpoint), a name from "
        "`stemsmith models`, or hf://owner/repo/file." + (" Several form an ensemble." if several else ""),
    )
    add_set_flag(group)
    if several:
        add_blend_flags(group, "ensemble_")


def add_blend_flags(group: argparse._ActionsContainer, prefix: str = "") -> None:
    group.add_argument(
        f"--{prefix}type",
        choices=ENSEMBLE_TYPES,
        default="avg_wave",
        metavar="TYPE",
        help="How to combine an ensemble's estimates: by avg, median, min or max, over the samples (as in avg_wave) "
        "or over the spectrogram's bins (as in max_fft). The default is avg_wave.",
    )
    group.add_argument(
        f"--{prefix}weights",
        nargs="+",
        type=float,
        metavar="X",
        help="One weight for each member of the ensemble, used only by avg_wave and avg_fft. By default the weights "
        "are equal.",
    )


def add_set_flag(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="Override config keys, as in --set training.lr=3e-4. Each key is also a flag, as in --training.lr=3e-4.",
    )


def add_pcm_flag(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--pcm_type",
        choices=["PCM_16", "PCM_24", "FLOAT"],
        help="The sample format of WAV and FLAC files. The default is FLOAT for WAV and PCM_24 for FLAC.",
    )


def add_adapter_flags(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--lora_checkpoint_peft",
        metavar="DIR",
        help="Load this LoRA adapter on top of --start_check_point, the model on which it was trained.",
    )
    group.add_argument("--lora_checkpoint_loralib", type=_refuse_loralib, help=argparse.SUPPRESS)


def _refuse_loralib(path: str) -> None:
    if path:  # MSST's scripts pass an empty one
        raise UserError(
            "--lora_checkpoint_loralib cannot work. With loralib, MSST replaces every linear layer by a random one "
            "and saves only the adapters, so the file belongs to base weights that no longer exist. "
            "Train again with --train_lora_peft."
        )


def add_edit_flag(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--edit_model",
        metavar="FUNCTION",
        help="A function that changes the network after it is built, given as package.module:function. A model that "
        "was trained with an edit needs the same edit to load.",
    )


def add_setup_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model type and device")
    group.add_argument(
        "--model_type",
        metavar="TYPE",
        help=f"The model's architecture: {', '.join(MODEL_TYPES)}, or package.module:Class for your own. By default "
        "it is read from the config or recognised from the weights.",
    )
    add_edit_flag(group)
    group.add_argument(
        "--device",
        help="The device to use: auto, cpu, cuda, cuda:N or mps. The default, auto, takes the best one present.",
    )
    group.add_argument(
        "--device_ids",
        nargs="+",
        type=int,
        metavar="N",
        help="The numbers of the GPUs to use, by default the first; audit takes only one. Several GPUs share the "
        "work, each with a copy of the model, and on a CPU that many workers do.",
    )
    group.add_argument(
        "--force_cpu", dest="device", action="store_const", const="cpu", help="Run on the CPU, as --device cpu does."
    )
    group.add_argument(
        "--precision",
        choices=["fp32", "bf16", "fp16"],
        help="The precision in which the network computes. The default is the config's, except that separation "
        "defaults to fp32 where there is no CUDA GPU.",
    )
    group.add_argument(
        "--compile",
        action="store_true",
        default=None,
        help="Compile the network with torch.compile, which takes time at the start and can then be faster. If "
        "compiling fails, the network runs uncompiled, with a warning.",
    )


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for setting in args.set:
        key, equals, value = setting.partition("=")
        if not (key and equals):
            raise UserError(f"--set takes KEY=VALUE, such as training.lr=3e-4, not {setting!r}.")
        found.pop(key.strip(), None)  # a repeated key acts in its last place, after any section that holds it
        found[key.strip()] = parse_yaml(value, f"--set {key}")
    if precision := getattr(args, "precision", None):
        found["training.precision"] = precision
    return found


def warn_of_unused(args: argparse.Namespace, device: "torch.device", more: Mapping[str, str] | None = None) -> None:
    """For `valid` and `inference`. `more` has the command's own flags, with their reasons."""
    from stemsmith.utils.devices import why_ids_are_unused

    idle = ("training",) if args.command == "valid" else ("training", "scores")
    reasons = {key: "it is for training" for key in overrides(args) if properties_of(key).affects in idle}
    if reason := why_ids_are_unused(args.device or "auto", args.device_ids, device):
        reasons["--device_ids"] = reason
    if len(args.start_check_point or ()) < 2:
        blending = {"--ensemble_type": args.ensemble_type != "avg_wave", "--ensemble_weights": args.ensemble_weights}
        reasons |= {flag: "there is no ensemble" for flag, is_given in blending.items() if is_given}
    for line in no_effect(reasons | dict(more or {})):
        log.warning(line)


def load_separator(args: argparse.Namespace, device: "torch.device") -> "Separator":
    """One model, or several as an ensemble."""
    from stemsmith.separation.separator import load

    return load(
        args.start_check_point,
        args.config_path,
        device,
        model_type=args.model_type,
        edit_model=args.edit_model,
        overrides=overrides(args),
        adapter=args.lora_checkpoint_peft,
        precision=args.precision,
        compile=bool(args.compile),
        ensemble_type=args.ensemble_type,
        ensemble_weights=args.ensemble_weights,
    )
