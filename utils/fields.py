"""How a config key is declared: its parser, its default and its properties.

Each parser returns the value meant, or raises ValueError with what it wants.
"""

import dataclasses
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ml_collections import ConfigDict

from stemsmith.utils.errors import UserError
from stemsmith.utils.names import dotted_items, matches_any

Parser = Callable[[Any], Any]

REQUIRED: Any = object()


@dataclass(frozen=True, kw_only=True)
class Properties:
    """What the rest of the code may know about a key. The defaults are the safe ones."""

    affects: Literal["weights", "stems", "scores", "training"] = "weights"
    """The first that it changes of: what the weights mean, separated stems, validation's scores, or only training."""
    resume: Literal["fixed", "free", "ignored"] | Callable[[ConfigDict, ConfigDict], bool] = "fixed"
    """Whether a resumed run may change it. Only a new run reads one that is `ignored`. A function gets both configs."""
    export: Literal["always", "if set", "never"] | Callable[[ConfigDict], object] = "always"
    """Whether an export holds it. `if set` leaves it out at its default."""
    told_by_weights: bool = False
    """Published configs leave this option of a network out, so where it is not set, a checkpoint's weights say."""
    per_machine: bool = False
    """Whether the ranks of one run may differ in it."""
    locates: Literal["input", "run"] | None = None
    """It is no setting, but says which data or weights a run had, or where the run itself lies."""
    needs: tuple[str, ...] = ()
    """The conditions without which it has no effect on training. training/run/unused_settings.py tests them."""


@dataclass(frozen=True)
class Field(Properties):
    parse: Parser
    default: Any = None
    none_is_text: bool = False
    """The word `None` is one of its values, and does not ask for the default."""
    help: str = ""
    """What the key means, as Markdown for docs/reference/keys.md. That page adds the default and the limits."""


setting = partial(Field, affects="training", resume="free")
"""Declares a key that only shapes training, and that a resumed run may change."""
SETTING = Properties(affects="training", resume="free")
"""The same properties, for the patterns of `Section.shared`."""


@dataclass(frozen=True)
class Section:
    fields: Mapping[str, Field]
    kept: tuple[str, ...] = ()
    """Patterns of keys that are stored as they came: training parses them when it starts, or nothing reads them."""
    dead: tuple[str, ...] = ()
    """Patterns of keys that change no result, here or in MSST. They are dropped."""
    deferred: Mapping[str, Field] = dataclasses.field(default_factory=dict)
    """Keys that are stored as they came and parsed when they are used, so that odd values cannot stop a separation."""
    shared: Mapping[str, Properties] = dataclasses.field(default_factory=dict)
    """The properties of all keys that match a pattern, in place of any field's own. The first match counts."""

    def properties(self, key: str) -> Properties:
        """A key that holds a mapping passes its properties on to the keys in that."""
        key = key.partition(".")[0]
        matching = (properties for pattern, properties in self.shared.items() if matches_any(key, [pattern]))
        return next(matching, None) or self.fields.get(key) or self.deferred.get(key) or Properties()

    def keeps(self, key: str) -> bool:
        return key in self.deferred or matches_any(key, self.kept)

    def drops(self, key: str) -> bool:
        return matches_any(key, self.dead)

    def knows(self, key: str) -> bool:
        return key in self.fields or self.keeps(key) or self.drops(key)


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in ("", "none", "null"))


def parse_field(key: str, field: Field, value: Any) -> Any:
    if value is None or (is_null(value) and not field.none_is_text):
        if field.default is REQUIRED:
            raise UserError(f"{key} is missing from the config. Add it.")
        return field.default
    try:
        return field.parse(value)
    except ValueError as wanted:
        raise UserError(f"{key} must be {wanted}, not {value!r}.") from None


def _finite(value: Any) -> float | None:
    try:
        return float(value) if not isinstance(value, bool) and math.isfinite(float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def integer(least: int = 1, most: float = math.inf) -> Parser:
    def parse(value: Any) -> int:
        found = _finite(value)
        if found is None or not found.is_integer() or not least <= found <= most:
            limit = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
            raise ValueError(f"a whole number {limit}")
        return int(found)

    return parse


def _number(wanted: str, fits: Callable[[float], bool]) -> Parser:
    def parse(value: Any) -> float:
        found = _finite(value)
        if found is None or not fits(found):
            raise ValueError(wanted)
        return found

    return parse


def within(least: float, most: float) -> Parser:
    return _number(f"a number from {least} to {most}", lambda x: least <= x <= most)


number = _number("a number", lambda _: True)
positive = _number("a number above 0", lambda x: x > 0)
non_negative = _number("a number of 0 or more", lambda x: x >= 0)
one_or_more = _number("a number of 1 or more", lambda x: x >= 1)
probability = within(0, 1)
fraction = _number("a number from 0 up to, but not including, 1", lambda x: 0 <= x < 1)


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int, os.PathLike)):
        raise ValueError("text (in quotes, if YAML reads it as something else)")
    return str(value)


def keyword(value: Any) -> str:
    return text(value).strip().lower()


def stem_name(value: Any) -> str:
    name = text(value).strip()
    # Stems name output files, and configs come from strangers.
    if not name or name.startswith(".") or set(name) & set("/\\:\0"):
        raise ValueError("a name that can serve as a file name")
    return name


def choice(*options: str) -> Parser:
    def parse(value: Any) -> str:
        for option in options:
            if str(value).strip().lower() == option.lower():
                return option
        raise ValueError(f"one of {', '.join(options)}")

    return parse


def several(parse_item: Parser, container: type = list) -> Parser:
    def parse(value: Any) -> Any:
        items = value if isinstance(value, (list, tuple)) else [value]
        if not items:
            raise ValueError("a list of one or more")
        try:
            return container(parse_item(item) for item in items)
        except ValueError as error:
            raise ValueError(f"a list, each item {error}") from None

    return parse


def texts(value: Any) -> list[str]:
    """None or more."""
    return [] if value == [] else several(text)(value)


def by_name(parse_item: Parser) -> Parser:
    """A mapping from dotted names. `--set` turns the dots into nested sections, so those are joined again."""

    def parse(value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise ValueError("a section of `name: value` lines")
        return {name: parse_item(item) for name, item in dotted_items(value)}

    return parse


def or_off(parse_limit: Parser) -> Parser:
    """For a limit that 0, like null, turns off."""
    return lambda value: None if _finite(value) == 0 else parse_limit(value)


def plain(value: Any) -> Any:
    """A deep copy in dicts, lists and scalars, which YAML and a safe checkpoint can both hold."""
    if isinstance(value, ConfigDict):  # a caller's own may sort its keys, and shows their order nowhere else
        return {str(key): plain(value[key]) for key in value._fields}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return value if value is None or isinstance(value, (bool, int, float, str)) else str(value)
