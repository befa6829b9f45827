"""Whether one model's scores differ from another's by more than the choice of songs explains."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from stemsmith.evaluation.paired_test import FEWEST_SONGS, interval
from stemsmith.evaluation.scores import is_median, labelled
from stemsmith.metrics.table import INPUT
from stemsmith.utils.errors import UserError, counted, some_of
from stemsmith.utils.tables import align, format_score

_TIE = 1e-6  # rounding differs between devices
SAME_LEVEL = 0.05  # dB


class Report(NamedTuple):
    """One metric of a `scores.json`."""

    name: str
    metric: str
    songs: dict[str, dict[str, float]]
    """By song, then by stem. What was not scored is left out."""
    outside_mean: list[str]
    reference_db: dict[tuple[str, str], float]
    """By song and stem. Empty for a report from before these were stored."""
    degradations: list[str] | None = None
    """None for a report from before these were stored."""
    doing_nothing: Mapping[tuple[str, str, float], float] = {}
    """The SDR of a share of the input, by song, stem and share. It tells whether two reports had the same input."""


class Difference(NamedTuple):
    before: float
    after: float
    interval: tuple[float, float] | None
    """Of the typical gain, which one outlying song moves less than it moves the mean."""
    wins: int
    losses: int
    songs: int

    @classmethod
    def of(cls, pairs: Sequence[tuple[float, float]], over_songs: Callable[[Sequence[float]], float]) -> "Difference":
        gains = [after - before for before, after in pairs]
        before, after = map(over_songs, zip(*pairs, strict=True))
        wins, losses = sum(it > _TIE for it in gains), sum(it < -_TIE for it in gains)
        return cls(before, after, interval(gains), wins, losses, len(pairs))

    @property
    def gain(self) -> float:
        return self.after - self.before

    @property
    def verdict(self) -> str:
        if not self.wins and not self.losses:
            return "level"
        if self.interval is None:
            return "too few songs"
        low, high = self.interval
        if low <= _TIE and high >= -_TIE:
            return "within noise"
        if (self.gain > 0) != (low > 0):
            return "mixed"
        return "better" if self.gain > 0 else "worse"


class Comparison(NamedTuple):
    stems: dict[str, Difference]
    mean: Difference
    """Of each song's mean over its stems."""
    outside_mean: list[str]
    notes: list[str]


def read_report(path: Path, metric: str) -> Report:
    """From a report folder or its `scores.json`, of any release."""
    file = path / "scores.json" if path.is_dir() else path
    advice = "Give a folder that valid.py --report wrote, or its scores.json."
    try:
        scores = json.loads(file.read_bytes())
        report = report_of(str(path), scores, metric)
        held = dict.fromkeys(name for stems in scores["songs"].values() for it in stems.values() for name in it)
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. {advice}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} does not hold scores by song and stem. {advice}") from error
    if held and metric not in held:
        raise UserError(f"{file} has no {metric}, only {', '.join(held)}. Choose one, or score again with --metrics.")
    return report


def report_of(name: str, scores: Mapping[str, Any], metric: str) -> Report:
    songs = {
        song: {stem.casefold(): it[metric] for stem, it in stems.items() if _is_score(it.get(metric))}
        for song, stems in scores["songs"].items()
    }
    stored = scores.get("reference_db", {}).items()
    levels = {(song, stem.casefold()): float(it) for song, stems in stored for stem, it in stems.items()}
    outside = [stem.casefold() for stem in scores.get("outside_mean", ())]
    return Report(name, metric, songs, outside, levels, scores.get("degradations"), _doing_nothing(scores))


def _doing_nothing(scores: Mapping[str, Any]) -> dict[tuple[str, str, float], float]:
    """A single target's equal share is left out, as the report does not say among how many the input was divided."""
    kinds = scores.get("baseline_kind", {})
    shares = {stem: 1.0 for stem, kind in kinds.items() if kind == INPUT}
    if not scores.get("outside_mean"):
        shares = {stem: shares.get(stem, 1 / len(kinds)) for stem in kinds}
    return {
        (song, stem.casefold(), share): float(stems[stem]["sdr"])
        for song, stems in scores.get("baseline", {}).get("songs", {}).items()
        for stem, share in shares.items()
        if _is_score(stems[stem]["sdr"])
    }


def scored_on(degradations: Sequence[str]) -> str:
    return f"songs degraded by {', '.join(degradations)}" if degradations else "clean songs"


