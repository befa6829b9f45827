"""Scores in the shape of `scores.json`. `None` marks a silent or absent reference and joins no mean."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import TypedDict

Metrics = dict[str, float | None]
SongScores = dict[str, dict[str, Metrics]]
"""By song, then by stem."""


class Averages(TypedDict):
    mean: Metrics
    stems: dict[str, Metrics]
    songs: SongScores


class Scores(Averages):
    baseline: Averages
    """What doing nothing scores."""
    song_counts: dict[str, int]
    """For each stem, the songs that its figure covers."""
    outside_mean: list[str]
    skipped: dict[str, str]
    """Unreadable songs, with the reason."""


def summarise(
    songs: SongScores, baseline: SongScores, stems: Sequence[str], outside_mean: Sequence[str], skipped: dict[str, str]
) -> Scores:
    """Average each stem over its songs, then `stems` over each other."""
    names = [*stems, *outside_mean]

    def average(table: SongScores) -> Averages:
        by_stem = {name: _mean(song[name] for song in table.values()) for name in names}
        return {"mean": _mean(by_stem[name] for name in stems), "stems": by_stem, "songs": table}

    return {
        **average(songs),
        "baseline": average(baseline),
        "song_counts": {name: sum(song[name]["sdr"] is not None for song in songs.values()) for name in names},
        "outside_mean": list(outside_mean),
        "skipped": skipped,
    }


def merge(shares: Sequence[Scores], order: Sequence[str]) -> Scores:
    """Scores on separate songs as one, exactly as if the songs had been scored in `order`."""

    def joined(tables: Iterable[SongScores]) -> SongScores:
        everything = {name: song for table in tables for name, song in table.items()}
        return {name: everything[name] for name in order if name in everything}

    outside_mean = shares[0]["outside_mean"]
    return summarise(
        joined(share["songs"] for share in shares),
        joined(share["baseline"]["songs"] for share in shares),
        [name for name in shares[0]["stems"] if name not in outside_mean],
        outside_mean,
        {name: reason for share in shares for name, reason in share["skipped"].items()},
    )


def _mean(rows: Iterable[Metrics]) -> Metrics:
    values = [row["sdr"] for row in rows if row["sdr"] is not None]
    return {"sdr": fmean(values) if values else None}
