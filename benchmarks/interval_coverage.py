"""How often the 95% interval of `stemsmith compare` holds zero, when two models are equal on average."""

import numpy as np

from benchmarks.common import case_parser
from stemsmith.evaluation.paired_test import interval
from stemsmith.utils.tables import align

SONGS, TRIALS = (6, 10, 20, 50), 400

rng = np.random.default_rng(1)
DIFFERENCES = {
    "normal": lambda songs: rng.normal(size=songs),
    "heavy tails (t, 3 degrees)": lambda songs: rng.standard_t(3, songs),
    "skewed (exponential)": lambda songs: rng.exponential(size=songs) - 1,
}


def coverage(draw, songs):
    return f"{np.mean([low <= 0 <= high for low, high in (interval(draw(songs)) for _ in range(TRIALS))]):.0%}"


if __name__ == "__main__":
    case_parser(__doc__).parse_args()
    rows = [[name, *(coverage(draw, songs) for songs in SONGS)] for name, draw in DIFFERENCES.items()]
    print(align([["songs", *map(str, SONGS)], *rows]))
