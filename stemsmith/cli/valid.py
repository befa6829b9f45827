"""Score a separator on songs with known stems."""

import argparse

from stemsmith.cli import flags
from stemsmith.utils.files import make_output_folder
from stemsmith.utils.log import log

USAGE = "%(prog)s --start_check_point PATH --valid_path DIR [--report DIR] [more flags]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    main = parser.add_argument_group("start here")
    main.add_argument(
        "--valid_path", nargs="+", action="extend", metavar="DIR", required=True, help="songs, as <song>/<stem>.wav"
    )
    main.add_argument("--report", metavar="DIR", help="write scores.json and scores.csv here")
    flags.add_model_flags(main, checkpoint_required=True)
    flags.add_setup_flags(parser)
    flags.add_adapter_flags(parser)

    scoring = parser.add_argument_group("scoring")
    scoring.add_argument("--metrics", nargs="+", choices=["sdr"], help="what to score")
    scoring.add_argument("--use_tta", action="store_true", help="average three passes: slower, a little better")
    scoring.add_argument("--extension", default="wav", help="the format to prefer where a stem has two files")


def run(args: argparse.Namespace) -> int:
    from stemsmith.evaluation.report import format_table, write_report
    from stemsmith.evaluation.validation import validate

    report = make_output_folder(args.report) if args.report else None
    scores = validate(flags.load_separator(args), args.valid_path, use_tta=args.use_tta, extension=args.extension)
    log.info(format_table({"model": scores}))
    if report:
        write_report(scores, report)
        log.info(f"Wrote scores.json and scores.csv to {report}")
    return 1 if scores["skipped"] else 0
