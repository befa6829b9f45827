"""Random changes to stems and mixtures, drawn from the example's own generator."""

from collections.abc import Callable, Mapping

import numpy as np
from ml_collections import ConfigDict
from numpy.random import Generator

from stemsmith.audio.arrays import Audio
from stemsmith.data.effects.active import ActiveEffect, read_effects, require_extras
from stemsmith.data.effects.own import DEFAULT_CHANCE, at_default_chance, read_own
from stemsmith.data.effects.settings import augmentation, chunk_sizes, read_range, stem_sections
from stemsmith.data.effects.table import FIRST_EFFECTS, MASTERING, MIXTURE_EFFECTS, ON_MIXTURE, STEM_EFFECTS, Range
from stemsmith.utils.fields import non_negative, plain
from stemsmith.utils.own_code import Code


class Augmenter:
    """A config's augmentations, checked. No method changes the audio that it is given."""

    def __init__(self, config: ConfigDict, own_effects: Mapping[str, Code] | None = None) -> None:
        """`own_effects` has the code of those that the config names. `augmentations.enable` does not switch them."""
        settings, codes = config.augmentations, own_effects or {}
        self.order, self.by_default = [*STEM_EFFECTS, *(settings.own_effects or ())], at_default_chance(config)
        self.rate, self.full_size, self.is_enabled = config.audio.sample_rate, config.audio.chunk_size, settings.enable
        for_stems, for_mixture = (STEM_EFFECTS, MIXTURE_EFFECTS) if settings.enable else ({}, {})
        top, gains = {"augmentations": plain(settings)}, (settings.loudness_min, settings.loudness_max)
        self.stem_effects = {
            stem.casefold(): read_effects(for_stems, sections) | read_own(config, codes, sections)
            for stem, sections in stem_sections(config).items()
        }
        self.mixture_effects = read_effects(for_mixture, top) | read_own(config, codes, top, ON_MIXTURE)
        self.mastering = read_effects(MASTERING if settings.enable else {}, top)
        self.loudness = gains if settings.enable and settings.loudness else None
        has_mixup = settings.enable and augmentation(config, "mixup")
        self.mixup_probs = augmentation(config, "mixup_probs") if has_mixup else []
        self.mixup_loudness = read_range("mixup_loudness_*", Range(non_negative, *gains), top) if has_mixup else None
        self.chunk_sizes = chunk_sizes(config)
        chains = *self.stem_effects.values(), self.mixture_effects
        require_extras(effect for chain in chains for effect in chain.values())

    def stem(self, audio: Audio, name: str, rng: Generator) -> Audio:
        """Applies the effects of the stem's section and of `all`, and then the loudness."""
        effects = self._effects_of(name)
        for effect in self.order:
            if effect in effects:
                audio = effects[effect].perhaps(audio, self.rate, rng)
            elif effect in FIRST_EFFECTS and self.is_enabled:
                rng.random()
        return _with_gain(audio, self.loudness, rng)

    def pair(self, wet: Audio, stems: list[Audio], name: str, rng: Generator) -> tuple[Audio, list[Audio]]:
        """Changes an input and its stems alike, by one draw from the section of the stem `name`."""
        for effect in self._effects_of(name).values():
            if not effect.strikes(rng):
                continue
            # Shifted apart, the halves would lose their common phase. So only what the input adds is shifted apart.
            seed = int(rng.integers(2**63))
            parts = wet if effect.keeps_phase else wet - np.sum(stems, axis=0), *stems
            wet, *stems = (effect(part, self.rate, np.random.default_rng(seed)) for part in parts)
            wet = wet if effect.keeps_phase else wet + np.sum(stems, axis=0)
        gain = np.float32(rng.uniform(*self.loudness) if self.loudness else 1)
        return wet * gain, [stem * gain for stem in stems]

    def mixup(self, audio: Audio, draw: Callable[[], Audio], rng: Generator) -> Audio:
        """The mean of `audio` and, by chance, more chunks of its stem from `draw`, each at a gain of its own."""
        if not self.mixup_loudness:
            return audio
        layers = [audio, *(draw() for chance in self.mixup_probs if rng.random() < chance)]
        return np.mean([_with_gain(layer, self.mixup_loudness, rng) for layer in layers], axis=0)

    def master(self, stems: dict[str, Audio], mixture: Audio, rng: Generator) -> tuple[dict[str, Audio], Audio]:
        """By chance, limits the mixture. The stems get the same gain curve, so they still add up to it."""
        for effect in self.mastering.values():
            if effect.strikes(rng):
                gain = effect(mixture, self.rate, rng)
                stems, mixture = {name: audio * gain for name, audio in stems.items()}, mixture * gain
        return stems, mixture

    def mixture(self, audio: Audio, rng: Generator) -> Audio:
        """Degrades the input alone, so that it is no longer quite the sum of the targets."""
        for effect in self.mixture_effects.values():
            audio = effect.perhaps(audio, self.rate, rng)
        return audio

    def chunk_size(self, rng: Generator) -> int:
        """The length of one batch's examples, never above `audio.chunk_size`."""
        return int(rng.integers(*self.chunk_sizes, endpoint=True)) if self.chunk_sizes else self.full_size

    def active(self) -> list[str]:
        """What the run's summary lists."""
        used = {name for effects in self.stem_effects.values() for name in effects}
        notes = dict.fromkeys(self.by_default, f" (on every stem, at the default chance of {DEFAULT_CHANCE})")
        on_stems = [name + notes.get(name, "") for name in self.order if name in used]
        others = {"loudness": self.loudness, "mixup": self.mixup_loudness, "chunk_size_augm": self.chunk_sizes}
        return [*on_stems, *(name for name, is_on in others.items() if is_on), *self.mastering, *self.mixture_effects]

    def _effects_of(self, stem: str) -> dict[str, ActiveEffect]:
        return self.stem_effects.get(stem.casefold(), self.stem_effects["all"])


def _with_gain(audio: Audio, bounds: tuple[float, float] | None, rng: Generator) -> Audio:
    return audio * np.float32(rng.uniform(*bounds)) if bounds else audio
