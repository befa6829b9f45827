"""Find bleed, duplicates and wrong names in a dataset's stems, and repair them."""

import argparse
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stemsmith.cli import flags
from stemsmith.utils.errors import UserError, counted, no_effect
from stemsmith.utils.files import as_paths, make_output_folder
from stemsmith.utils.log import log
from stemsmith.utils.tables import align

if TYPE_CHECKING:
    from stemsmith.audit.dataset import AuditedSong
    from stemsmith.audit.findings import Finding

USAGE = "%(prog)s --data_path DIR --report DIR [--start_check_point PATH] [--fix DIR] [more flags]"
_SHOWN = 10


def add_flags(parser: argparse.ArgumentParser) -> None:
    main = parser.add_argument_group("start here")
    main.add_argument(
        "--data_path", metavar="DIR", required=True, help="The folder of songs to audit, laid out as <song>/<stem>.wav."
    )
    main.add_argument(
        "--report",
        metavar="DIR",
        help="Write the findings into this folder, as index.html and audit.json. The proposed repairs go into "
        "remedies.csv, which you can edit.",
    )
    main.add_argument(
        "--fix",
        metavar="DIR",
        help="Write a repaired copy of the dataset into this new folder. It applies the accepted rows of the "
        "report's remedies.csv or, if there is no such file, whatever this audit proposes.",
    )
    model = parser.add_argument_group("a model, to find swapped and misplaced stems")
    flags.add_model_flags(model, checkpoint_required=False, several=True)
    flags.add_setup_flags(parser)
    flags.add_adapter_flags(parser)


def run(args: argparse.Namespace) -> int:
    if not (args.report or args.fix):
        raise UserError("There is nowhere to put the result. Give --report, --fix or both.")

    from stemsmith.audit.dataset import find_songs
    from stemsmith.audit.mending import mend, require_new_folder
    from stemsmith.audit.remedies import REMEDIES, is_proposed, read_remedies, remedy_for

    [root], outputs = as_paths(args.data_path), as_paths(args.fix or [])
    for flag, path in ("--report", args.report), ("--fix", args.fix):
        if path and as_paths(path)[0].resolve().is_relative_to(root.resolve()):
            raise UserError(f"{flag} lies in --data_path, where its audio would pass for songs. Choose another folder.")
    for output in outputs:
        require_new_folder(output)
    report = make_output_folder(args.report) if args.report else None
    if report and any(output.resolve() in (report.resolve(), *report.resolve().parents) for output in outputs):
        raise UserError("--report lies in --fix, which is for songs alone. Choose another folder for one of them.")
    found, problems = find_songs(root)
    if problems and outputs:
        raise UserError("\n".join(["A mended copy would lack the files that cannot be read.", *problems[:10]]))
    songs = {song.name: song for song in found}

    if outputs and report and (report / REMEDIES).exists():
        _warn_of_model_flags(args, f"--fix applies {report / REMEDIES}")
        remedies = read_remedies(report / REMEDIES, songs)
    else:
        if outputs and report:
            log.warning(f"{report} has no {REMEDIES} yet, so --fix applies whatever this audit proposes.")
        findings = _listen(args, songs, report, problems)
        remedies = [remedy_for(finding, songs[finding.song]) for finding in filter(is_proposed, findings)]
    for output in outputs:
        mend(root, found, remedies, output)
        changed = counted(len({remedy.song for remedy in remedies}), "song")
        log.info(
            f"Wrote {output}, with {changed} of {len(songs)} mended or left out. Unchanged files are links to the "
            "originals."
        )
    return 1 if problems else 0


def _listen(
    args: argparse.Namespace, songs: Mapping[str, "AuditedSong"], report: Path | None, problems: list[str]
) -> list["Finding"]:
    """Adds to `problems`."""
    from stemsmith.audit.job import audit
    from stemsmith.audit.remedies import REMEDIES
    from stemsmith.audit.report import write_audit
    from stemsmith.utils.devices import pick_device

    separator = None
    if args.start_check_point:
        separator = flags.load_separator(args, pick_device(args.device or "auto", args.device_ids))
        flags.warn_of_unused(args, separator.device)
    else:
        _warn_of_model_flags(args, "there is no --start_check_point")
        log.info("Finding swapped and misplaced stems needs a model. To look for them too, add --start_check_point.")
    findings, skipped = audit(list(songs.values()), separator)
    problems += skipped
    for problem in problems:
        log.warning(problem)
    log.info(_summary(findings, len(songs)))
    if report:
        model = " + ".join(Path(loaded.name).name for loaded in separator.checkpoints) if separator else None
        write_audit(report, findings, songs, model, problems)
        advice = f" Edit {REMEDIES} beside it, then add --fix DIR." if findings and not args.fix else ""
        log.info(f"Wrote {report / 'index.html'}.{advice}")
    return findings


def _summary(findings: Sequence["Finding"], songs: int) -> str:
    if not findings:
        return f"Nothing was found in {counted(songs, 'song')}."
    rows = [["song", "kind", "stem", "source", "seconds", "strength"]]
    for finding in findings[:_SHOWN]:
        source = finding.source if finding.source_song == finding.song else finding.source_song
        span = "{:.0f} to {:.0f}".format(*finding.seconds)
        rows.append([finding.song, finding.kind, finding.stem, source, span, f"{finding.strength:.2f}"])
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(finding.kind for finding in findings).most_common())
    return f"{align(rows)}\n\n{counted(len(findings), 'finding')} in {counted(songs, 'song')}: {kinds}."


def _warn_of_model_flags(args: argparse.Namespace, reason: str) -> None:
    names = ["start_check_point", "config_path", "set", "model_type", "edit_model", "lora_checkpoint_peft"]
    names += ["device", "device_ids", "precision", "compile", "ensemble_weights"]
    for line in no_effect({f"--{name}": reason for name in names if getattr(args, name)}):
        log.warning(line)
