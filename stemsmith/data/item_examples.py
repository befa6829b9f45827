"""Examples that are cut from the items of a user's own dataset. Like any, they depend on the seed and index alone."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from stemsmith.data.examples import Example
from stemsmith.data.generators import global_generators
from stemsmith.data.items import ItemReader
from stemsmith.data.mixer import Mixer

_PLACES_TRIED = 10
_ROUNDS = 8
# These end a seed's keys, which keeps the two streams apart from those of examples and steps.
_FOR_GENERATORS, _FOR_ORDER = 6, 7


@dataclass(frozen=True)
class ItemExamples:
    """Each pass takes every one of the `count` items once. `batch` is the number of examples in a step."""

    reader: ItemReader
    count: int
    mixer: Mixer
    batch: int

    def __getitem__(self, index: int) -> Example:
        mixer, seed, audio = self.mixer, self.mixer.config.run.seed, self.mixer.config.audio
        with seeded_generators(seed, index):
            item = self.reader.read(_shuffled(index, self.count, seed))
        draft = mixer.begin(index, self.batch)
        for _ in range(_PLACES_TRIED):
            start = int(draft.rng.integers(max(0, item.length - draft.size), endpoint=True))
            cuts, recorded = item.cut(start - mixer.lead, mixer.lead + draft.size)
            if any(np.abs(cut[:, mixer.lead :]).mean() >= audio.min_mean_abs for cut in cuts.values()):
                break
        else:
            draft.notes.append(
                "Some items have few chunks as loud as audio.min_mean_abs, so training uses some quieter ones too."
            )
        draft.sources |= {name: {"item": item.number, "seconds": start / audio.sample_rate} for name in cuts}
        stems, mixture = mixer.mix(cuts, recorded, draft.rng)
        return mixer.finish(stems, mixture, draft, marks_absent=not stems.keys() >= set(mixer.outputs))


def seeded_generators(*keys: int) -> AbstractContextManager[None]:
    return global_generators(int(np.random.SeedSequence([*keys, _FOR_GENERATORS]).generate_state(1)[0]))


def _shuffled(index: int, count: int, seed: int) -> int:
    """The item for an index, in a new order for each pass.

    A dataset that makes its items on demand may claim billions, so no order is ever stored. A Feistel network permutes
    the numbers below a square, and is applied again until the result is below `count`.
    """
    passes, number = divmod(index, count)
    side = math.isqrt(count - 1) + 1
    while True:
        left, right = divmod(number, side)
        for turn in range(_ROUNDS):
            noise = np.random.SeedSequence([seed, passes, turn, right, _FOR_ORDER]).generate_state(1, np.uint64)
            left, right = right, (left + int(noise[0])) % side
        number = left * side + right
        if number < count:
            return number
