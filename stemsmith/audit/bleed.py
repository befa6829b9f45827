"""Stems of one song that hold copies of each other. This needs no model."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from statistics import median
from typing import NamedTuple

import numpy as np

from stemsmith.audio.arrays import Audio
from stemsmith.audio.streams import windows
from stemsmith.audit.copies import Match, fitted_copy, match, spectra_of
from stemsmith.audit.dataset import AuditedSong
from stemsmith.audit.findings import Finding

PASSAGE_SECONDS = 20
LEAST_AGREEMENT = 0.15

_BOTH_WAYS = 0.5  # Where the reverse has this share of a pair's agreement, that cannot tell which is the copy.
_SHORTEST_SECONDS = 2  # In less, a few frames agree by chance.
_SAME_TIME = 0.0003  # In seconds.
_NOTHING_ELSE_DB, _SAME_LEVEL_DB = -20, -6
_FAINTEST_DB = -50
# Sequenced notes begin on the same sample and in the same phase, so in unison they agree like a copy with no delay.
_SEQUENCED_AGREEMENT = 0.3


class _Copy(NamedTuple):
    start: float
    end: float
    match: Match
    level_db: float
    """Against its source."""
    rest_db: float
    """The stem without it, against the stem."""


def bleed_findings(song: AuditedSong) -> Iterator[Finding]:
    names, copies = song.audible, defaultdict(list)
    if len(names) < 2 or song.seconds < _SHORTEST_SECONDS:
        return
    size = passage_size(song)
    for number, stems in enumerate(windows(song.stacked(names), size, size)):
        start, end = number * size / song.rate, (number * size + stems.shape[-1]) / song.rate
        for row, source_row, found, level_db, rest_db in _copies_in(stems.copy(), song.rate):
            copies[names[row], names[source_row]].append(_Copy(start, end, found, level_db, rest_db))
    for (stem, source), passages in copies.items():
        yield _finding(song, stem, source, passages)


def passage_size(song: AuditedSong) -> int:
    """So that the last passage is as long as the others."""
    return math.ceil(song.length / max(1, round(song.seconds / PASSAGE_SECONDS)))


def _copies_in(stems: Audio, rate: int) -> Iterator[tuple[int, int, Match, float, float]]:
    """Each copy is subtracted before the next is sought, or two stems with bleed of a third would accuse each other."""
    spectra = spectra_of(stems.mean(axis=1))
    matches = {pair: match(spectra[pair[0]], spectra[pair[1]], rate) for pair in permutations(range(len(stems)), 2)}
    while matches:
        stem, source = max(matches, key=lambda pair: matches[pair].agreement)
        if matches[stem, source].agreement < LEAST_AGREEMENT:
            return
        if matches[source, stem].agreement > _BOTH_WAYS * matches[stem, source].agreement:
            # The copy is the later of the two, or else the quieter.
            lag = matches[stem, source].delay / rate
            is_reversed = lag < 0 if abs(lag) > _SAME_TIME else _level_db(stems[source]) < _level_db(stems[stem])
            stem, source = (source, stem) if is_reversed else (stem, source)
        found, _ = matches.pop((stem, source)), matches.pop((source, stem))
        if abs(found.delay) < _SAME_TIME * rate and found.agreement < _SEQUENCED_AGREEMENT:
            continue
        copy, before = fitted_copy(stems[stem], stems[source], found.delay), _level_db(stems[stem])
        stems[stem] -= copy
        if (level := _level_db(copy) - _level_db(stems[source])) > _FAINTEST_DB:
            yield stem, source, found, level, _level_db(stems[stem]) - before
        spectra[stem] = spectra_of(stems[stem].mean(axis=0))
        suspects = [pair for pair in matches if stem in pair and matches[pair].agreement >= LEAST_AGREEMENT]
        matches |= {pair: match(spectra[pair[0]], spectra[pair[1]], rate) for pair in suspects}


def _finding(song: AuditedSong, stem: str, source: str, copies: list[_Copy]) -> Finding:
    clearest = max(copies, key=lambda copy: copy.match.agreement)
    level = median(copy.level_db for copy in copies)
    is_duplicate = level > _SAME_LEVEL_DB and all(copy.rest_db < _NOTHING_ELSE_DB for copy in copies)
    return Finding(
        song=song.name,
        stem=stem,
        kind="duplicate" if is_duplicate else "bleed",
        source=source,
        source_song=song.name,
        seconds=(copies[0].start, copies[-1].end),
        strength=clearest.match.agreement,
        remedy="leave_out" if is_duplicate else "subtract",
        clearest=clearest.start,
        details={"level_db": level, "delay_ms": 1000 * clearest.match.delay / song.rate},
    )


def _level_db(audio: Audio) -> float:
    return 10 * math.log10(float(np.square(audio).mean()) + 1e-20)
