"""Score a separator, or another tool's stems, on songs with known stems."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stemsmith.cli import flags, output_flags
from stemsmith.config.stem_meanings import spelling
from stemsmith.metrics.table import METRICS, metrics_to_score
from stemsmith.utils.errors import UserError, counted, some_of
from stemsmith.utils.files import as_paths, make_output_folder
from stemsmith.utils.log import log
from stemsmith.utils.own_code import split_own
from stemsmith.utils.shell import command_lines

if TYPE_CHECKING:
    import torch
    from ml_collections import ConfigDict

    from stemsmith.checkpoints.identity import Identity
    from stemsmith.data.index.songs import Song
    from stemsmith.evaluation.validation import Worker
    from stemsmith.separation.base import BaseSeparator

USAGE = "%(prog)s (--start_check_point PATH | --estimates DIR) --valid_path DIR [--report DIR] [more flags]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    main = parser.add_argument_group("start here")
    main.add_argument(
        "--valid_path",
        nargs="+",
        action="extend",
        metavar="DIR",
        required=True,
        help="The folders of songs to score, laid out as <song>/<stem>.wav. Several folders are scored together, and "
        "also each on its own.",
    )
    main.add_argument("--report", metavar="DIR", help="Write index.html, scores.json and scores.csv into this folder.")
    main.add_argument(
        "--estimates",
        metavar="DIR",
        help="Score the finished stems in this folder, laid out as <song>/<stem>.wav, instead of running a model.",
    )
    flags.add_model_flags(main, checkpoint_required=False, several=True)
    flags.add_setup_flags(parser)
    flags.add_adapter_flags(parser)

    scoring = parser.add_argument_group("scoring")
    scoring.add_argument(
        "--metrics",
        nargs="+",
        default=[],
        metavar="NAME",
        help=f"The metrics to score besides sdr: any of {', '.join(list(METRICS)[1:])}, or package.module:function "
        "for your own.",
    )
    scoring.add_argument(
        "--stems",
        nargs="+",
        action="extend",
        metavar="STEM",
        help="Score these stems, such as instrumental or no_bass, instead of the model's own. A reference that has "
        "no file is computed as the mixture minus the other stems.",
    )
    scoring.add_argument(
        "--each",
        action="store_true",
        help="Score each of several checkpoints and their ensembles, and rank them by SDR. Without --stems, this "
        "scores the stems of the model that has the fewest.",
    )
    scoring.add_argument(
        "--use_tta",
        action="store_true",
        help="Average three passes: a plain one, one with the channels swapped and one with the polarity inverted. "
        "This is slower, and a little better.",
    )
    output_flags.add_exact_sum_flag(scoring)
    scoring.add_argument(
        "--extension",
        default="wav",
        help="The format to prefer where a reference stem has two files. The default is wav.",
    )
    scoring.add_argument(
        "--num_workers",
        type=int,
        metavar="N",
        help="This flag is accepted for MSST's scripts and has no effect. Each device reads its own songs.",
    )
    scoring.add_argument(
        "--pin_memory", action="store_true", help="This flag is accepted for MSST's scripts and has no effect."
    )

    keeping = parser.add_argument_group("keeping the stems")
    keeping.add_argument(
        "--store_dir",
        metavar="DIR",
        help="Write the separated stems into this folder, as <song>/<stem>.wav in float. It must not lie among the "
        "songs being scored.",
    )
    keeping.add_argument(
        "--draw_spectro",
        type=float,
        default=0,
        metavar="SECONDS",
        help="Draw spectrograms of the first SECONDS of each stem and its reference, as <stem>.jpg and "
        "<stem>_reference.jpg in --store_dir. The default, 0, draws none.",
    )


def run(args: argparse.Namespace) -> int:
    _check(args)
    roots = as_paths(args.valid_path)
    if args.each:
        return _rank(args, roots)

    from stemsmith.evaluation.outputs import ValidationOutputs, stem_folders
    from stemsmith.evaluation.printing import format_table
    from stemsmith.evaluation.report.writing import write_report
    from stemsmith.evaluation.validation import evaluate

    report, store_dir = (make_output_folder(it) if it else None for it in (args.report, args.store_dir))
    config, chosen, workers, checkpoints = _workers(args, roots)
    config, songs = _songs(args, roots, config, chosen)
    folders = stem_folders(store_dir, [*roots, *as_paths(args.estimates or [])], songs) if store_dir else {}
    if args.estimates and any(root.samefile(*as_paths(args.estimates)) for root in roots):
        raise UserError("--estimates is the --valid_path, so the references would be scored against themselves.")
    keep = ValidationOutputs(folders, args.draw_spectro, report)
    scores = evaluate(config, workers, songs, roots, args.metrics, keep)
    log.info(format_table({"estimates" if args.estimates else "model": scores}))
    if store_dir:
        log.info(f"Wrote the stems to {store_dir}")
    if report:
        subject = f"The stems in {args.estimates}" if args.estimates else "With --use_tta" if args.use_tta else ""
        write_report(scores, report, checkpoints, subject, roots)
        log.info(f"Wrote {report / 'index.html'}, with scores.json and scores.csv beside it.")
    if skipped := scores["skipped"]:
        log.warning(f"Skipped {len(skipped)} of {counted(len(songs), 'song')}: {some_of(skipped)}")
    return 1 if skipped else 0


def _rank(args: argparse.Namespace, roots: list[Path]) -> int:
    from stemsmith.evaluation.each import format_ranking, score_each
    from stemsmith.evaluation.report.writing import write_report
    from stemsmith.separation.ensemble import Ensemble
    from stemsmith.utils.downloads.http import without_secrets

    report = make_output_folder(args.report) if args.report else None
    loaded = (flags.load_separator(args, device) for device in _devices(args))
    ensembles = [ensemble for ensemble in loaded if isinstance(ensemble, Ensemble)]
    first, chosen = ensembles[0], _chosen_stems(ensembles[0], args)
    # One model's `other` is not the next one's, and the printed command must ask for what was scored.
    if (plain := list(map(first.model_stems.plain_name, chosen or first.stems))) != (chosen or first.stems):
        chosen = plain
    config, songs = _songs(args, roots, first.config, chosen)
    copies = [ensemble.only(chosen or first.stems).giving_members() for ensemble in ensembles]
    entries = score_each(copies, first.blend, config, songs, roots, args.metrics, args.use_tta)
    names = [without_secrets(name) for name in args.start_check_point]
    log.info(format_ranking(entries, names))
    for entry in entries if report else ():
        checkpoints = [file for place in entry.members for file in first.members[place].checkpoints]
        write_report(entry.scores, make_output_folder(Path(args.report, entry.label)), checkpoints, valid_path=roots)
    if report:
        log.info(f"Wrote a report for each row into {report}")
    best, baseline = entries[0].scores["mean"]["sdr"], entries[0].scores["baseline"]["mean"]["sdr"]
    if best is not None and baseline is not None and best <= baseline:
        log.warning("None of these scores better than doing nothing.")
    command = _best_command(args, names, entries[0].members, chosen or first.stems)
    log.info(f"\nTo separate with the best:\n{command_lines(command)}")
    for entry in (failed := [entry for entry in entries if entry.scores["skipped"]]):
        log.warning(f"{entry.label} skipped {some_of(entry.scores['skipped'])}.")
    return 1 if failed else 0


def _best_command(
    args: argparse.Namespace, names: list[str], members: Sequence[int], stems: Sequence[str]
) -> list[str]:
    from stemsmith.utils.downloads.http import without_secrets

    words = ["stemsmith", "inference", "--start_check_point", *(names[place] for place in members), "--stems", *stems]
    if len(members) > 1:
        words += ["--ensemble_type", args.ensemble_type]
        words += (
            ["--ensemble_weights", *(f"{args.ensemble_weights[at]:g}" for at in members)]
            if args.ensemble_weights
            else []
        )
    for flag in "config_path", "model_type", "edit_model", "precision":
        words += [f"--{flag}", without_secrets(getattr(args, flag))] if getattr(args, flag) else []
    words += ["--set", *args.set] if args.set else []
    return [*words, *["--use_tta"] * args.use_tta, "--input_folder", "music", "--store_dir", "stems"]


def _chosen_stems(separator: "BaseSeparator", args: argparse.Namespace) -> list[str] | None:
    """`--stems` as they are typed, so that every model's scores have the same names."""
    from stemsmith.separation.chain import Chain

    if not args.stems:
        return None
    Chain(separator, stems=args.stems)  # It refuses those that cannot be made.
    return list(dict.fromkeys(map(spelling, args.stems)))


