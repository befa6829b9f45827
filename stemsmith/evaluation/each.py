"""`valid.py --each`: scores several models and their ensembles, while each model separates a song only once."""

import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from stemsmith.audio.arrays import Audio
from stemsmith.audio.spool import Spool, spool
from stemsmith.audio.streams import even
from stemsmith.data.index.songs import Song
from stemsmith.evaluation.comparison import compare, format_interval, report_of
from stemsmith.evaluation.recording import SongReader
from stemsmith.evaluation.scores import Scores
from stemsmith.evaluation.scoring import Estimator, Scorer
from stemsmith.evaluation.validation import score_songs, scores_of
from stemsmith.separation.base import BaseSeparator, Method, NonFiniteOutput
from stemsmith.separation.ensemble_rule import EnsembleRule
from stemsmith.utils.errors import UserError
from stemsmith.utils.own_code import Code
from stemsmith.utils.tables import align, format_score

_MOST_FOR_ALL_SUBSETS = 4
_HELD_SECONDS = 360  # A song up to this long is decoded once for all its scorings.

Members = tuple[int, ...]
"""The places of one model, or of those in an ensemble."""


class Entry(NamedTuple):
    members: Members
    scores: Scores
    speed: float
    """Seconds of audio that are separated in a second."""

    @property
    def label(self) -> str:
        return label_of(self.members)


def label_of(members: Members) -> str:
    return "+".join(str(place + 1) for place in members)


def score_each(
    copies: Sequence[Sequence[BaseSeparator]],
    rule: EnsembleRule,
    config: ConfigDict,
    songs: Sequence[Song],
    roots: Sequence[Path],
    metrics: Sequence[Code],
    use_tta: bool,
) -> list[Entry]:
    """The best first. `copies` has the models on each device, and all give the stems that `config` scores."""
    count = len(copies[0])
    sizes = range(1, count + 1) if count <= _MOST_FOR_ALL_SUBSETS else (1, 2, count)
    subsets = [members for size in sizes for members in combinations(range(count), size)]
    subsets = [members for members in subsets if len(members) == 1 or rule.of_members(members)]
    devices = [_SharedEstimates(models, rule, use_tta) for models in copies]
    scorers = [
        (Scorer(config, metrics, device.models[0].device), {label_of(it): device.estimator(it) for it in subsets})
        for device in devices
    ]
    outcomes = score_songs(scorers, songs, partial(SongReader, config=config))
    entries = []
    for members in subsets:
        cost = sum(
            sum(it.work[place] for it in devices) / (sum(it.heard[place] for it in devices) or 1) for place in members
        )
        entries.append(Entry(members, scores_of(outcomes[label_of(members)], config, songs, roots), 1 / (cost or 1)))
    if all(entry.scores["mean"]["sdr"] is None for entry in entries):
        raise UserError("No song could be scored. See the lines above.")
    # One that failed on a song has a mean over other songs, so it goes last.
    return sorted(entries, key=lambda entry: (len(entry.scores["skipped"]), -(entry.scores["mean"]["sdr"] or 0)))


def format_ranking(entries: Sequence[Entry], names: Sequence[str]) -> str:
    best = entries[0].scores
    stems = [stem for stem in best["stems"] if stem not in best["outside_mean"]]
    further = [metric for metric in best["mean"] if metric != "sdr"]
    shown = stems if len(stems) > 1 else []
    title = "mean SDR" if shown else f"{stems[0]} SDR"
    rows = [["models", title, *shown, *further, "speed", "against the best", "95% interval", "songs", "verdict"]]
    for entry in entries:
        scores, test = entry.scores, ["", "", "", ""]
        if entry is not entries[0] and scores["mean"]["sdr"] is not None:
            difference = compare(report_of("", best, "sdr"), report_of("", scores, "sdr")).mean
            test = [format_score(difference.gain, "+"), format_interval(difference), str(difference.songs)]
            test.append(difference.verdict)
        figures = scores["mean"]["sdr"], *(scores["stems"][stem]["sdr"] for stem in shown)
        figures += tuple(scores["mean"].get(metric) for metric in further)
        rows.append([entry.label, *map(format_score, figures), f"{entry.speed:.1f}x", *test])
    legend = [f"{place}: {name}" for place, name in enumerate(names, start=1)]
    baseline = format_score(best["baseline"]["mean"]["sdr"])
    return "\n".join([*legend, "", align(rows), f"Doing nothing scores {baseline}. Speeds are multiples of real time."])


class _SharedEstimates:
    """The models on one device. Their stems of a song wait in temporary files for as long as its reader lives."""

    def __init__(self, models: Sequence[BaseSeparator], rule: EnsembleRule, use_tta: bool) -> None:
        self.models, self._rule, self._method = models, rule, Method(use_tta)
        self.work, self.heard = [0.0] * len(models), [0.0] * len(models)
        self._kept: weakref.WeakKeyDictionary[SongReader, dict[int, Spool]] = weakref.WeakKeyDictionary()

    def estimator(self, members: Members) -> Estimator:
        def estimate(song: SongReader) -> Iterator[dict[str, Audio]]:
            if len(members) == 1:
                blocks = self._separate(song, members[0]).blocks()
            elif not (kept := self._kept.get(song, {})).keys() >= set(members):
                raise NonFiniteOutput("One of its models failed on this song.")
            else:
                rule = self._rule.of_members(members)
                assert rule is not None
                blocks = even(rule([kept[place].blocks() for place in members]))
            return (dict(zip(self.models[0].stems, block, strict=True)) for block in blocks)

        return estimate

    def _separate(self, song: SongReader, place: int) -> Spool:
        if song.length <= _HELD_SECONDS * song.sample_rate:
            song.hold()
        files = ExitStack()
        weakref.finalize(song, files.close)
        held, started = files.enter_context(spool(Path(tempfile.gettempdir()))), time.perf_counter()
        for block in self.models[place].stream(song.mixture, song.sample_rate, self._method):
            held.add(block)
        self.work[place] += time.perf_counter() - started
        self.heard[place] += song.length / song.sample_rate
        self._kept.setdefault(song, {})[place] = held
        return held
