"""Examples from a teacher's stems: clear of its doubtful passages, and perhaps remixed with real stems."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from stemsmith.data.dataset_types import ALIGNED, DATASET_TYPES, REMIXED
from stemsmith.data.examples import Example
from stemsmith.data.mixer import Draft, Mixer, total
from stemsmith.data.sampling import Place, Pool
from stemsmith.data.song_examples import SongExamples
from stemsmith.tasks.doubt import doubt_of, doubtful_starts, folder_of
from stemsmith.tasks.teacher import REMAINDER, TeacherSongs

_PLACES_TRIED = 50


class TeacherExamples(SongExamples):
    """Never cut from the `doubtful_share` of chunks that the teacher is least sure of."""

    def __init__(self, taught: TeacherSongs, mixer: Mixer, batch: int, remixes: bool, doubtful_share: float) -> None:
        # Where the student puts out every instrument, the remainder is only the teacher's error.
        has_rest = len(mixer.outputs) < len(mixer.config.training.instruments)
        parts = taught.parts if has_rest or not remixes else mixer.outputs
        super().__init__(taught.songs, parts, DATASET_TYPES[REMIXED if remixes else ALIGNED], mixer, batch)
        audio, self._doubtful = mixer.config.audio, {}
        doubts = [doubt_of(song) for song in taught.songs] if doubtful_share else []
        for name in self.pools if doubts else ():
            curves = [doubt[taught.parts.index(name) if name else -1] for doubt in doubts]
            starts = doubtful_starts(curves, math.ceil(audio.chunk_size / audio.sample_rate), doubtful_share)
            self._doubtful[name] = dict(zip(map(folder_of, taught.songs), starts, strict=True))

    def _places(self, pool: Pool, draft: Draft) -> Iterator[Place]:
        places = super()._places(pool, draft)
        if not self._doubtful:
            return places

        def is_sure(place: Place) -> bool:
            starts = self._doubtful[pool.stem][folder_of(place.song)]
            return not starts[min(round(place.start / self.mixer.config.audio.sample_rate), len(starts) - 1)]

        return chain(filter(is_sure, islice(places, _PLACES_TRIED)), places)


@dataclass(frozen=True)
class RemixedWithReal:
    """Each stem of an example is the teacher's with the chance `share`, and else a real one."""

    real: SongExamples
    taught: TeacherExamples
    share: float

    def __getitem__(self, index: int) -> Example:
        mixer = self.real.mixer
        draft = mixer.begin(index, self.real.batch)
        by_teacher = [name for name in self.taught.instruments if draft.rng.random() < self.share]
        stems = self.real.remix(self._left_by(by_teacher), draft) | self.taught.remix(by_teacher, draft)
        return mixer.finish(stems, total(list(stems.values())), draft, marks_absent=False)

    def _left_by(self, by_teacher: Sequence[str]) -> list[str]:
        """The teacher's remainder stands for all the instruments that the student does not put out."""
        outputs = self.real.mixer.outputs
        return [name for name in self.real.instruments if (name if name in outputs else REMAINDER) not in by_teacher]
