"""Stems whose sound does not fit their name, by what a model makes of it.

A model has never heard a stem alone, so it gets the song. Wherever one stem is the loudest in the spectrogram, the
model's outputs there are votes on what that stem is.

A model that was trained on these songs has learnt their wrong names by heart. So it hears them transposed, where it
must go by the kind of sound.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, groupby

import numpy as np
from numpy.typing import NDArray

from stemsmith.audio.streams import Blocks, read_ahead, windows
from stemsmith.audit.copies import spectra_of
from stemsmith.audit.dataset import AuditedSong
from stemsmith.audit.findings import Finding
from stemsmith.config.stem_meanings import INSTRUMENTAL, usual_name
from stemsmith.data.index.loudness import Levels
from stemsmith.data.index.stem_names import OTHER, stem_key
from stemsmith.separation.base import BaseSeparator, Method

Votes = NDArray[np.float64]
"""`(windows, stems, outputs)`"""

REST = "the rest"
"""What a model with a single output leaves of the song."""
WINDOW_SECONDS = 2

_CATCH_ALL = (OTHER, INSTRUMENTAL)
_FRAME = 2048
_RESTING = 0.03  # of the votes that a stem has in its usual window
_SEMITONES = (-5, 5)
_LEVEL, _FAINT = 0.04, 0.02  # Each stem is brought to the first, unless it has under the second of the loudest.
_DOMINANT = 0.8  # of a cell's power
_LEAST_SWAP, _LEAST_SHARE, _WHOLLY = 0.08, 0.6, 0.75
_ONE_SIDED = 0.25  # With such a lead for its own name, a stem is not swapped, whatever its partner holds.
_SHORTEST_WINDOWS = 3


def label_findings(song: AuditedSong, separator: BaseSeparator) -> Iterator[Finding]:
    levels = {stem: _usual_level(song.song.stems[stem].levels()) for stem in song.audible}
    gains = {stem: _LEVEL / level for stem, level in levels.items() if level > _FAINT * max(levels.values())}
    if len(gains) > 1:
        outputs, votes = outputs_of(separator), _count_votes(song, gains, separator)
        yield from _judge(song, list(gains), outputs, _folded(votes, list(song.song.stems), outputs))


def outputs_of(separator: BaseSeparator) -> list[str]:
    return [*map(stem_key, separator.stems), *[REST] * (len(separator.stems) == 1)]


def output_for(stem: str, outputs: Sequence[str]) -> int | None:
    """Where the model should put this stem. `lead vocals` go to `vocals`. None for a name that it does not know."""
    stem, outputs = usual_name(stem), [name if name == REST else usual_name(name) for name in outputs]
    if stem in outputs:
        return outputs.index(stem)
    named = [place for place, name in enumerate(outputs) if name.removesuffix("s") in stem]
    catch_all = next((place for place, name in enumerate(outputs) if name in _CATCH_ALL), None)
    if stem in _CATCH_ALL and catch_all is not None:
        return catch_all
    if len(named) == 1 and stem not in _CATCH_ALL:
        return named[0]
    if REST not in outputs:
        return None
    # A lone `other` or `instrumental` is all but the vocals.
    return catch_all if catch_all is not None and "vocal" not in stem else outputs.index(REST)


def _folded(votes: Votes, stems: Sequence[str], outputs: Sequence[str]) -> Votes:
    """A song's `other` rightly holds the instruments for which it has no file."""
    places = {output_for(stem, outputs) for stem in stems}
    other = next((output_for(stem, outputs) for stem in stems if usual_name(stem) in _CATCH_ALL), None)
    if other is not None:
        for place, name in enumerate(outputs):
            if place not in places and name != REST and "vocal" not in name:
                votes[..., other] += votes[..., place]
                votes[..., place] = 0
    return votes


def _usual_level(levels: Levels) -> float:
    """While it plays."""
    return float(levels[levels > 0.1 * levels.max()].mean())


