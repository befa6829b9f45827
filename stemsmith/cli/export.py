"""Export a model for other tools, as plain weights with a config and a model card, and optionally as ONNX."""

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from stemsmith.cli import flags
from stemsmith.utils.errors import UserError, no_effect
from stemsmith.utils.files import as_paths
from stemsmith.utils.log import log, muted
from stemsmith.utils.signals import on_stop_signal

if TYPE_CHECKING:
    from stemsmith.export.card_scores import CardScores
    from stemsmith.separation.separator import Separator

USAGE = "%(prog)s --start_check_point PATH [PATH ...] --output DIR [more flags]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--start_check_point",
        nargs="+",
        action="extend",
        metavar="PATH",
        required=True,
        help="The model to export: a checkpoint file, a run folder (for its best checkpoint) or a published model. "
        "Several are averaged; they must share a network and stems, and should come from one run or one base "
        "model.",
    )
    parser.add_argument(
        "--output",
        metavar="DIR",
        required=True,
        help="The folder in which to write model.ckpt, config.yaml and the model card, README.md.",
    )
    parser.add_argument(
        "--scores",
        metavar="DIR",
        help="Take the model card's scores from this folder, which valid --report wrote. By default they come from "
        "the run's validation.",
    )
    parser.add_argument(
        "--test_set", metavar="NAME", help="The name that the model card gives to the songs that were scored."
    )
    parser.add_argument(
        "--safetensors",
        action="store_true",
        help="Write model.safetensors instead of model.ckpt. MSST 0.1.0 reads only model.ckpt.",
    )
    parser.add_argument(
        "--fp16",
        action="store_true",
        help="Store the weights in fp16, which halves the file's size. The position tables and model.onnx stay in "
        "fp32.",
    )
    parser.add_argument(
        "--onnx", action="store_true", help="Also write model.onnx, and check its output against torch's."
    )
    parser.add_argument(
        "--best_average",
        action="store_true",
        help="Export an average of the run's best checkpoints, of which it keeps training.keep_best. Starting from "
        "the best, each of the others is tried in order of score, and joins the average if it raises the score.",
    )
    parser.add_argument(
        "--valid_path",
        nargs="+",
        metavar="DIR",
        help="The songs on which --best_average scores its candidates, by default the run's validation songs. Do not "
        "use the test set, because the choice inflates the score on these songs.",
    )
    parser.add_argument(
        "--device",
        default="auto",
        help="The device on which --best_average separates: auto, cpu, cuda, cuda:N or mps. The default, auto, takes "
        "the best one present.",
    )
    parser.add_argument(
        "--config_path", metavar="YAML", help="The model's config, for a checkpoint that does not contain one."
    )
    parser.add_argument(
        "--model_type",
        metavar="TYPE",
        help="The model's architecture. By default it is read from the config or recognised from the weights.",
    )
    flags.add_edit_flag(parser)
    flags.add_adapter_flags(parser)
    flags.add_set_flag(parser)


def run(args: argparse.Namespace) -> int:
    from stemsmith.export.writing import Model, export
    from stemsmith.published.bags import read_bag
    from stemsmith.published.lineage import record_published_base
    from stemsmith.separation.separator import load

    [folder] = as_paths(args.output)
    options = {"model_type": args.model_type, "overrides": flags.overrides(args), "adapter": args.lora_checkpoint_peft}
    for bag in filter(None, map(read_bag, args.start_check_point)):
        bag.only_member()  # refuses a larger one before any is loaded

    def open_model(location: str | Path) -> "Separator":
        return load(location, args.config_path, "cpu", edit_model=args.edit_model, **options)

    locations = _chosen(args, open_model)

    def models() -> Iterator[Model]:
        for location in locations:
            separator = open_model(location)
            record_published_base(separator.config, location)
            _warn_if_no_gain(Path(args.lora_checkpoint_peft or location).expanduser(), separator)
            yield separator.model, separator.config

    scores = _card_scores(args, locations)
    with on_stop_signal(_interrupt):
        path = export(models(), folder, safetensors=args.safetensors, fp16=args.fp16, onnx=args.onnx, scores=scores)
    if args.fp16 and args.onnx:
        log.info(f"--fp16 acts on {path.name} alone: model.onnx is in fp32.")
    log.info(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB), with config.yaml and a model card beside it.")
    return 0


def _chosen(args: argparse.Namespace, open_model: Callable[[Path], "Separator"]) -> Sequence[str | Path]:
    if not args.best_average:
        idle = {"--valid_path": args.valid_path, "--device": args.device != "auto"}
        for line in no_effect({flag: "only for --best_average" for flag, is_given in idle.items() if is_given}):
            log.warning(line)
        return list(args.start_check_point)
    if len(args.start_check_point) > 1 or args.lora_checkpoint_peft:
        raise UserError("--best_average takes one run folder as --start_check_point, and no adapter.")

    from stemsmith.export.best_average import best_average

    return best_average(as_paths(args.start_check_point)[0], as_paths(args.valid_path or []), open_model, args.device)


def _card_scores(args: argparse.Namespace, locations: Sequence[str | Path]) -> "CardScores | None":
    from stemsmith.export.card_scores import from_report, from_run

    if args.scores:
        return from_report(as_paths(args.scores)[0], args.test_set)
    is_one_checkpoint = len(locations) == 1 and not args.lora_checkpoint_peft
    scores = from_run(as_paths(locations[0])[0], args.test_set) if is_one_checkpoint else None
    if args.test_set and not scores:
        log.warning(*no_effect({"--test_set": "no run has scored these weights: give --scores"}))
    return scores


def _interrupt(_signal: int) -> NoReturn:
    """So that a scheduler's stop, like Ctrl-C, removes what was written."""
    raise KeyboardInterrupt


def _warn_if_no_gain(given: Path, separator: "Separator") -> None:
    """A run folder is judged by its last checkpoint, which has seen every validation."""
    from stemsmith.checkpoints.files import last_name, read_checkpoint

    loaded, last = separator.checkpoints[-1], given / last_name(separator.config.training.model_type)
    if os.path.isfile(last):  # noqa: PTH113 (pathlib raises on odd names, such as a long address)
        file, subject = last, f"The fine-tune in {given}"
    else:  # an adapter's scores are in the checkpoint beside it
        file, subject = Path(str(loaded.path).removesuffix("_lora_")), f"Up to {loaded.name}, the fine-tune"
    checkpoint = None
    with suppress(UserError), muted():  # a damaged last checkpoint does not spoil the best
        checkpoint = read_checkpoint(file)
    match checkpoint and checkpoint.extras.get("start_score"):
        case {"score": float(start), "best": float(best), "metric": str(metric)} if checkpoint and best <= start:
            run = (checkpoint.config or {}).get("run") or {}
            origin = " with ".join(filter(None, map(run.get, ("start_check_point", "lora_checkpoint_peft"))))
            log.warning(
                f"{subject} never beat its start: its best {metric} is {best:.2f}, and the checkpoint that it started "
                f"from scores {start:.2f} on the same songs. Consider exporting {origin or 'that one'} instead."
            )
