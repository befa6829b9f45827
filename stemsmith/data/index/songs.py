"""Songs whose files have been matched to a config's instruments, and opened."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from stemsmith.audio.arrays import Audio
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.streams import Blocks, converted
from stemsmith.data.index.entries import Entry, Source
from stemsmith.data.index.file_index import Indexed, index_files
from stemsmith.data.index.layouts import Listing
from stemsmith.data.index.loudness import Levels, levels_of
from stemsmith.data.index.mixtures import with_mixtures
from stemsmith.data.index.stem_names import MIXTURE, OTHER, StemNames, setting
from stemsmith.utils.errors import UserError, counted, some_of

Needs = Literal["stems", "mixture", "everything"]
"""Beside the stems: nothing, the mixture file, or whatever it takes to have the whole song."""


@dataclass(frozen=True)
class Stem:
    """The sum of some files, less any others."""

    added: Sequence[Indexed]
    subtracted: Sequence[Indexed] = ()
    keys: Sequence[str] = ()
    """The `stem_key` of each added file."""
    made_by: Mapping[str, Any] | None = None
    """Plain data on whatever shapes its sound beside the files."""

    @property
    def files(self) -> list[AudioFile]:
        return [it.file for it in (*self.added, *self.subtracted)]

    @property
    def frames(self) -> int:
        return max(it.file.frames for it in self.added)

    @property
    def seconds(self) -> float:
        return max(it.file.seconds for it in self.added)

    def length_at(self, sample_rate: int) -> int:
        return max(it.file.length_at(sample_rate) for it in self.added)

    def levels(self) -> Levels:
        """Of a difference, those of what it is taken from."""
        return levels_of([it.loudness.codes if it.loudness else b"" for it in self.added])

    def read(self, sample_rate: int, channels: int, start: int, length: int) -> Audio:
        """Before the start, as past the end, is silence."""
        early = max(0, -start)
        audio = self._total(file.read(sample_rate, channels, start + early, length - early) for file in self.files)
        return np.pad(audio, ((0, 0), (early, 0))) if early else audio

    def apart(self) -> dict[str, "Stem"]:
        """The added files, by key."""
        keyed = list(zip(self.keys, self.added, strict=True))
        return {key: Stem([it for own, it in keyed if own == key]) for key in dict.fromkeys(self.keys)}

    def stream(self, sample_rate: int, channels: int, start: int, length: int) -> Blocks:
        streams = (converted(file, sample_rate, channels, start, length) for file in self.files)
        return map(self._total, zip(*streams, strict=True))

    def _total(self, parts: Iterable[Audio]) -> Audio:
        audio = next(each := iter(parts))
        for place, other in enumerate(each, start=1):
            audio = audio + other if place < len(self.added) else audio - other
        return audio


def combined(added: Sequence[Stem], subtracted: Sequence[Stem] = ()) -> Stem:
    plus = [*(it for stem in added for it in stem.added), *(it for stem in subtracted for it in stem.subtracted)]
    minus = [*(it for stem in added for it in stem.subtracted), *(it for stem in subtracted for it in stem.added)]
    return Stem(plus, minus)


@dataclass(frozen=True)
class Song:
    name: str
    stems: dict[str, Stem]
    """By instrument, for the instruments that this song has."""
    mixture: Stem | None = None
    rest: Stem | None = None
    """Where there is no mixture file, the files that no instrument takes."""
    root: int = 0

    @property
    def seconds(self) -> float:
        return max((stem.seconds for stem in self.stems.values()), default=0)

    @property
    def parts(self) -> list[Stem]:
        return [it for it in (*self.stems.values(), self.mixture, self.rest) if it]

    def with_files(self, change: Callable[[AudioFile], AudioFile]) -> "Song":
        def changed(stem: Stem) -> Stem:
            sides = stem.added, stem.subtracted
            added, subtracted = ([Indexed(change(it.file), it.loudness) for it in side] for side in sides)
            return replace(stem, added=added, subtracted=subtracted)

        mixture, rest = (it and changed(it) for it in (self.mixture, self.rest))
        return replace(self, stems={name: changed(it) for name, it in self.stems.items()}, mixture=mixture, rest=rest)


@dataclass(frozen=True)
class SongIndex:
    songs: list[Song]
    notes: list[str]
    """What the user should hear about these folders, once."""
    unused: Counter[str] = field(default_factory=Counter)
    """The names of stem files that no instrument takes."""
    unreadable: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    """Those of the notes that only listening to the files brings to light."""
    choices: list[str] = field(default_factory=list)
    """As in `Listing`."""

    @property
    def seconds(self) -> float:
        return sum(song.seconds for song in self.songs)

    def amount(self, noun: str = "song") -> str:
        minutes = self.seconds / 60
        length = f"{minutes / 60:.1f} h" if minutes >= 120 else f"{minutes:.1f} min"
        return f"{counted(len(self.songs), noun)}, {length}"

    def require_readable(self) -> "SongIndex":
        if problems := self.unreadable:
            more = [f"{len(problems) - 10} more files are unreadable too."] if len(problems) > 10 else []
            raise UserError("\n".join(problems[:10] + more))
        return self


@dataclass(frozen=True)
class _Plan:
    """A song, in keys of its entry's parts."""

    entry: Entry
    stems: dict[str, list[str]]
    unused: list[str]
    rest: list[str]
    """Those of the unused that are part of the song."""
    subtracts: bool
    """Its `other` is the mixture file less the other instruments."""

    def keys(self, needs: Needs) -> list[str]:
        keys = [key for keys in self.stems.values() for key in keys]
        if MIXTURE in self.entry.parts:
            return [*keys, MIXTURE] if needs != "stems" else keys
        return keys + self.rest if needs == "everything" else keys


