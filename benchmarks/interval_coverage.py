"""How often the 95% interval of `stemsmith compare` holds zero, when two models are equal on average."""

import numpy as np

from stemsmith.evaluation.bootstrap import margin
from stemsmith.utils.tables import align

SONGS, TRIALS, RESAMPLES = (6, 10, 20, 50), 2000, 999

rng = np.random.default_rng(1)
DIFFERENCES = {
    "normal": lambda songs: rng.normal(size=songs),
    "heavy tails (t, 3 degrees)": lambda songs: rng.standard_t(3, songs),
    "skewed (exponential)": lambda songs: rng.exponential(size=songs) - 1,
    "both (log-normal)": lambda songs: rng.lognormal(size=songs) - np.exp(0.5),
}


def by_bootstrap_t(differences):
    return abs(differences.mean()) <= margin(differences, RESAMPLES)


def by_percentiles(differences):
    low, high = np.quantile(rng.choice(differences, (RESAMPLES, len(differences))).mean(axis=1), [0.025, 0.975])
    return low <= 0 <= high


def coverage(draw, songs):
    trials = [draw(songs) for _ in range(TRIALS)]
    return "{:.1%} ({:.1%})".format(*(np.mean(list(map(holds, trials))) for holds in (by_bootstrap_t, by_percentiles)))


rows = [[name, *(coverage(draw, songs) for songs in SONGS)] for name, draw in DIFFERENCES.items()]
print(align([["songs", *map(str, SONGS)], *rows]), "In brackets: the percentile bootstrap.", sep="\n")