def _songs(
    args: argparse.Namespace, roots: list[Path], config: "ConfigDict", chosen: list[str] | None
) -> tuple["ConfigDict", list["Song"]]:
    """The config that says what is scored, and the songs with those references."""
    from stemsmith.evaluation.chosen_stems import config_for_files, config_for_stems, with_references
    from stemsmith.evaluation.validation import find_songs

    songs = find_songs(roots, config_for_files(config) if chosen else config, args.extension)
    return (config_for_stems(config, chosen), with_references(songs, config, chosen)) if chosen else (config, songs)


def _check(args: argparse.Namespace) -> None:
    metrics_to_score(*split_own(args.metrics, METRICS, "metrics"))
    if not (args.start_check_point or args.estimates):
        raise UserError("There is nothing to score. Give a model as --start_check_point, or stems as --estimates.")
    if args.each and len(args.start_check_point or ()) < 2:
        raise UserError("--each ranks models, so it needs two or more as --start_check_point.")
    if args.each and (args.store_dir or args.exact_sum):
        raise UserError("--each takes neither --store_dir nor --exact_sum. Use them on the model that it chooses.")
    for flag in (
        "start_check_point",
        "lora_checkpoint_peft",
        "edit_model",
        "use_tta",
        "exact_sum",
        "ensemble_weights",
        "stems",
    ):
        if args.estimates and getattr(args, flag):
            raise UserError(f"--estimates scores finished stems, and --{flag} is for a model. Leave one out.")
    if not 0 <= args.draw_spectro < math.inf:
        raise UserError(f"--draw_spectro is a number of seconds, not {args.draw_spectro}.")
    if args.draw_spectro and not args.store_dir:
        raise UserError("--draw_spectro needs --store_dir too.")


