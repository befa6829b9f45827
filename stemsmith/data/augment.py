"""Random changes to each stem, made before the stems are mixed."""

import numpy as np
from ml_collections import ConfigDict

from stemsmith.utils.audio import Audio
from stemsmith.utils.schema import AUGMENTATIONS, STEM_AUGMENTATIONS


def augment(audio: Audio, stem: str, settings: ConfigDict, rng: np.random.Generator) -> Audio:
    """`settings` is the config's `augmentations` section."""
    if not settings.enable:
        return audio
    if rng.random() < _probability(settings, stem, "channel_shuffle"):
        audio = audio[::-1]
    if rng.random() < _probability(settings, stem, "random_polarity"):
        audio = -audio
    if settings.loudness:
        audio = audio * np.float32(rng.uniform(settings.loudness_min, settings.loudness_max))
    return audio


def unsupported(settings: ConfigDict) -> list[str]:
    """The augmentations that the config turns on and `augment` does not apply."""
    if not settings.enable:
        return []
    names: set[str] = set()
    for key, value in settings.items():
        if isinstance(value, ConfigDict):
            names.update(name for name, chance in value.items() if chance and STEM_AUGMENTATIONS.keeps(name))
        elif value and AUGMENTATIONS.keeps(key):
            names.add(key)
    switches = {*settings, *(name for it in settings.values() if isinstance(it, ConfigDict) for name in it)}
    # `pitch_shift_max_semitones` is an option of `pitch_shift`, not an augmentation of its own.
    return sorted(name for name in names if not any(name.startswith(f"{other}_") for other in switches))


def _probability(settings: ConfigDict, stem: str, name: str) -> float:
    sections = (settings[key] for key in (stem, "all") if key in settings)
    return next((it[name] for it in sections if isinstance(it, ConfigDict) and it[name] is not None), 0.0)
