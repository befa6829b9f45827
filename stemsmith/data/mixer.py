"""Turns cuts of stems into an example: it augments them, makes the network's input, and degrades that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from numpy.random import Generator

from stemsmith.audio.arrays import Audio
from stemsmith.config.stems import output_stems
from stemsmith.data.effects.augmenter import Augmenter
from stemsmith.data.effects.degrader import Degrader
from stemsmith.data.examples import Example
from stemsmith.utils.own_code import Code

Stems = dict[str, Audio]


@dataclass
class Draft:
    """An example in the making."""

    rng: Generator
    size: int
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Mixer:
    """Its cuts begin `lead` samples before the example, so that reverb can ring in from there."""

    def __init__(self, config: ConfigDict, own_effects: Mapping[str, Code]) -> None:
        self.config, self.outputs = config, output_stems(config)
        self.augmenter, self.degrader = Augmenter(config, own_effects), Degrader(config)
        self.lead = self.degrader.lead(config.audio.sample_rate)

    def begin(self, index: int, batch: int) -> Draft:
        """`batch` is the number of examples in a step, over all ranks."""
        seed = self.config.run.seed
        # A whole step has one length, or the ranks would wait for whichever drew the longest.
        size = self.augmenter.chunk_size(np.random.default_rng([seed, index // batch, 1]))
        return Draft(np.random.default_rng([seed, index]), size)

    def augment(self, cuts: Stems, rng: Generator) -> Stems:
        return {name: self.augmenter.stem(audio, name, rng) for name, audio in cuts.items()}

    def mix(self, cuts: Stems, recorded: Audio | None, rng: Generator) -> tuple[Stems, Audio]:
        """Returns the stems and the input for cuts that belong together. `recorded` is their mixture, if known."""
        stems = self.augment(cuts, rng)
        if recorded is None:
            return stems, total(list(stems.values()))
        # What the stems do not account for stays as it was recorded.
        return stems, total([recorded, *(stems[name] - cut for name, cut in cuts.items() if stems[name] is not cut)])

    def finish(self, stems: Stems, mixture: Audio, draft: Draft, marks_absent: bool) -> Example:
        """An output that is not among `stems` is silent. With `marks_absent`, it also stays out of the loss."""
        stems, mixture = self.augmenter.master(stems, mixture, draft.rng)
        mixture = self.augmenter.mixture(self.degrader(mixture, self.config.audio.sample_rate, draft.rng), draft.rng)
        target = [stems[name][:, self.lead :] if name in stems else np.zeros_like(mixture) for name in self.outputs]
        if self.config.training.normalize:
            mean, deviation = mixture.mean(), mixture.std() or 1
            mixture, target = (mixture - mean) / deviation, [(stem - mean) / deviation for stem in target]
        present = np.array([name in stems for name in self.outputs]) if marks_absent else None
        return Example(mixture, target, present, draft.sources, draft.notes)


def total(parts: Sequence[Audio]) -> Audio:
    """The sum, without changing any part."""
    summed = parts[0] + parts[1] if len(parts) > 1 else parts[0]
    for part in parts[2:]:
        summed += part
    return summed
