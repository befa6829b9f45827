"""Separate a song, or a folder of songs, into stems."""

import argparse
import sys
import time
from contextlib import ExitStack, redirect_stdout
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from stemsmith.audio.formats import FORMATS
from stemsmith.cli import flags, output_flags
from stemsmith.utils.errors import UserError, counted, some_of
from stemsmith.utils.files import as_paths, make_output_folder
from stemsmith.utils.log import log

if TYPE_CHECKING:
    import torch

    from stemsmith.separation.base import BaseSeparator
    from stemsmith.separation.separator import Separator
    from stemsmith.separation.to_files import SeparationOptions

USAGE = "%(prog)s --start_check_point PATH --input_folder PATH --store_dir DIR [more flags]"
PIPE = "-"
CLOSED_PIPE = 141
"""The exit status, as of a program that SIGPIPE has ended."""


def add_flags(parser: argparse.ArgumentParser) -> None:
    main = parser.add_argument_group("start here")
    main.add_argument(
        "--input_folder",
        metavar="PATH",
        required=True,
        help="The audio or video to separate: a file, a folder, or - for standard input.",
    )
    main.add_argument(
        "--store_dir",
        metavar="DIR",
        required=True,
        help="The folder in which to write the stems, as <file name>/<stem>.wav. Give - to write a single stem to "
        "standard output.",
    )
    flags.add_model_flags(main, checkpoint_required=True, several=True)
    flags.add_setup_flags(parser)
    flags.add_adapter_flags(parser)

    stems = parser.add_argument_group("stems")
    stems.add_argument(
        "--stems",
        nargs="+",
        action="extend",
        metavar="STEM",
        help="Write only these stems, instead of all the model's. A name such as no_bass means the song without that "
        "stem.",
    )
    stems.add_argument(
        "--remix",
        nargs="+",
        action="extend",
        metavar="STEM=DB",
        help="Write remix.wav, the song with these gains in dB, as in --remix vocals=-6 bass=-inf.",
    )
    stems.add_argument(
        "--extract_instrumental",
        action="store_true",
        help="Also write the input minus the vocals. For a model without vocals, this is the input minus its first "
        "stem.",
    )
    output_flags.add_exact_sum_flag(stems)
    stems.add_argument(
        "--then",
        nargs=2,
        action="append",
        default=[],
        metavar=("STEM", "MODEL"),
        help="Separate STEM again with MODEL, and write the results as <STEM>_<new stem>. Repeat the flag to chain "
        "more models.",
    )

    output = parser.add_argument_group("output")
    output.add_argument(
        "--format", type=str.lower, choices=FORMATS, help="The format of the files to write. The default is wav."
    )
    output.add_argument("--flac_file", action="store_true", help="Write FLAC, as --format flac does.")
    output_flags.add_encoding_flags(output)
    output.add_argument(
        "--filename_template",
        metavar="TEXT",
        help="Each stem's path inside --store_dir, without the suffix; the default is {relative_path}/{instr}, where "
        "{instr} is the stem's name. The other fields are {file_name}, {dir_name}, {extension}, {model}, "
        "{model_type} and {start_time}.",
    )
    output.add_argument(
        "--draw_spectro",
        type=float,
        default=0,
        metavar="SECONDS",
        help="Draw a spectrogram of the first SECONDS of each stem, as a .jpg beside it. The default, 0, draws none.",
    )
    output.add_argument(
        "--use_tta",
        action="store_true",
        help="Average three passes: a plain one, one with the channels swapped and one with the polarity inverted. "
        "This is slower, and a little better.",
    )
    output.add_argument(
        "--bigshifts",
        type=int,
        default=1,
        metavar="N",
        help="Average N passes, each over the song rotated in time by a further Nth of its length. The default is 1.",
    )
    output.add_argument(
        "--disable_detailed_pbar", action="store_true", help="Hide the bar that shows the progress within each song."
    )
    output.add_argument(
        "--skip_errors",
        action="store_true",
        help="This flag is accepted for MSST's scripts and has no effect. A bad file is always reported and skipped.",
    )


