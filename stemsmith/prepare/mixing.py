"""Sums one song's tracks into stem files, and reports what it heard."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path

import numpy as np

from stemsmith.audio.formats import OutputFormat
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.stem_files import write_stems
from stemsmith.audio.streams import Blocks
from stemsmith.prepare import song_folder
from stemsmith.prepare.alignment import align, far_delay
from stemsmith.prepare.balance import Balance, decibels
from stemsmith.prepare.multitrack import Multitrack
from stemsmith.prepare.record import Record
from stemsmith.prepare.tracks import Track, in_step, length_of
from stemsmith.utils.digest import digest
from stemsmith.utils.errors import counted, some_of
from stemsmith.utils.files import write_text
from stemsmith.utils.outputs import REPORT

_AGREES_DB = 30


@dataclass(frozen=True)
class MixOptions:
    stems: Sequence[str]
    sample_rate: int = 44100
    output: OutputFormat = field(default_factory=OutputFormat)
    align: bool = False


def make_stems(
    song: Multitrack, folder: Path, options: MixOptions, advance: Callable[[float], object]
) -> tuple[str, bool]:
    """The song's report, and whether an earlier run had made the same files. `advance` takes a share of the song."""
    stems = list(dict.fromkeys([*options.stems, *(track.stem for track in song.tracks)]))
    names = [f"{stem}{options.output.suffix}" for stem in stems]

    def make(stage: Path) -> None:
        tracks, lines = song.tracks, []
        if options.align and song.master:
            tracks, unclear = align(tracks, song.master, options.sample_rate)
            lines += [f"There is no clear evidence of the delay or polarity of {_names(unclear)}."] * bool(unclear)
            if seconds := far_delay(song.tracks, song.master, options.sample_rate) / options.sample_rate:
                where = "before" if seconds > 0 else "after"
                lines.append(f"{_names(song.master)} seems to start {abs(seconds):.2f} s {where} the tracks.")
        elif options.align:
            lines.append("The tracks were not aligned, because the song has no master.")
        mixer = _Mixer(tracks, song.master, stems, options.sample_rate)
        like = AudioFile(folder, options.sample_rate, 2, mixer.length)
        write_stems(
            mixer.stream(advance), [stage / name for name in names], like, options.output.subtype, bound_for=folder
        )
        lines = [*_corrections([*tracks, *song.master]), *lines, *mixer.findings(options.align)]
        write_text(stage / REPORT, "".join(f"{line}\n" for line in lines))

    source = song.folder
    record = Record(source.name, str(source.path.resolve()), source.fingerprints, _recipe(song, options), {})
    was_there = song_folder.update(folder, record, [*names, REPORT], make)
    return (folder / REPORT).read_text("utf-8"), was_there


class _Mixer:
    def __init__(self, tracks: Sequence[Track], master: Sequence[Track], stems: Sequence[str], rate: int) -> None:
        self.length = length_of(tracks, rate)
        self._tracks, self._master, self._stems, self._rate = tracks, master, stems, rate
        self._balance, self._energy, self._error = Balance(len(tracks)), 0.0, 0.0

    def stream(self, advance: Callable[[float], object]) -> Blocks:
        for block in in_step(self._tracks, self._master, self._rate):
            stems = np.zeros((len(self._stems), *block.shape[1:]), np.float32)
            for track, audio in zip(self._tracks, block, strict=False):
                stems[self._stems.index(track.stem)] += audio
            self._balance.add(block)
            if self._master:
                miss = block[-1] - stems.sum(axis=0)
                miss = miss.mean(axis=0)[None].repeat(2, 0) if _is_mono(self._master) else miss
                self._energy += float(np.square(block[-1]).sum())
                self._error += float(np.square(miss).sum())
            advance(block.shape[-1] / self.length)
            yield stems

    def findings(self, was_aligned: bool) -> Iterator[str]:
        """Once the stream has ended."""
        for bus, parts in self._balance.sums():
            is_a_pair = all(self._tracks[place].side for place in (bus, *parts))
            if not is_a_pair and (len(parts) > 1 or parts < [bus]):  # a copy is named once
                what = "a bus" if len(parts) > 1 else "a copy"
                of = _names([self._tracks[place] for place in parts])
                yield f"{self._tracks[bus].name} sounds like {what} of {of}. It is kept, so that sound counts twice."
        if empty := [stem for stem in self._stems if all(track.stem != stem for track in self._tracks)]:
            yield f"These stems are silent, because no track goes into them: {', '.join(empty)}."
        if self._master and not self._energy:
            yield f"The master, {_names(self._master)}, is silent."
        elif self._master:
            agreement = decibels(self._energy, self._error)
            line = f"The stems add up to {_names(self._master)} to {agreement:.1f} dB"
            if agreement < _AGREES_DB:
                fitted = self._balance.agreement(self._balance.best_gains())
                line += f", and to {fitted:.1f} dB with the best gain for each track"
                line += "" if was_aligned else ". If one may be late or inverted, add --align"
            yield f"{line}."


def _is_mono(master: Sequence[Track]) -> bool:
    return len(master) == 1 and master[0].file.channels == 1


def _corrections(tracks: Sequence[Track]) -> Iterator[str]:
    for track in tracks:
        delay = track.delay
        moved = delay and f"moved {counted(abs(delay), 'sample')} {'earlier' if delay > 0 else 'later'}"
        placed = track.start and f"placed at {track.start:.3f} s by its time stamp"
        if done := [what for what in (placed, moved, track.polarity == -1 and "inverted") if what]:
            yield f"{track.name} was {' and '.join(done)}."


def _names(tracks: Sequence[Track]) -> str:
    return some_of((track.name for track in tracks), 12)


def _recipe(song: Multitrack, options: MixOptions) -> str:
    def facts(track: Track) -> tuple[object, ...]:
        status = track.file.path.stat()
        return (
            track.name,
            track.stem,
            track.side,
            track.delay,
            track.polarity,
            track.start,
            status.st_size,
            status.st_mtime_ns,
        )

    return digest(astuple(options), *map(facts, (*song.tracks, *song.master)))
