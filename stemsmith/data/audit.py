"""What is wrong with a dataset that training would not notice."""

from collections.abc import Iterator, Sequence

import numpy as np

from stemsmith.data.index.loudness import WINDOWS_A_SECOND
from stemsmith.data.index.songs import Song
from stemsmith.data.index.sums import LEAST_AGREEMENT
from stemsmith.utils.errors import UnreadableAudio, counted, duration, some_of
from stemsmith.utils.tables import align

SILENCE = 1e-4
_CLIPPED_SAMPLES = 10
_MIXTURES_HEARD = 500


def stem_table(songs: Sequence[Song], instruments: Sequence[str], silence: float, noun: str) -> str:
    rows = [["stem", f"{noun}s", "length", "silent"]]
    for name in instruments:
        stems = [song.stems[name] for song in songs if name in song.stems]
        seconds = sum(stem.seconds for stem in stems)
        audible = sum(np.count_nonzero(stem.levels() >= silence) for stem in stems) / WINDOWS_A_SECOND
        silent = f"{max(0, 1 - audible / seconds):.0%}" if seconds else "-"
        rows.append([name, f"{len(stems):,}", duration(seconds), silent])
    return align(rows)


def silent_everywhere(songs: Sequence[Song], names: Sequence[str]) -> list[str]:
    """The stems that have files, none of which holds any sound."""
    by_name = {name: [song.stems[name] for song in songs if name in song.stems] for name in names}
    return [
        name for name, stems in by_name.items() if stems and not any((stem.levels() >= SILENCE).any() for stem in stems)
    ]


def findings(songs: Sequence[Song], silence: float) -> Iterator[str]:
    stems = [(song.name, name, stem) for song in songs for name, stem in song.stems.items()]
    if silent := [f"{name} in {song}" for song, name, stem in stems if not (stem.levels() >= silence).any()]:
        yield f"These stems are silent from start to end: {some_of(silent, 8)}."
    counts = {it.file.path: it.loudness.clipped for *_, stem in stems for it in stem.added if it.loudness}
    clipped = sorted((path for path in counts if counts[path] >= _CLIPPED_SAMPLES), key=lambda path: -counts[path])
    if clipped:
        listed = some_of(f"{path} ({counted(counts[path], 'sample')})" for path in clipped)
        yield f"There is clipping in {counted(len(clipped), 'file')}: {listed}."


def mixture_findings(songs: Sequence[Song]) -> Iterator[str]:
    mixed = [song for song in songs if song.mixture and not song.mixture.made_by]
    heard = mixed[:: -(-len(mixed) // _MIXTURES_HEARD) or 1]
    if unlike := [f"{song.name} ({gap:.0f} dB)" for song in heard if (gap := _disagreement(song)) is not None]:
        yield (
            f"In {len(unlike)} of {counted(len(heard), 'song')} the mixture file is not the sum of the stems in use: "
            f"{some_of(unlike)}. A stem may be left out, shifted or at another level, or the mixture mastered."
        )


def _disagreement(song: Song) -> float | None:
    """How well they agree in the mixture's loudest seconds, if that is badly."""
    if not song.mixture or not len(levels := song.mixture.levels()):
        return None
    rate = song.mixture.files[0].sample_rate
    cut = rate, 1, max(0, int(levels.argmax()) * rate // WINDOWS_A_SECOND - rate), 2 * rate
    try:
        mixture = song.mixture.read(*cut)
        error = mixture - np.sum([stem.read(*cut) for stem in song.stems.values()], axis=0)
    except UnreadableAudio:  # the index has reported it
        return None
    agreement = 10 * np.log10((np.square(mixture).sum() + 1e-9) / (np.square(error).sum() + 1e-12))
    lossless = all(file.is_lossless for part in song.parts for file in part.files)
    return float(agreement) if agreement < LEAST_AGREEMENT[lossless] else None