def _require_same_degradations(first: Report, second: Report) -> None:
    """Names do not tell how hard an effect struck, and earlier reports have none. What doing nothing scores tells."""
    if first.degradations == second.degradations == []:
        return
    gaps = [
        abs(sdr - second.doing_nothing[song, stem, share])
        for (song, stem, share), sdr in first.doing_nothing.items()
        if (song, stem, share) in second.doing_nothing
        and abs(first.reference_db.get((song, stem), math.inf) - second.reference_db.get((song, stem), 0)) < SAME_LEVEL
    ]
    named = [report.degradations or [] for report in (first, second)]
    if named[0] != named[1] and not (gaps and None in (first.degradations, second.degradations)):
        cause = f"{first.name} scores {scored_on(named[0])}, and {second.name} {scored_on(named[1])}."
    elif max(gaps, default=0) > SAME_LEVEL:
        cause = (
            f"{first.name} and {second.name} score songs that were not degraded alike: doing nothing differs by up to "
            f"{max(gaps):.2f} dB against the same references."
        )
    else:
        return
    raise UserError(
        f"{cause} Such scores cannot be compared. Score both with the same degradations, by giving valid.py "
        "--set degradations.<name>=<chance>, where 0 turns one off."
    )


def compare(first: Report, second: Report) -> Comparison:
    """The second less the first, on the songs and stems that both have scored."""
    _require_same_degradations(first, second)
    gaps = {key: abs(it - second.reference_db.get(key, it)) for key, it in first.reference_db.items()}
    unlike = dict.fromkeys(stem for (_, stem), gap in gaps.items() if gap > SAME_LEVEL)
    notes = [
        f"The stem {it} is left out, because the two reports score it against different references." for it in unlike
    ]
    songs = [
        {
            stem: (it, second.songs[song][stem])
            for stem, it in stems.items()
            if stem in second.songs[song].keys() - unlike
        }
        for song, stems in first.songs.items()
        if song in second.songs
    ]
    stems = dict.fromkeys(stem for song in songs for stem in song)
    outside = [stem for stem in stems if stem in first.outside_mean + second.outside_mean]
    outside = outside if len(outside) < len(stems) or not first.reference_db or not second.reference_db else []
    if len(outside) == len(stems):
        cause = f"{first.name} and {second.name} have no song and stem with a score in both."
        raise UserError(" ".join([cause, *notes, "Score both on the same songs and stems."]))
    averaged = ([pair for stem, pair in song.items() if stem not in outside] for song in songs)
    over_songs: Callable[[Sequence[float]], float] = median if is_median(first.metric) else fmean
    by_stem = {stem: Difference.of([song[stem] for song in songs if stem in song], over_songs) for stem in stems}
    means = [(fmean(it for it, _ in pairs), fmean(it for _, it in pairs)) for pairs in averaged if pairs]
    mean = Difference.of(means, fmean)
    if is_median(first.metric):  # the mean of the stems' medians, as in the report and in the papers
        inside = [it for stem, it in by_stem.items() if stem not in outside]
        mean = mean._replace(before=fmean(it.before for it in inside), after=fmean(it.after for it in inside))
    return Comparison(by_stem, mean, outside, notes + _left_out(first, second) + _left_out(second, first))


def format_comparison(first: Report, second: Report) -> str:
    stems, mean, outside, notes = compare(first, second)

    def row(name: str, it: Difference) -> list[str]:
        figures = [format_score(it.before), format_score(it.after), format_score(it.gain, "+"), format_interval(it)]
        return [name, *figures, *map(str, (it.wins, it.losses, it.songs)), it.verdict]

    rows = [
        [labelled(first.metric), "A", "B", "B - A", "95% interval", "wins", "losses", "songs", "verdict"],
        *(row(name, it) for name, it in stems.items() if name not in outside),
        row("mean", mean),
        *(row(f"{name} (not in mean)", stems[name]) for name in outside),
    ]
    if degradations := first.degradations or second.degradations:
        notes = [f"Both score {scored_on(degradations)}.", *notes]
    return "\n".join([f"A: {first.name}", f"B: {second.name}", *notes, "", align(rows), "", _sentence(mean)])


def _sentence(mean: Difference) -> str:
    songs, ahead = counted(mean.songs, "song"), f"{abs(mean.gain):.2f} {'ahead' if mean.gain > 0 else 'behind'}"
    return {
        "level": "B is level with A: they have the same mean score on every song.",
        "too few songs": f"B is {ahead} on {songs}: too few songs to tell. A verdict needs at least {FEWEST_SONGS}.",
        "within noise": f"B is {ahead} on {songs}, which is within noise: other songs might favour A or B.",
        "mixed": f"B is {ahead} on {songs}, but only because of a few of them. The typical song goes the other way.",
    }.get(mean.verdict, f"B is {mean.verdict} than A: it is {ahead} on {songs}, which is more than noise.")


def format_interval(it: Difference) -> str:
    return "-" if it.interval is None else " to ".join(format_score(end, "+") for end in it.interval)


def _left_out(report: Report, other: Report) -> list[str]:
    songs = [song for song in report.songs if song not in other.songs]
    paired = ((stems, other.songs[song]) for song, stems in report.songs.items() if song in other.songs)
    stems = [stem for ours, theirs in paired for stem in ours if stem not in theirs]
    parts = [f"{stem} in {counted(stems.count(stem), 'song')}" for stem in dict.fromkeys(stems)]
    return [
        f"These are left out, because only {report.name} scores them: {some_of(it, 10)}." for it in (songs, parts) if it
    ]


def _is_score(value: float | None) -> bool:
    return value is not None and math.isfinite(value)
