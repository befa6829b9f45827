"""Matches the songs of an export with those that a dataset holds already. Nothing here changes a file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from stemsmith.prepare.folders import Folder
from stemsmith.prepare.plan import PLAN, PlanRow, key_of, no_such_files
from stemsmith.prepare.record import Record
from stemsmith.prepare.song_folder import is_same_place, source_by_receipt
from stemsmith.utils.errors import some_of
from stemsmith.utils.outputs import RECORD, REPORT

_SAME_SONG = 0.5  # the share of its tracks by which a song is known once its export has moved


class OutputDataset:
    def __init__(self, output: Path, source: Path, folders: Sequence[Folder]) -> None:
        self._output, self._source, self._export = output, source, {folder.name: folder for folder in folders}
        self._records = {name: Record.read(output / name) for name in _songs_in(output, folders)}
        """None for a song that was prepared before there were records."""
        self.renamed = dict(self._renamed())
        """The new names of songs that the export now calls otherwise, by their old ones."""
        self.taken = {folder.name: why for folder in folders if (why := self._why_taken(folder))}
        """Why a song cannot be written, by its name."""
        self.folders = [folder for folder in folders if folder.name not in self.taken]
        self.merged = dict(self._merged())
        """Earlier songs that are now parts of a song: that song and the part's path within it, by their names."""
        settled = {*self.renamed, *self.merged, *(folder.name for folder in self.folders)}
        self._others = {name: record for name, record in self._records.items() if name not in settled}

    def place_rows(self, rows: Sequence[PlanRow]) -> list[PlanRow]:
        """The plan's rows under the names that their tracks have now. It raises for an edit that has no track."""
        known = {key_of(Path(folder.name, track)) for folder in self.folders for track in folder.tracks}
        for name, record in self._others.items():
            if record:  # the two names differ where the user has moved the song's folder
                known |= {f"{key_of(song)}/{track}" for song in (name, record.name) for track in record.tracks}
        unrecorded = {key_of(name) for name, record in self._others.items() if not record}
        songs = [self._song_of(row.track) for row in rows]
        lone = self._lone_song(set(songs))
        placed, lost = [], []
        for row, song in zip(rows, songs, strict=True):
            if song is None and lone:
                song, track = key_of(lone), f"{key_of(lone)}/{row.track}"
            else:
                track = row.track
            if song in self._new_names:
                track = self._new_names[song] + track.removeprefix(song)
            if track in known or song in unrecorded:
                placed.append(replace(row, track=track))
            elif row.is_edited:
                lost.append(row)
        if lost:
            raise no_such_files(self._output / PLAN, lost, known)
        return placed

    def notes(self) -> Iterator[str]:
        """On the dataset's songs that this run leaves as they are, unless they have another export."""
        gone, doubles, root = [], [], self._source.resolve()
        by_place = {folder.path.resolve(): folder.name for folder in self.folders}
        for name, record in self._others.items():
            source = Path(record.source) if record else source_by_receipt(self._output / name / REPORT)
            if source in by_place:
                doubles.append(f"{name} and {by_place[source]}")
            elif name not in self.taken and (not source or source.is_relative_to(root) or not os.path.exists(source)):  # noqa: PTH110
                gone.append(name)
        if gone:
            yield (
                f"{self._output} holds songs that have gone from the export: {some_of(gone, 20)}. Their stems and "
                "edits stay, and training uses them until you delete their folders."
            )
        if doubles:
            yield f"{self._output} has songs twice, from the same tracks: {some_of(doubles, 12)}. Delete one of each."

    def _renamed(self) -> Iterator[tuple[str, str]]:
        left = {}
        for name, record in self._records.items():
            # A folder that the user has moved within the dataset stays where they put it.
            if record and record.name == name and not self._is_in_export(record):
                left[name] = record
        for folder in self._export.values():
            for name, record in () if folder.name in self._records else left.items():
                if sorted(record.tracks.values()) == sorted(folder.fingerprints.values()) and any(
                    record.tracks.values()
                ):
                    is_a_copy = self._lies_elsewhere(record.source, folder) and name not in self._export
                    if not is_a_copy:
                        yield name, folder.name
                        del left[name]
                        break

    def _is_in_export(self, record: Record) -> bool:
        return record.name in self._export and record.share_among(self._export[record.name].fingerprints) > 0

    def _why_taken(self, folder: Folder) -> str | None:
        place, record = self._output / folder.name, self._records.get(folder.name)
        if folder.name in self.renamed or not place.is_dir():
            return None
        if record:
            needed = 1 if self._lies_elsewhere(record.source, folder) else _SAME_SONG
            if is_same_place(record.source, folder.path) or record.share_among(folder.fingerprints) >= needed:
                return None
            owner: Path | str | None = record.source
        else:
            sources = map(source_by_receipt, place.iterdir())
            owner = next((source for source in sources if source and self._lies_elsewhere(source, folder)), None)
        advice = "Rename this song or write to another folder. To replace those stems, delete that folder."
        return f"{place} holds the stems of other tracks, from {owner}. {advice}" if owner else None

    def _merged(self) -> Iterator[tuple[str, tuple[Folder, Path]]]:
        for folder in self.folders:
            for part in sorted({part for track in folder.tracks for part in track.parents[:-1]}):
                name = (folder.path / part).relative_to(self._source).as_posix()
                if name in self._records and name not in self._export:
                    record = self._records[name]
                    source = record.source if record else source_by_receipt(self._output / name / REPORT)
                    is_part = not record or record.share_among(folder.fingerprints) >= _SAME_SONG
                    if is_part and not (
                        source and self._lies_elsewhere(source, replace(folder, path=folder.path / part))
                    ):
                        yield name, (folder, part)

    @staticmethod
    def _lies_elsewhere(source: Path | str, folder: Folder) -> bool:
        return os.path.exists(source) and not is_same_place(source, folder.path)  # noqa: PTH110

    @cached_property
    def _new_names(self) -> dict[str, str]:
        parts = {name: f"{folder.name}/{part.as_posix()}" for name, (folder, part) in self.merged.items()}
        return {key_of(old): key_of(new) for old, new in (*self.renamed.items(), *parts.items())}

    @cached_property
    def _names(self) -> set[str]:
        return {key_of(name) for name in (*self._records, *self._export)}

    def _song_of(self, track: str) -> str | None:
        parts = track.split("/")
        names = ("/".join(parts[:size]) for size in range(len(parts) - 1, 0, -1))
        return next((name for name in names if name in self._names), None)

    def _lone_song(self, with_rows: set[str | None]) -> str | None:
        """The song of the rows that name none, as plans had them when the source was a single song."""
        if self._records:
            names = [name for name, record in self._records.items() if not record and key_of(name) not in with_rows]
        else:
            names = [folder.name for folder in self.folders if folder.path == self._source]
        return names[0] if len(names) == 1 else None


def _songs_in(output: Path, folders: Sequence[Folder]) -> list[str]:
    # Not `walk`, which stops at a folder that it may not read, such as a drive's lost+found.
    places = {Path(place) for place, _, _ in os.walk(output) if not place.endswith(".partial")} - {output}
    places |= {output / folder.name for folder in folders}  # these may be links
    marks = (RECORD, REPORT) if (output / PLAN).exists() else (RECORD,)
    songs = (place for place in places if any(os.path.lexists(place / mark) for mark in marks))
    return sorted(place.relative_to(output).as_posix() for place in songs)