def index_songs(listing: Listing, names: StemNames, needs: Needs = "stems", with_loudness: bool = False) -> SongIndex:
    listing = with_mixtures(listing, names)
    plans = [_plan(entry, names, needs) for entry in listing.entries]
    files: dict[Source, Indexed | str] = {}
    for number, root in enumerate(listing.roots):
        own = (plan for plan in plans if plan.entry.root == number)
        sources = (it for plan in own for key in plan.keys(needs) for it in plan.entry.parts[key])
        files |= index_files(root, dict.fromkeys(sources), with_loudness)

    songs = [song for plan in plans if (song := _song(plan, files, names, needs)).stems]
    unused = Counter(key for plan in plans for key in plan.unused)
    notes = [*listing.notes, *_about_unused(unused, names, "song" if listing.whole_songs else "file")]
    notes += _about_songs(songs, names) if listing.whole_songs else []
    notes += _about_folding(plans, names) if needs != "everything" else []
    opened = [it for it in files.values() if not isinstance(it, str)]
    damage = [it.loudness.damage for it in opened if it.loudness]
    damaged = [f"{it} The rest of it counts as silent." for it in dict.fromkeys(filter(None, damage))]
    notes += dict.fromkeys(f"{it.file.path} {it.file.flaw}" for it in opened if it.file.flaw)
    unreadable = list(dict.fromkeys(it for it in files.values() if isinstance(it, str)))
    return SongIndex(songs, notes + damaged, unused, unreadable, damaged, listing.choices)


def _plan(entry: Entry, names: StemNames, needs: Needs) -> _Plan:
    assign = names.assign_whole if needs == "everything" else names.assign
    stems = assign(entry.parts, entry.has_fine_stems)
    taken = {key for keys in stems.values() for key in keys}
    unused = [key for key in entry.parts if key not in taken and key != MIXTURE]
    if not names.other_fix:
        return _Plan(entry, stems, unused, unused, subtracts=False)
    # `other` is all of the network's input that no other instrument covers. `assign` has folded the loose files into
    # it, and left only sums, which would count twice.
    other = str(names.other)
    can_subtract = MIXTURE in entry.parts and all(name in stems for name in names.instruments if name != other)
    has_its_own_file = stems.get(other) == [OTHER] and not unused
    is_the_cheaper = len(names.instruments) == 2 and not has_its_own_file
    if can_subtract and (needs != "stems" or is_the_cheaper or other not in stems):
        return _Plan(entry, stems | {other: [MIXTURE]}, [], [], subtracts=True)
    return _Plan(entry, stems, unused, [], subtracts=False)


def _song(plan: _Plan, files: dict[Source, Indexed | str], names: StemNames, needs: Needs) -> Song:
    def opened(keys: Sequence[str]) -> Stem | None:
        found = ((key, files.get(source)) for key in keys for source in plan.entry.parts.get(key, ()))
        readable = [(key, it) for key, it in found if isinstance(it, Indexed)]
        return Stem([it for _, it in readable], keys=[key for key, _ in readable]) if readable else None

    stems = {name: stem for name, keys in plan.stems.items() if (stem := opened(keys))}
    if plan.subtracts and names.other in stems:
        covered = [it for name, stem in stems.items() if name != names.other for it in stem.added]
        stems[names.other] = replace(stems[names.other], subtracted=covered)
    mixture = opened([MIXTURE]) if needs != "stems" else None
    rest = opened(plan.rest) if needs == "everything" and not mixture else None
    return Song(plan.entry.name, stems, mixture, rest, plan.entry.root)


def _about_unused(unused: Counter[str], names: StemNames, noun: str) -> Iterator[str]:
    if unused:
        listed = some_of((f"{name} ({counted(count, noun)})" for name, count in unused.most_common()), 12)
        folded = setting(f"training.stem_files.{names.other}", list(unused)[:12])
        advice = f" To sum them into {names.other}, add --set {folded}" if names.other and not names.other_fix else ""
        yield f"No instrument uses these stem files: {listed}.{advice}"


def _about_folding(plans: Sequence[_Plan], names: StemNames) -> Iterator[str]:
    if idle := names.idle_patterns({key for plan in plans for key in plan.entry.parts}):
        yield (
            f"No file matches {some_of(idle)} in training.stem_files, or an earlier entry already takes every file "
            "that does."
        )
    folded = (key for plan in plans if not plan.subtracts for key in plan.stems.get(str(names.other), ()))
    if unnamed := sorted({key for key in folded if not names.is_named(key)}):
        yield (
            f"These files are summed into {names.other}: {some_of(unnamed, 20)}. Make sure that none of them contains "
            "another of the model's stems."
        )


def _about_songs(songs: Sequence[Song], names: StemNames) -> Iterator[str]:
    for name in names.expected:
        if lacking := [song.name for song in songs if name not in song.stems]:
            yield f"There is no {name} file in {counted(len(lacking), 'song')}: {some_of(lacking)}."
    lengths = ((song.name, [it.file.seconds for stem in song.stems.values() for it in stem.added]) for song in songs)
    if uneven := [name for name, seconds in lengths if max(seconds) - min(seconds) > 1]:
        yield (
            "The stems of these songs differ in length by over a second, so the shorter ones are padded with "
            f"silence: {some_of(uneven)}."
        )