def _count_votes(song: AuditedSong, gains: Mapping[str, float], separator: BaseSeparator) -> Votes:
    scale = np.array(list(gains.values()), np.float32)[:, None, None]

    def stems() -> Blocks:
        return (scale * block for block in song.stacked(gains))

    def mixture() -> Blocks:
        return read_ahead(block.sum(axis=0) for block in stems())

    # Claiming another sample rate transposes the song for the model, and the estimates come back in step.
    rates = (round(song.rate * 2 ** (semitones / 12)) for semitones in _SEMITONES)
    streams = stems(), *(separator.stream(mixture, rate, Method()) for rate in rates)
    size, votes = WINDOW_SECONDS * song.rate, []
    for given, *passes in zip(*(windows(stream, size, size) for stream in streams), strict=True):
        estimates = np.mean(passes, axis=0)
        if len(estimates) == 1:
            estimates = np.stack([estimates[0], given.sum(axis=0) - estimates[0]])
        own, estimated = (np.abs(spectra_of(audio.mean(axis=1), _FRAME)) for audio in (given, estimates))
        weights = own**2 * (own**2 > _DOMINANT * np.square(own).sum(axis=0))
        shares = estimated / (estimated.sum(axis=0) + 1e-9)
        votes.append(weights.reshape(len(own), -1) @ shares.reshape(len(shares), -1).T)
    return np.array(votes, float)


def _judge(song: AuditedSong, stems: Sequence[str], outputs: Sequence[str], votes: Votes) -> Iterator[Finding]:
    expected = {row: place for row, stem in enumerate(stems) if (place := output_for(stem, outputs)) is not None}
    shares = _normalised(votes.sum(axis=0))
    # By how much each output has more of each stem than the right one has.
    leads = {row: shares[row] - shares[row, place] for row, place in expected.items()}
    pairs = {(a, b): (leads[a][expected[b]], leads[b][expected[a]]) for a, b in combinations(expected, 2)}
    for (first, second), both in sorted(pairs.items(), key=lambda item: -sum(item[1])):
        if {first, second} <= expected.keys() and sum(both) / 2 >= _LEAST_SWAP and min(both) > -_ONE_SIDED:
            clearest = np.minimum(votes[:, first, expected[second]], votes[:, second, expected[first]]).argmax()
            yield _swap(song, stems[first], stems[second], sum(both) / 2, int(clearest))
            del expected[first], expected[second]
    for row, place in expected.items():
        yield from _misplaced(song, stems[row], outputs, place, votes[:, row])


def _misplaced(song: AuditedSong, stem: str, outputs: Sequence[str], right: int, votes: Votes) -> Iterator[Finding]:
    """Runs of windows, not counting those in which the stem rests, that all go to the same wrong output."""
    totals = votes.sum(axis=1)
    sounding = np.flatnonzero(totals > _RESTING * np.quantile(totals, 0.75))
    shares = _normalised(votes)
    winners = np.where(shares.max(axis=1) >= _LEAST_SHARE, shares.argmax(axis=1), right)
    for winner, group in groupby(sounding, key=lambda window: winners[window]):
        run = list(group)
        if winner == right or len(run) < min(_SHORTEST_WINDOWS, len(sounding)):
            continue
        run_shares = _normalised(votes[run].sum(axis=0))
        source, share = outputs[winner], float(run_shares[winner])
        clearest, is_whole = run[int(votes[run, winner].argmax())], len(run) == len(sounding)
        if is_whole and source in song.song.stems and source not in song.audible:
            yield _swap(song, stem, source, share, int(clearest))
            continue
        start, end = (0, song.seconds) if is_whole else (WINDOW_SECONDS * run[0], WINDOW_SECONDS * (run[-1] + 1))
        yield Finding(
            song=song.name,
            stem=stem,
            kind="misplaced",
            source=source,
            source_song=song.name,
            seconds=(float(start), float(min(end, song.seconds))),
            strength=share - float(run_shares[right]),
            remedy="relabel" if share >= _WHOLLY and source != REST else "leave_out",
            clearest=WINDOW_SECONDS * float(clearest),
        )


def _swap(song: AuditedSong, stem: str, source: str, strength: float, window: int) -> Finding:
    return Finding(
        song=song.name,
        stem=stem,
        kind="swapped",
        source=source,
        source_song=song.name,
        seconds=(0, song.seconds),
        strength=float(strength),
        remedy="swap",
        clearest=WINDOW_SECONDS * window,
    )


def _normalised(votes: Votes) -> Votes:
    return votes / (votes.sum(axis=-1, keepdims=True) + 1e-12)
