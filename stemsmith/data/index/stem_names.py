"""Which files make up which of a config's instruments."""

import unicodedata
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cache

from ml_collections import ConfigDict

from stemsmith.utils.fields import plain

MIXTURE, OTHER = "mixture", "other"
_SUMS_OF_STEMS = ("instrumental", "accompaniment", "no_vocals")  # a glob would count their parts twice
_WHOLE_SONGS = (MIXTURE, "linear_mixture", "mix")


@cache
def stem_key(name: str) -> str:
    # macOS stores accents decomposed, and configs are typed composed.
    return unicodedata.normalize("NFC", name).strip().casefold()


class StemNames:
    """A name goes to the instrument that bears it, else to one that lists it, else to the first whose glob matches."""

    def __init__(self, config: ConfigDict) -> None:
        training = config.training
        self.instruments: list[str] = list(training.instruments)
        own = {stem_key(name): name for name in self.instruments}
        listed = (plain(training.stem_files) or {}).items()
        self._patterns = [(stem_key(it), own[stem_key(name)]) for name, patterns in listed for it in patterns]
        self._exact = dict(reversed(self._patterns)) | own
        self.other: str | None = own.get(OTHER)
        self.other_fix: bool = training.other_fix and self.other is not None
        self.vocals: str | None = own.get("vocals")
        self._other_is_listed = any(name == self.other for _, name in self._patterns)

    def is_named(self, key: str) -> bool:
        """By more than a catch-all, so that a folder which holds it is a song."""
        return key in self._exact or any(it != "*" and fnmatchcase(key, it) for it, _ in self._patterns)

    def idle_patterns(self, keys: Collection[str]) -> list[str]:
        """Those that take none of these keys for their instrument, also where an earlier one takes them all."""
        taken = self.assign(keys)
        matched = ((it, taken.get(name, ())) for it, name in self._patterns)
        return [it for it, own in matched if not any(key == it or fnmatchcase(key, it) for key in own)]

    def assign(self, keys: Collection[str], fold_the_rest: bool = False) -> dict[str, list[str]]:
        """For each instrument that has any, in the config's order, its keys."""
        folds = self.other and (self.other_fix or (fold_the_rest and not self._other_is_listed))
        globs = [*self._patterns, *([("*", self.other)] if folds and self.other else [])]
        # Under other_fix, a ready-made sum of all but the vocals beats loose parts.
        if self.other_fix and len(self.instruments) == 2 and OTHER not in keys and set(keys) & set(_SUMS_OF_STEMS):
            globs = [*self._patterns, (next(it for it in _SUMS_OF_STEMS if it in keys), str(self.other))]
        found: dict[str, list[str]] = {name: [] for name in self.instruments}
        for key in sorted(keys, key=lambda key: key in _SUMS_OF_STEMS):
            if key in self._exact:
                found[self._exact[key]].append(key)
            elif key not in _WHOLE_SONGS:
                pattern, name = next((it for it in globs if fnmatchcase(key, it[0])), ("", ""))
                rivals = [it for it in found if it == name or (pattern == "*" and it != self.vocals)]
                if name and not (key in _SUMS_OF_STEMS and any(found[it] for it in rivals)):
                    found[name].append(key)
        return {name: keys for name, keys in found.items() if keys}
