"""Every key under `augmentations`, with its type and default. docs/augmentations.md explains them.

Most are stored as they came and parsed when training starts, since a config with odd ones must still separate.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import (
    Field,
    Parser,
    Section,
    boolean,
    integer,
    is_null,
    non_negative,
    parse_field,
    probability,
    several,
    within,
)

Ranges = dict[str, tuple[float, float]]
"""The least and the greatest value of each of an effect's parameters."""


class Range(NamedTuple):
    """Two keys. In the tables below, `*` stands for `min` and `max`."""

    parse: Parser
    low: float
    high: float
    steps: tuple[int, ...] = ()
    """Where only these values exist, the range must hold one."""


_BITRATE = Range(
    within(8, 320), 32, 320, (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 192, 224, 256, 320)
)
_SEMITONES = Range(within(-24, 24), -4, 4)
_SHARE = Range(probability, 0.1, 0.9)
_SWEEP = {
    "rate_hz_*": Range(within(0, 100), 1, 7),
    "depth_*": Range(probability, 0.25, 0.95),
    "feedback_*": Range(within(-0.95, 0.95), 0, 0.5),  # at 1 the phaser blows up
    "mix_*": _SHARE,
}

# In the order in which they are applied. The names and spellings are MSST's.
STEM_EFFECTS: dict[str, dict[str, Range]] = {
    "channel_shuffle": {},
    "random_inverse": {},
    "random_polarity": {},
    "pitch_shift": {"*_semitones": _SEMITONES},
    "seven_band_parametric_eq": {"*_gain_db": Range(within(-120, 60), -9, 9)},
    "tanh_distortion": {"*": Range(probability, 0.1, 0.7)},
    "mp3_compression": {"*_bitrate": _BITRATE},
    "gaussian_noise": {"*_amplitude": Range(non_negative, 0.001, 0.015)},
    "time_stretch": {"*_rate": Range(within(0.1, 10), 0.8, 1.25)},
    "pedalboard_reverb": {
        "room_size_*": _SHARE,
        "damping_*": _SHARE,
        "wet_level_*": _SHARE,
        "dry_level_*": _SHARE,
        "width_*": Range(probability, 0.9, 1),
    },
    "pedalboard_chorus": _SWEEP | {"centre_delay_ms_*": Range(within(0, 100), 3, 10)},
    "pedalboard_phazer": _SWEEP | {"centre_frequency_hz_*": Range(within(20, 20_000), 200, 12_000)},
    "pedalboard_distortion": {"drive_db_*": Range(within(-120, 120), 1, 25)},
    "pedalboard_pitch_shift": {"semitones_*": _SEMITONES},
    "pedalboard_resample": {"target_sample_rate_*": Range(within(100, 384_000), 4000, 44_100)},
    "pedalboard_bitcrash": {"bit_depth_*": Range(within(1, 32), 4, 16)},
    "pedalboard_mp3_compressor": {"pedalboard_mp3_compressor_*": Range(within(0, 10), 0, 9)},
}
MIXTURE_EFFECTS = {"mp3_compression_on_mixture": {"bitrate_*": _BITRATE}}


def _ends(pattern: str) -> tuple[str, str]:
    return pattern.replace("*", "min"), pattern.replace("*", "max")


def _keys(effects: Mapping[str, Mapping[str, Range]]) -> tuple[str, ...]:
    bounds = (key for name, ranges in effects.items() for pattern in ranges for key in _ends(f"{name}_{pattern}"))
    # One encoder serves whatever backend is named.
    return (*effects, *bounds, *(f"{name}_backend" for name in effects if name.startswith("mp3_")))


AUGMENTATIONS = Section(
    {
        "enable": Field(boolean, False),
        "loudness": Field(boolean, False),
        "loudness_min": Field(non_negative, 0.5),
        "loudness_max": Field(non_negative, 1.5),
    },
    kept=(
        *("mixup", "mixup_probs", *_ends("mixup_loudness_*")),
        *("chunk_size_augm", *_ends("chunk_size_*")),
        *_keys(MIXTURE_EFFECTS),
    ),
)

# `augmentations.all` and `augmentations.<stem>`. Unset in a stem's section means "as in all".
STEM_AUGMENTATIONS = Section(
    {"channel_shuffle": Field(probability), "random_polarity": Field(probability)},
    kept=tuple(key for key in _keys(STEM_EFFECTS) if key not in ("channel_shuffle", "random_polarity")),
)


class Step(NamedTuple):
    """An effect that is turned on."""

    key: str
    """The dotted key that holds its chance."""
    chance: float
    ranges: Ranges