def _devices(args: argparse.Namespace) -> list["torch.device"]:
    from stemsmith.utils.devices import pick_devices

    devices = pick_devices(args.device or "auto", args.device_ids)
    unused = {"each device reads its own songs": ["num_workers", "pin_memory"]}
    unused["there is no model"] = ["model_type", "edit_model", "precision", "compile"] if args.estimates else []
    flags.warn_of_unused(
        args, devices[0], {f"--{it}": why for why, own in unused.items() for it in own if getattr(args, it)}
    )
    return devices


def _workers(
    args: argparse.Namespace, roots: list[Path]
) -> tuple["ConfigDict", list[str] | None, list["Worker"], list["Identity"]]:
    """The model's config, any stems that were chosen, a worker for each device, and the files that were loaded."""
    from stemsmith.evaluation.estimates import Estimates
    from stemsmith.evaluation.validation import Worker, worker_for

    devices = _devices(args)
    if args.estimates:
        estimates = Estimates(Path(args.estimates).expanduser(), roots, args.config_path, flags.overrides(args))
        return estimates.config, None, [Worker(estimates, device) for device in devices], []
    separators = [flags.load_separator(args, device) for device in devices]
    chosen = _chosen_stems(separators[0], args)
    workers = [worker_for(separator, args.use_tta, args.exact_sum, chosen) for separator in separators]
    return separators[0].config, chosen, workers, separators[0].checkpoints
