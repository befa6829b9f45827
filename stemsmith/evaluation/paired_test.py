"""Wilcoxon's signed-rank test of paired differences, as the 95% interval of shifts that it does not reject."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

FEWEST_SONGS = 6  # of two equal models, one wins five songs out of five more than 5% of the time

_MOST_FOR_EXACT = 50


def interval(differences: ArrayLike) -> tuple[float, float] | None:
    """It excludes zero just where the test finds a difference. None where there are too few songs to tell."""
    values = np.asarray(differences, float)
    return (_lower_end(values), -_lower_end(-values)) if len(values) >= FEWEST_SONGS else None


def _lower_end(values: NDArray[np.float64]) -> float:
    from scipy import optimize, stats  # slow to import

    def side(shift: float) -> int:
        if not (shifted := values[values != shift] - shift).size:
            return 1
        method = "exact" if len(values) <= _MOST_FOR_EXACT else "approx"
        return -1 if stats.wilcoxon(shifted, alternative="greater", method=method).pvalue <= 0.025 else 1

    return round(optimize.bisect(side, values.min() - 1, values.max() + 1, xtol=1e-8), 7)
