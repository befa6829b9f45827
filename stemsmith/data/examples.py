"""Training examples. Each is a pure function of the seed and its index."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from ml_collections import ConfigDict

from stemsmith.data.augment import augment
from stemsmith.data.songs import Song
from stemsmith.utils.audio import Audio, AudioFile, UnreadableAudio
from stemsmith.utils.config import output_stems
from stemsmith.utils.errors import UserError, some_of

REMIXED, ALIGNED = 1, 4
_TRIES = 10
_UNREADABLE_TRIES = 100


class Example(NamedTuple):
    mixture: Audio
    """(channels, samples)"""
    target: Audio
    """(output stems, channels, samples)"""
    sources: dict[str, dict[str, Any]]
    """For each stem, the file and the second that it was cut from."""
    notes: list[str]
    """Trouble met on the way, for the main process to report."""


class _Chunk(NamedTuple):
    stem: str
    file: AudioFile | None
    start: int
    audio: Audio


class ExampleSource(Protocol):
    def __getitem__(self, index: int) -> Example: ...


@dataclass(frozen=True)
class Blend:
    """Takes `share` of any stretch of indices from `second`, to within one example."""

    first: ExampleSource
    second: ExampleSource
    share: float

    def __getitem__(self, index: int) -> Example:
        return (self.second if int((index + 1) * self.share) > int(index * self.share) else self.first)[index]


class Examples:
    def __init__(self, songs: Sequence[Song], config: ConfigDict, parts: Sequence[str] | None = None) -> None:
        """`parts` replace the instruments, for songs that a teacher has split. They are never remixed."""
        self.songs, self.config = songs, config
        self.instruments: list[str] = list(parts or config.training.instruments)
        self.aligned = bool(parts) or config.run.dataset_type == ALIGNED
        self.outputs = [self.instruments.index(name) for name in output_stems(config)]
        self.files = {name: [song.stems[name] for song in songs if name in song.stems] for name in self.instruments}
        if config.run.dataset_type not in (REMIXED, ALIGNED):
            raise UserError(
                f"--dataset_type {config.run.dataset_type} is not supported. Use 1 (each stem from a random "
                "song and place) or 4 (all stems from one song and place)."
            )
        if absent := [name for name, files in self.files.items() if not files]:
            unused = sorted({name for song in songs for name in song.unused})
            raise UserError(
                f"No training song has a file for {some_of(absent)}. Change training.instruments or rename the "
                f"files{f' (unused: {some_of(unused, 8)})' if unused else ''}."
            )

    def __getitem__(self, index: int) -> Example:
        rng = np.random.default_rng([self.config.run.seed, index])
        notes: list[str] = []
        if self.aligned:
            chunks = self._usable(partial(self._cut_song, rng), "the songs", notes)
        else:
            chunks = [self._usable(partial(self._cut_stem, name, rng), name, notes)[0] for name in self.instruments]
        stems = np.stack([augment(chunk.audio, chunk.stem, self.config.augmentations, rng) for chunk in chunks])
        mixture, target = stems.sum(axis=0), stems[self.outputs]
        if self.config.training.normalize:
            mean, deviation = mixture.mean(), mixture.std() or 1
            mixture, target = (mixture - mean) / deviation, (target - mean) / deviation
        rate = self.config.audio.sample_rate
        sources = {it.stem: {"file": str(it.file.path), "seconds": it.start / rate} for it in chunks if it.file}
        return Example(mixture, target, sources, notes)

    def _cut_stem(self, name: str, rng: np.random.Generator) -> list[_Chunk]:
        file = self.files[name][rng.integers(len(self.files[name]))]
        return [self._read(name, file, self._pick_start([file], rng))]

    def _cut_song(self, rng: np.random.Generator) -> list[_Chunk]:
        stems = self.songs[int(rng.integers(len(self.songs)))].stems
        start = self._pick_start(list(stems.values()), rng)
        return [self._read(name, stems.get(name), start) for name in self.instruments]

    def _pick_start(self, files: Sequence[AudioFile], rng: np.random.Generator) -> int:
        audio = self.config.audio
        length = max(file.length_at(audio.sample_rate) for file in files)
        return int(rng.integers(max(0, length - audio.chunk_size) + 1))

    def _read(self, stem: str, file: AudioFile | None, start: int) -> _Chunk:
        audio = self.config.audio
        if file is None:
            return _Chunk(stem, None, start, np.zeros((audio.num_channels, audio.chunk_size), np.float32))
        return _Chunk(stem, file, start, file.read(audio.sample_rate, audio.num_channels, start, audio.chunk_size))

    def _usable(self, cut: Callable[[], list[_Chunk]], what: str, notes: list[str]) -> list[_Chunk]:
        """Cut again while the chunk is unreadable or, a bounded number of times, too quiet."""
        quiet = 0
        for _ in range(_UNREADABLE_TRIES):
            try:
                chunks = cut()
            except UnreadableAudio as error:
                notes.append(f"{error} Training goes on without its unreadable parts.")
                problem = error
                continue
            mixed = np.sum([chunk.audio for chunk in chunks], axis=0)
            if np.abs(mixed).mean() >= self.config.audio.min_mean_abs:
                return chunks
            if (quiet := quiet + 1) == _TRIES:
                notes.append(f"Much of {what} is quieter than audio.min_mean_abs, so some quiet chunks are used.")
                return chunks
        raise UserError(f"Hardly any chunk of {what} can be read. {problem}")
