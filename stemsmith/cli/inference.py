"""Separate a song, or a folder of songs, into stems."""

import argparse
import sys

from stemsmith.cli import flags
from stemsmith.utils.errors import counted, some_of
from stemsmith.utils.files import as_paths, make_output_folder
from stemsmith.utils.log import log

USAGE = "%(prog)s --start_check_point PATH --input_folder PATH --store_dir DIR [more flags]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    main = parser.add_argument_group("start here")
    main.add_argument("--input_folder", metavar="PATH", required=True, help="an audio file, or a folder of them")
    main.add_argument("--store_dir", metavar="DIR", required=True, help="gets <file name>/<stem>.wav")
    flags.add_model_flags(main, checkpoint_required=True, several=True)
    flags.add_setup_flags(parser)
    flags.add_adapter_flags(parser)

    output = parser.add_argument_group("output")
    output.add_argument("--extract_instrumental", action="store_true", help="also write the input minus the vocals")
    output.add_argument("--flac_file", action="store_true", help="write FLAC, 24-bit by default")
    output.add_argument("--pcm_type", choices=["PCM_16", "PCM_24", "FLOAT"], help="default: FLOAT for WAV")
    output.add_argument("--use_tta", action="store_true", help="average three passes: slower, a little better")
    output.add_argument("--disable_detailed_pbar", action="store_true", help="no progress bar inside a song")
    output.add_argument("--skip_errors", action="store_true", help="always so: a bad file is named and skipped")


def run(args: argparse.Namespace) -> int:
    from stemsmith.separation.batch import OutputFormat, plan_outputs, separate_files

    output = OutputFormat.choose(args.flac_file, args.pcm_type)
    source, store = as_paths([args.input_folder, args.store_dir])
    plan = plan_outputs(source, store)
    make_output_folder(store)
    skipped = separate_files(
        flags.load_separator(args),
        plan,
        output,
        extract_instrumental=args.extract_instrumental,
        use_tta=args.use_tta,
        detailed_progress=sys.stderr.isatty() and not args.disable_detailed_pbar,
    )
    log.info(f"Separated {counted(len(plan) - len(skipped), 'file')} into {store}")
    if skipped:
        log.warning(f"Skipped {counted(len(skipped), 'file')}: {some_of(skipped)}")
    return 1 if skipped else 0