@dataclass(frozen=True)
class Plan:
    """What a config turns on. Whatever is off is None or empty."""

    stems: dict[str, dict[str, Step]] = field(default_factory=dict)
    """The effects for `all` and for each stem that has a section, by its case-folded name."""
    mixture: dict[str, Step] = field(default_factory=dict)
    loudness: tuple[float, float] | None = None
    mixup_probs: tuple[float, ...] = ()
    mixup_loudness: tuple[float, float] | None = None
    chunk_sizes: tuple[int, int] | None = None


def read_plan(settings: Mapping[str, Any], chunk_size: int, sample_rate: int) -> Plan:
    """Parse and check a resolved `augmentations` section. The options of what is off are not looked at."""
    if not settings["enable"]:
        return Plan()
    top = _Lookup({"augmentations": settings})
    stems = {}
    for name in ["all", *(key for key in settings if not AUGMENTATIONS.knows(key))]:
        sections = {f"augmentations.{it}": settings.get(it, {}) for it in (name, "all")}
        stems[name.casefold()] = _Lookup(sections).steps(STEM_EFFECTS)
    loudness = settings["loudness_min"], settings["loudness_max"]
    mixup = top.value("mixup", boolean, False)
    return Plan(
        stems,
        mixture=top.steps(MIXTURE_EFFECTS),
        loudness=loudness if settings["loudness"] else None,
        mixup_probs=top.value("mixup_probs", _probabilities, (0.2, 0.02)) if mixup else (),
        mixup_loudness=top.bounds("mixup_loudness_*", Range(non_negative, *loudness)) if mixup else None,
        chunk_sizes=_chunk_sizes(top, chunk_size, sample_rate),
    )


def shortest_chunk(config: ConfigDict) -> tuple[str, int]:
    """The least length of a training example, after the key that sets it."""
    audio, settings = config.audio, config.augmentations
    top = _Lookup({"augmentations": settings})
    sizes = _chunk_sizes(top, audio.chunk_size, audio.sample_rate) if settings.enable else None
    return ("augmentations.chunk_size_min", sizes[0]) if sizes else ("audio.chunk_size", audio.chunk_size)


def _probabilities(value: Any) -> tuple[float, ...]:
    return () if value == [] else several(probability, tuple)(value)


def _chunk_sizes(top: "_Lookup", chunk_size: int, sample_rate: int) -> tuple[int, int] | None:
    if not top.value("chunk_size_augm", boolean, False):
        return None
    size = integer(sample_rate // 100)
    if (low := top.value("chunk_size_min", size, min(sample_rate, chunk_size))) > chunk_size:
        raise UserError(
            f"augmentations.chunk_size_min ({low}) is above audio.chunk_size ({chunk_size}), which is the longest "
            "that a chunk can be. Lower the first or raise the second."
        )
    low, high = top.bounds("chunk_size_*", Range(size, low, chunk_size))
    return low, min(high, chunk_size)


@dataclass(frozen=True)
class _Lookup:
    """Takes each key from the first section that sets it, and names that section in an error."""

    sections: Mapping[str, Mapping[str, Any]]

    def find(self, key: str) -> tuple[str, Any]:
        found = ((f"{name}.{key}", it[key]) for name, it in self.sections.items() if not is_null(it.get(key)))
        return next(found, (f"the default {key}", None))

    def value(self, key: str, parse: Parser, default: Any) -> Any:
        dotted_key, value = self.find(key)
        return parse_field(dotted_key, Field(parse, default), value)

    def bounds(self, pattern: str, allowed: Range) -> tuple[Any, Any]:
        least, most = _ends(pattern)
        low, high = self.value(least, allowed.parse, allowed.low), self.value(most, allowed.parse, allowed.high)
        lower, upper = f"{self.find(least)[0]} ({low:g})", f"{self.find(most)[0]} ({high:g})"
        if low > high:
            raise UserError(f"The value of {lower} is above that of {upper}. Lower the first or raise the second.")
        if allowed.steps and not any(low <= step <= high for step in allowed.steps):
            steps = ", ".join(map(str, allowed.steps))
            raise UserError(f"No usable value lies between {lower} and {upper}. Take in one of {steps}.")
        return low, high

    def steps(self, effects: Mapping[str, Mapping[str, Range]]) -> dict[str, Step]:
        steps = {}
        for name, patterns in effects.items():
            if chance := self.value(name, _chance, 0):
                ranges = {it.strip("*_"): self.bounds(f"{name}_{it}", allowed) for it, allowed in patterns.items()}
                steps[name] = Step(self.find(name)[0], chance, ranges)
        return steps


def _chance(value: Any) -> float:
    """MSST compares the value with a random number, so `true` and `false` work there."""
    return float(value) if isinstance(value, bool) else probability(value)
