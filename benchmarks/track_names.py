"""The share of real track names that `stemsmith prepare` puts in the right stem."""

import csv
import hashlib

from benchmarks.common import SHARED


def is_held_out(song):
    """A quarter of the songs. The vocabulary is written from the others alone."""
    return hashlib.sha256(song.encode()).digest()[0] % 4 == 0


def rows(held_out):
    with (SHARED / "reference/track_names.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if is_held_out(row["song"]) == held_out]
