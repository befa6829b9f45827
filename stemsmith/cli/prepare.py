"""Sum the tracks of multitrack songs into stems that are ready for training."""

import argparse
from typing import Any

from stemsmith.cli import flags
from stemsmith.utils.errors import UserError, counted, some_of
from stemsmith.utils.files import as_paths
from stemsmith.utils.log import log

USAGE = "%(prog)s SRC --output DST [--dry_run] [--align] [options]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SRC",
        help="A folder that holds a folder of tracks for each song, or the folder of a single song's tracks.",
    )
    parser.add_argument(
        "--output",
        metavar="DST",
        required=True,
        help="The folder in which to write the stems, as <song>/<stem>.wav. It also gets plan.csv, which says where "
        "each track goes and which you can edit.",
    )
    parser.add_argument(
        "--dry_run", action="store_true", help="Print which track would go into which stem, and write nothing."
    )
    parser.add_argument(
        "--align",
        action="store_true",
        help="Correct each track's delay and polarity by comparing it with the song's master.",
    )
    parser.add_argument(
        "--num_workers",
        type=int,
        metavar="N",
        help="The number of songs to process at a time, by default one for each core. With 0, no workers are started.",
    )

    stems = parser.add_argument_group("which track goes where")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    stems.add_argument(
        "--instruments",
        metavar="STEM",
        help="The stems to make. The default is the config's instruments, or else drums, bass, other and vocals.",
        **several,
    )
    stems.add_argument(
        "--config_path",
        metavar="YAML",
        help="Take the stems (training.instruments), their file patterns (training.stem_files) and the sample rate "
        "from this config.",
    )
    stems.add_argument(
        "--rule",
        metavar="GLOB=STEM",
        help="Put the tracks that match GLOB into STEM, as in --rule 'anna*=vocals'. Rules apply in the order given, "
        "before the built-in vocabulary of track names.",
        **several,
    )
    stems.add_argument(
        "--ignore",
        metavar="GLOB",
        help="Leave out the tracks that match these globs, as in --ignore '*scratch*' 'Old takes/*'.",
        **several,
    )

    files = parser.add_argument_group("files")
    files.add_argument(
        "--sample_rate",
        type=int,
        metavar="HZ",
        help="The sample rate of the stems. The default is the config's, or else 44100.",
    )
    files.add_argument(
        "--flac_file",
        action="store_true",
        help="Write FLAC instead of WAV. It is 24-bit unless --pcm_type says otherwise.",
    )
    flags.add_pcm_flag(files)


def run(args: argparse.Namespace) -> int:
    from stemsmith.audio.formats import OutputFormat
    from stemsmith.config.loading import load_config
    from stemsmith.prepare.assignment import DEFAULT_STEMS, IGNORE, Rule
    from stemsmith.prepare.job import prepare
    from stemsmith.prepare.mixing import MixOptions

    if args.sample_rate is not None and not 8000 <= args.sample_rate <= 384000:
        raise UserError(f"--sample_rate is in Hz, from 8000 to 384000, such as 48000. It is not {args.sample_rate}.")
    if args.num_workers is not None and args.num_workers < 0:
        raise UserError("--num_workers is how many songs are made at a time. It cannot be negative.")
    rules = [*(Rule(glob, IGNORE) for glob in args.ignore), *(Rule(*_halves(rule)) for rule in args.rule)]
    stems, rate = DEFAULT_STEMS, 44100
    if args.config_path:
        config = load_config(args.config_path)
        stems, rate = config.training.instruments, config.audio.sample_rate
        # `*` stands for all that is left, which here is what the vocabulary does not know.
        listed = (config.training.stem_files or {}).items()
        rules += (Rule(glob, stem) for stem, globs in listed for glob in globs if glob != "*")
    output = OutputFormat.choose("flac" if args.flac_file else "wav", args.pcm_type)
    options = MixOptions(tuple(args.instruments or stems), args.sample_rate or rate, output, args.align)

    source, folder = as_paths([args.source, args.output])
    if skipped := prepare(source, folder, options, rules, dry_run=args.dry_run, workers=args.num_workers):
        log.error(f"Skipped {counted(len(skipped), 'song')}: {some_of(skipped, 12)}.")
    return 1 if skipped else 0


def _halves(rule: str) -> tuple[str, str]:
    glob, _, stem = rule.rpartition("=")
    if not (glob and stem):
        raise UserError(f"--rule takes GLOB=STEM, such as 'anna*=vocals', not {rule!r}.")
    return glob, stem
