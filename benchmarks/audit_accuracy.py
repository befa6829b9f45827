"""What `stemsmith audit` finds of faults that are planted in the test songs.

Run `python -m benchmarks little_data dirty` first. Its three models, each trained on a dirty set, judge the names.
`--split train` audits the training songs, on which the audit's settings were chosen. Name parts to run only those.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import torch

import stemsmith
from benchmarks.common import COMMAND, ROOT, case_parser, refuse_unknown
from benchmarks.planting import audible, read_songs, with_bleed, with_swap, write_songs
from benchmarks.songs import SONGS, tie_to_songs
from stemsmith.audit.dataset import find_songs
from stemsmith.audit.job import audit
from stemsmith.utils.log import muted

LEVELS_DB, BLEEDS_A_SONG = (-12, -24, -36, -48, -60), 5


def findings_in(stems, separator=None):
    with tempfile.TemporaryDirectory() as folder, muted():
        songs, _ = find_songs(write_songs({"song": stems}, Path(folder)))
        return [(found.kind, found.stem, found.source) for found in audit(songs, separator)[0]]


def accused(findings):
    return {name for kind, stem, source in findings for name in ((stem, source) if kind == "swapped" else (stem,))}


def bleed(songs, home):
    rng = np.random.default_rng(0)
    print("untouched:", {name: found for name, stems in songs.items() if (found := findings_in(stems))})
    for level in LEVELS_DB:
        counts = Counter()
        for stems in songs.values():
            for stem, source in rng.permutation(list(permutations(audible(stems), 2)))[:BLEEDS_A_SONG].tolist():
                findings = findings_in(with_bleed(stems, stem, source, level, rng))
                print(f"  {source} in {stem} at {level} dB: {findings}", file=sys.stderr)
                counts.update(planted=1, found=("bleed", stem, source) in findings)
                counts.update(clean=len(audible(stems)) - 1, accused=len(accused(findings) - {stem}))
        print(f"bleed at {level} dB:", dict(counts), flush=True)


def swaps(songs, home, trained_on="dirty"):
    """Each model hears each song untouched, and with two of its six swaps, so that all six occur."""
    untouched, swapped = Counter(), Counter()
    for seed in range(3):
        separator = stemsmith.load(home / f"run_{trained_on}{seed}", device="cpu")
        for name, stems in songs.items():
            untouched.update(clean=len(audible(stems)), accused=len(accused(found := findings_in(stems, separator))))
            print(f"  model {seed}, {name}: {found}", file=sys.stderr)
            for pair in list(combinations(audible(stems), 2))[seed::3]:
                findings = findings_in(with_swap(stems, *pair), separator)
                print(f"    {pair}: {findings}", file=sys.stderr)
                swapped.update(planted=1, found=("swapped", *pair) in findings)
                swapped.update(clean=len(audible(stems)) - 2, accused=len(accused(findings) - set(pair)))
    print(f"untouched: {dict(untouched)}\nswapped: {dict(swapped)}", flush=True)


def swaps_by_clean_models(songs, home):
    """From `little_data clean`. It shows how much of `swaps`' error is the model's."""
    swaps(songs, home, "clean")


def own_songs(songs, home):
    """From `little_data mended`: each model on the very songs, and faults, that it was trained on."""
    counts = Counter()
    for seed in range(3):
        report = json.loads((home / f"audit{seed}/audit.json").read_text())
        found = {(it["song"], it["kind"], frozenset((it["stem"], it["source"]))) for it in report["findings"]}
        suspects = {
            (it["song"], stem)
            for it in report["findings"]
            for stem in accused([(it["kind"], it["stem"], it["source"])])
        }
        faulty = set()
        for song, kind, *pair in json.loads((home / f"dirty{seed}/faults.json").read_text()):
            counts.update({kind: 1, f"{kind} found": (song, kind, frozenset(pair)) in found})
            faulty |= {(song, stem) for stem in accused([(kind, *pair)])}
        counts.update(clean=report["stems"] - len(faulty), accused=len(suspects - faulty))
    print("own songs:", dict(counts), flush=True)


def growth(songs, home):
    """The whole command, with a model. Each song is made up of passages of the real ones, and has bleed."""
    rng, pool = np.random.default_rng(0), [stems for stems in songs.values() if len(audible(stems)) == 4]
    pool = [stems for stems in pool if stems["vocals"].shape[1] >= 20 * 44100]
    if not pool:
        sys.exit("The part `growth` needs a song of 20 s or more in which all four stems sound.")

    def made_up(passages):
        picks = [(pool[rng.integers(len(pool))], rng.integers(10 * 44100)) for _ in range(4 * passages)]
        stems = {
            name: np.concatenate([song[name][:, start:][:, : 10 * 44100] for song, start in picks[row::4]], axis=1)
            for row, name in enumerate(pool[0])
        }
        return with_bleed(stems, "bass", "drums", -12, rng)

    for count, passages in (2, 3), (20, 3), (2, 30):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                write_songs({f"song{number}": made_up(passages)}, Path(folder, "songs"))
            flags = ["--data_path", f"{folder}/songs", "--report", f"{folder}/report", "--start_check_point"]
            measured = [sys.executable, "-m", "benchmarks.audit_accuracy", "--measure", *flags, home / "run_dirty0"]
            figures = subprocess.run(measured, cwd=ROOT, capture_output=True, text=True, check=True).stdout
        print(f"{count} songs of {10 * passages} s: {figures.splitlines()[-1]}", flush=True)


def measure(flags):
    """In a process between, as a child's peak memory starts at that of its parent."""
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "stemsmith", "audit", *flags], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"{time.perf_counter() - started:.0f} s, {peak:.0f} MiB")


def require_results(parts, home):
    rows = {"swaps": "dirty", "swaps_by_clean_models": "clean", "own_songs": "mended", "growth": "dirty"}
    needed = dict.fromkeys(rows[part] for part in parts if part in rows)
    if missing := [row for row in needed if not (home / f"run_{row}2/result.json").exists()]:
        sys.exit(f"This case needs models in {home}. Run `{COMMAND} little_data {' '.join(missing)}` first.")
    if needed:
        tie_to_songs(home)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        sys.exit(measure(sys.argv[2:]))
    parts = {part.__name__: part for part in (bleed, swaps, swaps_by_clean_models, own_songs, growth)}
    parser = case_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--results_path", type=Path, default=Path("runs/little_data"))
    arguments = parser.parse_args()
    refuse_unknown(parser, arguments.parts, parts)
    torch.set_num_threads(1)
    require_results(arguments.parts, arguments.results_path)
    for name in arguments.parts:
        parts[name](read_songs(SONGS / arguments.split), arguments.results_path.resolve())
