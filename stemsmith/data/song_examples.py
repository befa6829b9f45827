"""Examples that are cut from songs, in the way of a dataset type."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from stemsmith.audio.arrays import Audio
from stemsmith.config.training_section import TRAINING
from stemsmith.data.dataset_types import DatasetType
from stemsmith.data.examples import Example
from stemsmith.data.index.songs import Song, Stem
from stemsmith.data.mixer import Draft, Mixer, Stems, total
from stemsmith.data.sampling import EveryChunk, Place, Pool, stems_to_balance
from stemsmith.utils.errors import UnreadableAudio, UserError, some_of
from stemsmith.utils.fields import parse_field

_UNREADABLE_TRIES = 100


class SongExamples:
    def __init__(
        self,
        songs: Sequence[Song],
        instruments: Sequence[str],
        kind: DatasetType,
        mixer: Mixer,
        batch: int,
        weights: Sequence[float] | None = None,
    ) -> None:
        """`batch` is the number of examples in a step, over all ranks. `weights` are those of the songs' folders."""
        self.instruments, self.kind, self.mixer, self.batch = list(instruments), kind, mixer, batch
        config = mixer.config
        self.every_chunk = EveryChunk(songs, config, batch) if kind.every_chunk else None
        names: Sequence[str | None] = self.instruments if kind.remixes else [None]
        if kind.balances:
            key = "max_class_presence_ratio"
            ratio = parse_field(f"training.{key}", TRAINING.deferred[key], config.training.get(key))
            names = stems_to_balance(songs, mixer.outputs, ratio)
        self.pools = {name: Pool(songs, name, config, weights) for name in names}

    def __getitem__(self, index: int) -> Example:
        draft = self.mixer.begin(index, self.batch)
        if self.kind.remixes:
            stems = self.remix(self.instruments, draft)
            mixture = total(list(stems.values()))
        else:
            stems, mixture = self._aligned(index, draft)
        return self.mixer.finish(stems, mixture, draft, marks_absent=self.kind.balances)

    def notes(self) -> list[str]:
        left_out = ((stem, song) for stem, pool in self.pools.items() for song in pool.left_out())
        quiet = [f"{stem} in {song.name}" if stem else song.name for stem, song in left_out]
        return (
            [
                "Training never uses these, because all their chunks are quieter than audio.min_mean_abs: "
                f"{some_of(quiet, 20)}."
            ]
            if quiet
            else []
        )

    def remix(self, names: Sequence[str], draft: Draft) -> Stems:
        """Each of these stems from a place of its own, augmented."""
        augmenter = self.mixer.augmenter

        def cut(name: str) -> Audio:
            return self._readable(self._places(self.pools[name], draft), [name], draft)[0][name]

        def another(name: str) -> Audio:
            return augmenter.stem(cut(name), name, draft.rng)

        stems = self.mixer.augment({name: cut(name) for name in names}, draft.rng)
        return {name: augmenter.mixup(audio, partial(another, name), draft.rng) for name, audio in stems.items()}

    def _aligned(self, index: int, draft: Draft) -> tuple[Stems, Audio]:
        pools = list(self.pools.values())
        places = self._places(pools[int(draft.rng.integers(len(pools)))] if len(pools) > 1 else pools[0], draft)
        if self.every_chunk:  # Random places stand in for one that is unreadable.
            places = chain([self.every_chunk.place(index)], places)
        return self._mixed(*self._readable(places, self.instruments, draft), draft)

    def _mixed(self, cuts: Stems, recorded: Audio | None, draft: Draft) -> tuple[Stems, Audio]:
        return self.mixer.mix(cuts, recorded, draft.rng)

    def _places(self, pool: Pool, draft: Draft) -> Iterator[Place]:
        for _ in range(_UNREADABLE_TRIES):
            place = pool.draw(draft.size, draft.rng)
            if not place.is_audible:
                what = pool.stem or "the songs"
                draft.notes.append(
                    f"Few chunks of {what} are as loud as audio.min_mean_abs, so training uses some quieter ones too."
                )
            yield place

    def _stems_to_read(self, song: Song, names: Sequence[str]) -> dict[str, Stem]:
        return {name: song.stems[name] for name in names if name in song.stems}

    def _readable(self, places: Iterator[Place], names: Sequence[str], draft: Draft) -> tuple[Stems, Audio | None]:
        """The stems at the first place that can be read, and its mixture file where that is the input."""
        audio, lead = self.mixer.config.audio, self.mixer.lead
        for song, start, _ in places:
            stems = self._stems_to_read(song, names)
            cut = audio.sample_rate, audio.num_channels, start - lead, lead + draft.size
            try:
                cuts = {name: stem.read(*cut) for name, stem in stems.items()}
                recorded = song.mixture.read(*cut) if song.mixture and self.kind.mixture else None
            except UnreadableAudio as error:
                draft.notes.append(f"{error} Training continues without its unreadable parts.")
                problem = error
                continue
            for name, stem in stems.items():
                draft.sources.setdefault(name, {"file": str(stem.files[0].path), "seconds": start / audio.sample_rate})
            return cuts, recorded
        raise UserError(f"Hardly any chunk of {names[0] if len(names) == 1 else 'the songs'} can be read. {problem}")