def run(args: argparse.Namespace) -> int:
    from stemsmith.audio.formats import OutputFormat
    from stemsmith.separation.to_files import SeparationOptions
    from stemsmith.separation.to_pipe import as_file

    if args.flac_file and args.format not in (None, "flac"):
        raise UserError(f"--flac_file and --format {args.format} ask for different formats. Leave one out.")
    if not 0 <= args.draw_spectro < float("inf"):
        raise UserError(f"--draw_spectro counts seconds, so it must be 0 or more, not {args.draw_spectro}.")
    for flag, stream in ("input_folder", sys.stdin), ("store_dir", sys.stdout):
        if getattr(args, flag) == PIPE and stream.isatty():
            raise UserError(f"--{flag} - is for a pipe or a redirection, and this is a terminal.")
    output = OutputFormat.choose("flac" if args.flac_file else args.format or "wav", args.pcm_type, args.bitrate)
    options = SeparationOptions(output, not args.no_tags, args.use_tta, args.bigshifts)
    if args.store_dir == PIPE:
        return _to_pipe(args, options)
    with ExitStack() as stack:
        is_piped = args.input_folder == PIPE
        source = stack.enter_context(as_file(sys.stdin.buffer)) if is_piped else as_paths(args.input_folder)[0]
        return _to_folder(args, source, options)


def _to_folder(args: argparse.Namespace, source: Path, options: "SeparationOptions") -> int:
    from stemsmith.separation.naming import DEFAULT_TEMPLATE, Naming
    from stemsmith.separation.to_files import separate_files
    from stemsmith.utils.devices import pick_devices

    [store] = as_paths(args.store_dir)
    naming = Naming(source, store, args.filename_template or DEFAULT_TEMPLATE, options.output.suffix)
    make_output_folder(store)

    separators, unused = zip(
        *(_as_asked(args, it) for it in pick_devices(args.device or "auto", args.device_ids)), strict=True
    )
    separator = separators[0]
    flags.warn_of_unused(args, separator.device, unused[0])
    model = "+".join(Path(checkpoint).stem or "model" for checkpoint in args.start_check_point)
    plan = naming.plan(separator.stems, model, separator.config.training.model_type, int(time.time()))
    detailed = sys.stderr.isatty() and not args.disable_detailed_pbar
    skipped = separate_files(separators, plan, options, picture_seconds=args.draw_spectro, detailed_progress=detailed)
    log.info(f"Separated {counted(len(plan) - len(skipped), 'file')} into {store}")
    if skipped:
        log.warning(f"Skipped {counted(len(skipped), 'file')}: {some_of(skipped)}")
    return 1 if skipped else 0


def _to_pipe(args: argparse.Namespace, options: "SeparationOptions") -> int:
    from stemsmith.audio.pipes import require_streamable
    from stemsmith.separation.to_pipe import separate_to_pipe
    from stemsmith.utils.devices import pick_device

    require_streamable(options.output)
    source = sys.stdin.buffer if args.input_folder == PIPE else as_paths(args.input_folder)[0]
    if isinstance(source, Path) and source.is_dir():
        raise UserError(f"--store_dir - takes one song, and {source} is a folder. Name a file in it.")
    idle = {"--filename_template": args.filename_template, "--draw_spectro": args.draw_spectro}
    idle["--device_ids after the first"] = (args.device_ids or ())[1:]
    console = sys.stdout
    with redirect_stdout(sys.stderr):
        separator, unused = _as_asked(args, pick_device(args.device or "auto", args.device_ids))
        unused |= {flag: "the output is one stream" for flag, is_given in idle.items() if is_given}
        flags.warn_of_unused(args, separator.device, unused)
        try:
            separate_to_pipe(separator, source, console.buffer, options)
        except BrokenPipeError:
            console.flush()  # This drops what is left, of which Python would complain at exit.
            return CLOSED_PIPE
    return 0


def _as_asked(args: argparse.Namespace, device: "torch.device") -> tuple["BaseSeparator", dict[str, str]]:
    from stemsmith.separation.chain import as_asked
    from stemsmith.separation.separator import load

    @cache
    def later_model(checkpoint: str) -> "Separator":
        try:
            return load(checkpoint, device=device, precision=args.precision, compile=bool(args.compile))
        except UserError as error:
            raise UserError(f"{error} (For a model of --then, no flag can give a config, type or edit.)") from error

    remix = _gains(args.remix) if args.remix else None
    return as_asked(
        flags.load_separator(args, device),
        args.then,
        later_model,
        stems=args.stems,
        extract_instrumental=args.extract_instrumental,
        exact_sum=args.exact_sum,
        remix=remix,
    )


def _gains(words: list[str]) -> dict[str, float]:
    gains = {}
    for word in words:
        stem, _, gain = word.rpartition("=")
        if stem in gains:
            raise UserError(f"--remix names {stem} twice. Give it one gain.")
        try:
            gains[stem] = float(gain.lower().removesuffix("db") if stem else "")
        except ValueError:
            raise UserError(f"--remix takes STEM=DB, such as vocals=-6 or bass=-inf, not {word!r}.") from None
    return gains
