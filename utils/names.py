"""Names of keys, flags and files: matching them, and spelling nested ones with dots."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from stemsmith.utils.errors import UserError, some_of


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def dotted_items(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"a": {"b": 1}}` gives `("a.b", 1)`."""
    for key, value in section.items():
        if isinstance(value, dict):
            yield from dotted_items(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def is_within(name: str, module: str) -> bool:
    """`layers.1.norm` is within `layers.1`, and `layers.10` is not."""
    return f"{name}.".startswith(f"{module}.")


def select(names: Collection[str], patterns: Iterable[str], flag: str) -> set[str]:
    """The dotted names that begin with a pattern's whole segments. A pattern may be a glob, and must match."""

    def matching(pattern: str) -> set[str]:
        return {name for name in names if matches_any(name, (pattern, f"{pattern}.*"))}

    selected: set[str] = set()
    for pattern in (it.rstrip(".") for it in patterns):
        if not (found := matching(pattern)):
            modules = {name[:end] for name in names for end, letter in enumerate(f"{name}.") if letter == "."}
            near = [f"'*.{pattern}'"] if matching(f"*.{pattern}") else get_close_matches(pattern, sorted(modules), 4)
            outermost = dict.fromkeys(name.partition(".")[0] for name in names)
            advice = f" Near names: {', '.join(near)}." if near else ""
            raise UserError(f"{flag} {pattern} matches nothing.{advice} Names begin with {some_of(outermost, 8)}.")
        selected |= found
    return selected
