"""Separators that work on another's stems: sums and remainders of them, an exact sum, and a remix."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from stemsmith.audio.arrays import Audio
from stemsmith.audio.streams import Blocks, Source, in_step
from stemsmith.config.stem_meanings import StemRecipe
from stemsmith.separation.base import BaseSeparator, Method

REMIX = "remix"


class _FromStems(BaseSeparator):
    def __init__(self, inner: BaseSeparator, stems: Sequence[str]) -> None:
        super().__init__(inner.model, inner.config, inner.device, precision=inner.precision)
        self.inner, self.stems, self.checkpoints = inner, list(stems), inner.checkpoints

    @abstractmethod
    def _combine(self, stems: Audio, mixture: Audio) -> Audio: ...

    def stream(self, source: Source, sample_rate: int, method: Method) -> Blocks:
        return (self._combine(*blocks) for blocks in in_step(self.inner.stream(source, sample_rate, method), source()))

    def only(self, stems: Sequence[str]) -> BaseSeparator:
        return self

    def latency(self, sample_rate: int) -> int | None:
        return self.inner.latency(sample_rate)

    def recipe(self) -> list[object] | None:
        return self.inner.recipe()


class Derived(_FromStems):
    """Only the stems that the recipes need are computed."""

    def __init__(self, separator: BaseSeparator, recipes: Mapping[str, StemRecipe]) -> None:
        needed = [stem for stem in separator.stems if any(stem in recipe.stems for recipe in recipes.values())]
        super().__init__(separator.only(needed), list(recipes))
        self.recipes = recipes

    def stream(self, source: Source, sample_rate: int, method: Method) -> Blocks:
        if any(recipe.is_remainder for recipe in self.recipes.values()):
            return super().stream(source, sample_rate, method)
        # The input is not read a second time.
        return (self._combine(stems, stems[0]) for stems in self.inner.stream(source, sample_rate, method))

    def only(self, stems: Sequence[str]) -> BaseSeparator:
        return Derived(self.inner, {stem: self.recipes[stem] for stem in stems})

    def _combine(self, stems: Audio, mixture: Audio) -> Audio:
        def made(recipe: StemRecipe) -> Audio:
            first, *more = (stems[self.inner.stems.index(stem)] for stem in recipe.stems)
            return mixture - sum(more, first) if recipe.is_remainder else sum(more, first)

        return np.stack(list(map(made, self.recipes.values())))


class ExactSum(_FromStems):
    """It computes every stem, whichever are asked for."""

    def __init__(self, separator: BaseSeparator) -> None:
        super().__init__(separator, separator.stems)

    def _combine(self, stems: Audio, mixture: Audio) -> Audio:
        """Equal shares are the least change, and cannot add to the total error where the true stems add up."""
        return stems + (mixture - stems.sum(axis=0)) / len(stems)


class Remix(_FromStems):
    """The input, plus what each stem's gain adds to it. So whatever the model has missed stays in the song."""

    def __init__(self, separator: BaseSeparator, gains_db: Sequence[float]) -> None:
        super().__init__(separator, [REMIX])
        self._changes = [math.pow(10, gain / 20) - 1 for gain in gains_db]

    def recipe(self) -> list[object] | None:
        return (inner := self.inner.recipe()) and [inner, self._changes]

    def _combine(self, stems: Audio, mixture: Audio) -> Audio:
        return (mixture + np.tensordot(np.array(self._changes, np.float32), stems, 1))[None]
