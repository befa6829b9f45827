"""What all cases share: paths, the runner's flags, their own arguments, the peers and taking turns."""

import argparse
import json
import os
import sys
import time
from importlib import import_module
from pathlib import Path

COMMAND = "python -m benchmarks"
ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
HAS_PEERS = (ROOT / ".peers/installed").exists()
STEMS = ["drums", "bass", "other", "vocals"]
SHARED_FLAGS = {"--songs": "STEMSMITH_BENCHMARK_SONGS", "--rounds": "STEMSMITH_BENCHMARK_ROUNDS"}
"""The environment variable that carries each flag from the runner to a case and its workers."""


def rounds_or(default):
    return int(os.environ.get(SHARED_FLAGS["--rounds"], default))


def warn_if_given(*flags, reason):
    for flag in flags:
        if SHARED_FLAGS[flag] in os.environ:
            print(f"{flag} does nothing here, as {reason}.", file=sys.stderr)


def case_parser(description):
    return argparse.ArgumentParser(
        f"{COMMAND} {Path(sys.argv[0]).stem}",
        description=description,
        epilog=f"`{COMMAND}` explains --songs, --rounds and --output.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def refuse_unknown(parser, names, known):
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no {', '.join(unknown)}. Choose from {', '.join(known)}.")


def chosen_parts(description, parts):
    """For a case whose only arguments are the names of its parts. With none named, it is all of them."""
    parser = case_parser(description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    names = parser.parse_args().parts
    refuse_unknown(parser, names, parts)
    return names or list(parts)


def without_home(text):
    home = str(Path.home())
    return text.replace(home, "~") if len(home) > 1 else text


def train_uninterrupted(*arguments, **options):
    """`stemsmith.train` saves and returns on Ctrl-C. A case must end there, or it would report a shortened run."""
    import stemsmith  # not at the top, as it sets an OpenMP variable that every case would inherit

    run = stemsmith.train(*arguments, **options)
    if (run.stopped_by or "").startswith("SIG"):
        sys.exit(f"Stopped by {run.stopped_by}, so there is no result.")
    return run


def logged(run_folder):
    return list(map(json.loads, (run_folder / "metrics.jsonl").read_text().splitlines()))


def use_peers():
    sys.path.append(str(ROOT / ".peers"))
    # MSST's HTDemucs imports a filter from openunmix, which needs torchaudio. Demucs has a copy of that filter.
    sys.modules["openunmix.filtering"] = import_module("demucs.wiener")


def alternate(contenders, rounds=5):
    """Each one's seconds in each round, after a round to warm up. Taking turns spreads the machine's noise evenly."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
    return {name: times[1:] for name, times in seconds.items()}
