"""Separate a song, or a folder of songs, into stems."""

import argparse
import sys
import time
from pathlib import Path

from stemsmith.cli import flags
from stemsmith.utils.errors import UserError, counted, some_of
from stemsmith.utils.files import as_paths, make_output_folder
from stemsmith.utils.log import log

USAGE = "%(prog)s --start_check_point PATH --input_folder PATH --store_dir DIR [more flags]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    main = parser.add_argument_group("start here")
    main.add_argument("--input_folder", metavar="PATH", required=True, help="audio or video: a file or a folder")
    main.add_argument("--store_dir", metavar="DIR", required=True, help="gets <file name>/<stem>.wav")
    flags.add_model_flags(main, checkpoint_required=True, several=True)
    flags.add_setup_flags(parser)
    flags.add_adapter_flags(parser)

    output = parser.add_argument_group("output")
    output.add_argument("--extract_instrumental", action="store_true", help="also write the input minus the vocals")
    output.add_argument("--flac_file", action="store_true", help="write FLAC, 24-bit by default")
    flags.add_pcm_flag(output)
    output.add_argument(
        "--filename_template",
        metavar="TEXT",
        help="default: {relative_path}/{instr}; also {file_name}, {dir_name}, {extension}, {model}, {model_type} "
        "and {start_time}",
    )
    output.add_argument("--draw_spectro", type=float, default=0, metavar="SECONDS", help="picture each stem's start")
    output.add_argument("--use_tta", action="store_true", help="average three passes: slower, a little better")
    output.add_argument("--bigshifts", type=int, default=1, metavar="N", help="average N passes, shifted in time")
    output.add_argument("--disable_detailed_pbar", action="store_true", help="no progress bar inside a song")
    output.add_argument("--skip_errors", action="store_true", help="always so: a bad file is named and skipped")


def run(args: argparse.Namespace) -> int:
    from stemsmith.audio.stem_files import OutputFormat
    from stemsmith.separation.batch import Options, separate_files
    from stemsmith.separation.naming import DEFAULT_TEMPLATE, Naming
    from stemsmith.utils.devices import pick_devices

    if args.bigshifts < 1:
        raise UserError(f"--bigshifts counts passes, so it must be 1 or more, not {args.bigshifts}.")
    if not 0 <= args.draw_spectro < float("inf"):
        raise UserError(f"--draw_spectro counts seconds, so it must be 0 or more, not {args.draw_spectro}.")
    output = OutputFormat.choose(args.flac_file, args.pcm_type)
    options = Options(output.subtype, args.extract_instrumental, args.use_tta, args.bigshifts)
    source, store = as_paths([args.input_folder, args.store_dir])
    naming = Naming(source, store, args.filename_template or DEFAULT_TEMPLATE, output.suffix)
    make_output_folder(store)

    separators = [flags.load_separator(args, it) for it in pick_devices(args.device or "auto", args.device_ids)]
    separator = separators[0]
    flags.warn_of_unused(args, separator.device)
    model = "+".join(Path(checkpoint).stem or "model" for checkpoint in args.start_check_point)
    plan = naming.plan(options.stems_of(separator), model, separator.config.training.model_type, int(time.time()))
    detailed = sys.stderr.isatty() and not args.disable_detailed_pbar
    skipped = separate_files(separators, plan, options, picture_seconds=args.draw_spectro, detailed_progress=detailed)
    log.info(f"Separated {counted(len(plan) - len(skipped), 'file')} into {store}")
    if skipped:
        log.warning(f"Skipped {counted(len(skipped), 'file')}: {some_of(skipped)}")
    return 1 if skipped else 0
