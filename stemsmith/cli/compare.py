"""Rank runs, or say whether the difference between reports is more than noise."""

import argparse
from pathlib import Path

from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.files import as_paths, make_output_folder
from stemsmith.utils.log import log

USAGE = "%(prog)s (RUN [RUN ...] [--csv FILE] [--report DIR] [more flags] | A B [C ...]) [--metric NAME]"
_FOR_SEED_GROUPS = "markdown", "latex", "scores"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="The runs to rank, as run folders or a sweep's folder of them. To compare reports, give folders that "
        "valid --report wrote, or their scores.json files; each is compared with the first.",
    )
    parser.add_argument(
        "--metric",
        metavar="NAME",
        help="Compare by the mean over stems of this metric, which may be any that was scored. The default is the "
        "runs' own metric, or sdr.",
    )
    parser.add_argument(
        "--csv",
        metavar="FILE",
        help="Write a row for each run to this CSV file, with its paths, its significance test and the full values "
        "that the printed table shortens.",
    )
    parser.add_argument(
        "--report",
        metavar="DIR",
        help="Write runs.csv and runs.html into this folder. The page shows the ranking, the settings and data that "
        "differ, and the runs' score and loss curves overlaid.",
    )
    parser.add_argument(
        "--markdown",
        metavar="FILE",
        help="Write a Markdown table to this file, with the mean and standard deviation of each group of runs that "
        "differ only in their seed.",
    )
    parser.add_argument(
        "--latex",
        metavar="FILE",
        help="Write a LaTeX table to this file, with the mean and standard deviation of each group of runs that "
        "differ only in their seed. The table needs the booktabs package.",
    )
    parser.add_argument(
        "--scores",
        metavar="NAME",
        help="For the tables of seed groups, read each run's scores from NAME/scores.json in its folder, such as a "
        "test set's report. By default they come from the validation that chose the run's checkpoint.",
    )


def run(args: argparse.Namespace) -> int:
    from stemsmith.evaluation.runs import runs_in

    paths = as_paths(args.paths)
    writes = any(getattr(args, flag) is not None for flag in ("csv", "report", *_FOR_SEED_GROUPS))
    found = {path: runs_in(path) for path in paths}
    # A report may have been written into a run's own folder.
    are_reports = len(paths) > 1 and not writes and all(it.is_file() or (it / "scores.json").exists() for it in paths)
    if any(found.values()) and not are_reports:
        _compare_runs(found, args)
    elif writes or len(paths) == 1:
        advice = (
            "--csv, --report, --markdown, --latex and --scores are for runs."
            if writes
            else "Give run folders, or two reports or more."
        )
        raise UserError(f"There is no run, with its config.yaml and metrics.jsonl, in {some_of(paths)}. {advice}")
    else:
        _compare_reports(paths, args.metric or "sdr")
    return 0


def _compare_runs(found: dict[Path, list[Path]], args: argparse.Namespace) -> None:
    from stemsmith.evaluation.report.paper_table import PaperTable, with_seed_groups
    from stemsmith.evaluation.report.study import format_study, write_study_csv, write_study_page
    from stemsmith.evaluation.report.writing import write_texts
    from stemsmith.evaluation.runs import compare_runs

    if missing := [path for path in found if not path.exists()]:
        raise UserError(f"There is no {some_of(missing)}. Check the path.")
    if others := [path for path, runs in found.items() if not runs]:  # as `sweep/*` brings along
        log.warning(f"These paths were skipped, because they hold no run: {some_of(others)}")
    # A metric that only the reports hold cannot rank the validations.
    study = compare_runs([run for runs in found.values() for run in runs], None if args.scores else args.metric)
    is_wanted = any(getattr(args, flag) is not None for flag in _FOR_SEED_GROUPS)
    study, tables = with_seed_groups(study, args.scores, args.metric, is_wanted)
    log.info("\n\n".join([format_study(study), *(table.as_text() for table in tables)]))
    if args.csv is not None:
        write_study_csv(study, file := _output_file("--csv", args.csv))
        log.info(f"Wrote {file}")
    for flag, as_text in ("markdown", PaperTable.as_markdown), ("latex", PaperTable.as_latex):
        if (name := getattr(args, flag)) is not None:
            write_texts({(file := _output_file(f"--{flag}", name)): "\n".join(map(as_text, tables))})
            log.info(f"Wrote {file}")
    if args.report is not None:
        write_study_page(study, folder := make_output_folder(*as_paths(args.report)), tables)
        log.info(f"Wrote runs.csv and {folder / 'runs.html'}")


def _output_file(flag: str, name: str) -> Path:
    [file] = as_paths(name)
    if file.is_dir():
        raise UserError(f"{flag} {file} is a folder. Give a file's name.")
    make_output_folder(file.parent)
    return file


def _compare_reports(paths: list[Path], metric: str) -> None:
    from stemsmith.evaluation.comparison import format_comparison, read_report

    first, *others = (read_report(path, metric) for path in paths)
    log.info("\n\n".join(format_comparison(first, other) for other in others))
