"""Which files make up which of a config's instruments."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import yaml
from ml_collections import ConfigDict

from stemsmith.config.stem_meanings import usual_name
from stemsmith.config.stems import output_stems
from stemsmith.data.index.entries import Entry
from stemsmith.utils.fields import plain
from stemsmith.utils.names import matches_any
from stemsmith.utils.shell import quote

MIXTURE, OTHER = "mixture", "other"
SUMS_OF_STEMS = ("instrumental", "accompaniment", "no_vocals")  # a glob would count their parts twice
WHOLE_SONGS = (MIXTURE, "linear_mixture", "mix")
_DAMAGED = re.compile(r"\b(wet|noisy|dirty|degraded|corrupted|processed|reverberant|reverbed|input)\b")


@cache
def stem_key(name: str) -> str:
    # macOS stores accents decomposed, and configs are typed composed.
    return unicodedata.normalize("NFC", name).strip().casefold()


def setting(key: str, names: str | list[str]) -> str:
    """An argument of `--set`, which the shell and then YAML give back as these names."""
    value = yaml.safe_dump([names], default_flow_style=True, allow_unicode=True, width=math.inf).strip()[1:-1]
    return quote(f"{key}={value}")


class StemNames:
    """A name goes to the instrument that bears it, else to one that lists it, else to the first whose glob matches.

    A task whose files lie otherwise has a subclass.
    """

    looks_for_mixes = True
    """Whether a file that sounds like the sum of the others is kept out of the stems."""
    adopts_mix = True
    """Whether such a file then serves as the song's mixture."""

    def __init__(self, config: ConfigDict) -> None:
        training = config.training
        self.outputs = output_stems(config)
        self.instruments, listed = self._wanted(training)
        self.expected = self.instruments
        """The instruments that are reported where a song lacks them."""
        own = {stem_key(name): name for name in self.instruments}
        self._patterns = [(stem_key(pattern), own[stem_key(name)]) for name in listed for pattern in listed[name]]
        self._exact = dict(reversed(self._patterns)) | own
        # A file called `rest` is not known to be the same as an `other`.
        self._synonyms = {usual_name(name): name for name in self.instruments if usual_name(name) != OTHER}
        self.other: str | None = own.get(OTHER)
        self.other_fix: bool = training.other_fix and self.other is not None
        self.vocals: str | None = own.get("vocals")
        self._other_is_listed = any(name == self.other for _, name in self._patterns)

    def _wanted(self, training: ConfigDict) -> tuple[list[str], Mapping[str, list[str]]]:
        """The instruments to find, and the further files that are listed for them."""
        return list(training.instruments), plain(training.stem_files) or {}

    def is_song(self, folder: Path, keys: Collection[str], root: Path) -> bool:
        return any(map(self.is_named, keys))

    def gather(
        self, songs: list[Entry], loose: list[Path], root: Path, notes: list[str]
    ) -> tuple[list[Entry], list[Path]]:
        """Has the last word on a root's songs, and on the audio files that lie in none."""
        return songs, loose

    def is_named(self, key: str) -> bool:
        """By more than a catch-all, so that a folder which holds it is a song."""
        return (
            key in self._exact
            or usual_name(key) in self._synonyms
            or any(glob != "*" and fnmatchcase(key, glob) for glob, _ in self._patterns)
        )

    def advice_on_pairs(self) -> str | None:
        """For instruments of which one seems to be a damaged version of another."""
        damaged = list(filter(_seems_damaged, self.instruments))
        if len(damaged) != 1 or len(self.instruments) == 1:
            return None
        others = ", ".join(name for name in self.instruments if name not in damaged)
        return f"{damaged[0]} and {others} look like a pair, {self._advice_on_input(damaged[0])}"

    def advice_on_versions(self, pair: Collection[str]) -> str:
        """For two instruments that were heard to be one recording. Their names and roles suggest the input."""
        first, second = sorted(pair, key=self.instruments.index)
        damaged = max(second, first, key=lambda name: (name not in self.outputs, _seems_damaged(name)))
        return f"{first} and {second} sound like versions of one recording, {self._advice_on_input(damaged)}"

    def _advice_on_input(self, damaged: str) -> str:
        others = [name for name in self.instruments if name != damaged]
        return (
            f"but instruments are summed into the network's input. If {damaged} is the input: "
            f"--set {setting('training.input', damaged)} {setting('training.instruments', others)}"
        )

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
        if self.other_fix and len(self.instruments) == 2 and OTHER not in keys and set(keys) & set(SUMS_OF_STEMS):
            globs = [*self._patterns, (next(it for it in SUMS_OF_STEMS if it in keys), str(self.other))]
        found: dict[str, list[str]] = {name: [] for name in self.instruments}
        exact = self._by_synonyms(keys) | self._exact
        for key in sorted(keys, key=lambda key: key in SUMS_OF_STEMS):
            if key in exact:
                found[exact[key]].append(key)
            elif key not in WHOLE_SONGS:
                pattern, name = next((it for it in globs if fnmatchcase(key, it[0])), ("", ""))
                rivals = [it for it in found if it == name or (pattern == "*" and it != self.vocals)]
                if name and not (key in SUMS_OF_STEMS and any(found[it] for it in rivals)):
                    found[name].append(key)
        return {name: keys for name, keys in found.items() if keys}

    def _by_synonyms(self, keys: Collection[str]) -> dict[str, str]:
        """Such as `vocal.wav` for vocals, where no file has that instrument's name and the config lists none for it."""
        served = {self._exact[key] for key in keys if key in self._exact} | {name for _, name in self._patterns}
        listed = [glob for glob, _ in self._patterns if glob != "*"]
        spare = (key for key in sorted(keys) if key not in self._exact and not matches_any(key, listed))
        chosen = {self._synonyms.get(usual_name(key)): key for key in spare}
        return {key: name for name, key in chosen.items() if name and name not in served}

    def assign_whole(self, keys: Collection[str], fold_the_rest: bool) -> dict[str, list[str]]:
        """The same, for a song that is to be heard as a whole, as in validation."""
        return self.assign(keys, fold_the_rest)


def _seems_damaged(name: str) -> bool:
    return bool(_DAMAGED.search(stem_key(name).replace("_", " ")))
