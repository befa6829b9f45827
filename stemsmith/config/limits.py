"""Limits on a config's size. Configs come from strangers, and a few lines of aliases can stand for billions."""

from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from stemsmith.utils.errors import UserError

MAX_BYTES = 2**20
MAX_VALUES = 20_000
MAX_DEPTH = 20
MAX_VALUE_LENGTH = 10_000


class Budget:
    """Counts the values of one config, and refuses it at the first that is past a limit."""

    def __init__(self, source: object) -> None:
        self.source, self.values, self.characters = source, 0, 0

    def spend(self, depth: int, length: int = 0) -> None:
        self.values, self.characters = self.values + 1, self.characters + length
        for amount, limit, what in (
            (depth, MAX_DEPTH, "levels of nesting"),
            (self.values, MAX_VALUES, "keys and values, with its aliases written out"),
            (length, MAX_VALUE_LENGTH, "characters in one value"),
            (self.characters, MAX_BYTES, "characters, with its aliases written out"),
        ):
            if amount > limit:
                raise UserError(f"{self.source} is past the limit of {limit:,} {what}. Check that it is a config.")

    def spend_on_tree(self, value: Any, depth: int = 0) -> None:
        """Of YAML nodes or plain data. What is shared counts each time, as it will be copied."""
        content = value.value if isinstance(value, yaml.Node) else value
        self.spend(depth, len(content) if isinstance(content, str) else 0)
        for child in _children(value, content):
            self.spend_on_tree(child, depth + 1)


def _children(value: Any, content: Any) -> Iterable[Any]:
    if isinstance(value, (Mapping, yaml.MappingNode)):
        return (it for pair in (content.items() if isinstance(content, Mapping) else content) for it in pair)
    return content if isinstance(content, (list, tuple)) else ()
