"""A 95% interval for the mean of paired differences, which holds its level on a few songs."""

import numpy as np
from numpy.typing import ArrayLike

FEWEST_SONGS = 6  # of two equal models, one wins five songs out of five more than 5% of the time

_RESAMPLES = 9999


def margin(differences: ArrayLike, resamples: int = _RESAMPLES) -> float | None:
    """Half the width of the symmetric bootstrap-t interval. None where there are too few songs to tell.

    Percentiles of the resampled means would give too narrow an interval: they take the spread as known.
    """
    values = np.asarray(differences, float)
    songs = len(values)
    if songs < FEWEST_SONGS:
        return None
    centred = np.sort(values) - values.mean()  # sorted, so that the order of the songs changes nothing
    if not (spread := centred.std()):
        return 0.0
    drawn = np.random.default_rng(0).choice(centred, (resamples, songs))
    # Among tied songs, a resample may have no spread at all.
    studentised = drawn.mean(axis=1) / drawn.std(axis=1).clip(min=spread / songs)
    return float(np.quantile(np.abs(studentised), 0.95) * spread)
