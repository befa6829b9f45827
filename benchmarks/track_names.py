"""The share of real track names that `stemsmith prepare` puts in the right stem."""

import csv
import hashlib
from collections import Counter, defaultdict
from pathlib import PurePath

from benchmarks.common import SHARED, case_parser
from stemsmith.prepare.assignment import UNKNOWN, assign


def is_held_out(song):
    """A quarter of the songs. The vocabulary is written from the others alone."""
    return hashlib.sha256(song.encode()).digest()[0] % 4 == 0


def outcomes(held_out, spelling=str):
    """Each track's name, its label, and what became of it."""
    songs = defaultdict(list)
    with (SHARED / "reference/track_names.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if is_held_out(row["song"]) == held_out:
                songs[row["song"]].append(row)
    for rows in songs.values():
        found = assign("", [PurePath(f"{spelling(row['track'])}.wav") for row in rows])
        yield from ((row["track"], row["stem"], it) for row, it in zip(rows, found, strict=True))


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("--learning", action="store_true", help="the other songs, with their errors")
    args = parser.parse_args()
    for label, spelling in ("as written", str), ("lower case", str.lower), ("upper case", str.upper):
        results = list(outcomes(not args.learning, spelling))
        right = sum(stem == it.stem for _, stem, it in results)
        unknown = sum(it.note == UNKNOWN for *_, it in results)
        print(f"{label}: {right:,} of {len(results):,} right, {right / len(results):.2%}; {unknown} unknown")
    if args.learning:
        errors = (f"{name}: {it.stem}, not {stem}" for name, stem, it in outcomes(False) if stem != it.stem)
        print(*Counter(it.lstrip("0123456789_ ") for it in errors).most_common(), sep="\n")
