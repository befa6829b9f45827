"""Parses the deferred keys of a resolved config. Each comes from the first of several sections that sets it."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from stemsmith.data.effects.table import AUGMENTATIONS, Range, range_fields
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import Field, integer, is_null, parse_field, plain

Sections = Mapping[str, Mapping[str, Any]]
"""By their dotted names, which errors give."""


def source_of(key: str, sections: Sections) -> str | None:
    return next((name for name, section in sections.items() if not is_null(section.get(key))), None)


def read_key(key: str, field: Field, sections: Sections) -> Any:
    source = source_of(key, sections) or next(iter(sections))
    return parse_field(f"{source}.{key}", field, sections[source].get(key))


def read_range(pattern: str, allowed: Range, sections: Sections) -> tuple[Any, Any]:
    ends = {key: read_key(key, field, sections) for key, field in range_fields({pattern: allowed}).items()}
    (low, high), (lower, upper) = ends.values(), (_describe(key, value, sections) for key, value in ends.items())
    if low > high:
        raise UserError(f"The value of {lower} is above that of {upper}. Lower the first or raise the second.")
    if allowed.steps and not any(low <= step <= high for step in allowed.steps):
        steps = ", ".join(map(str, allowed.steps))
        raise UserError(f"No usable value lies between {lower} and {upper}. Widen the range to include one of {steps}.")
    return low, high


def _describe(key: str, value: float, sections: Sections) -> str:
    source = source_of(key, sections)
    return f"{source}.{key} ({value:g})" if source else f"the default {key} ({value:g})"


def stem_sections(config: ConfigDict) -> dict[str, Sections]:
    """For `all` and for each stem that has a section: that section, and behind it `all`."""
    written = {name: section for name, section in plain(config.augmentations).items() if isinstance(section, dict)}
    return {
        stem: {f"augmentations.{name}": written.get(name, {}) for name in (stem, "all")} for stem in ("all", *written)
    }


def augmentation(config: ConfigDict, key: str) -> Any:
    return read_key(key, AUGMENTATIONS.deferred[key], {"augmentations": config.augmentations})


def chunk_sizes(config: ConfigDict) -> tuple[int, int] | None:
    """The least and the greatest length of a training example, where it varies."""
    top, rate, full_size = {"augmentations": config.augmentations}, config.audio.sample_rate, config.audio.chunk_size
    if not (config.augmentations.enable and augmentation(config, "chunk_size_augm")):
        return None
    allowed = Range(integer(rate // 100), min(rate, full_size), full_size)
    if (low := read_key("chunk_size_min", Field(allowed.parse, allowed.low), top)) > full_size:
        raise UserError(
            f"augmentations.chunk_size_min ({low}) is above audio.chunk_size ({full_size}), which is the longest "
            "that a chunk can be. Lower the first or raise the second."
        )
    return low, min(read_range("chunk_size_*", allowed, top)[1], full_size)


def shortest_chunk(config: ConfigDict) -> tuple[str, int]:
    """The least length of a training example, after the key that sets it."""
    sizes = chunk_sizes(config)
    return ("augmentations.chunk_size_min", sizes[0]) if sizes else ("audio.chunk_size", config.audio.chunk_size)
