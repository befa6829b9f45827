"""What a stem's name means, and how a model can give a stem that it has under another name, or not at all.

Choosing stems, chains, ensembles, teachers, warm starts and scoring all go by this.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

VOCALS, INSTRUMENTAL = "vocals", "instrumental"

_SYNONYMS = {
    VOCALS: ("vocal", "vox", "no_instrumental"),
    INSTRUMENTAL: ("inst", "instrum", "accompaniment", "no_vocals", "no_vocal", "novocals"),
    "lead_vocals": ("lead_vocal",),
    "back_vocals": ("back_vocal", "backing_vocal", "backing_vocals"),
    "dry": ("noreverb", "no_reverb", "denoised"),
    "effects": ("sfx",),
    "center": ("centre", "similarity"),
    "side": ("difference",),
    "hh": ("hihat", "hi_hat"),
    "other": ("others", "rest"),
}
_USUAL = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}
_OPPOSITES = {VOCALS: INSTRUMENTAL, INSTRUMENTAL: VOCALS}
_PARTS = {VOCALS: (("lead_vocals", "back_vocals"), ("male", "female"))}
_WITHOUT = "no_"


def spelling(name: str) -> str:
    """`Lead Vocal` and `lead-vocal` are `lead_vocal`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def usual_name(name: str) -> str:
    return _USUAL.get(spelling(name), spelling(name))


def opposite(name: str) -> str:
    """The name of a song without this stem."""
    return _OPPOSITES.get(usual_name(name)) or (spelling(name)[len(_WITHOUT) :] if is_negated(name) else f"no_{name}")


def is_negated(name: str) -> bool:
    return spelling(name).startswith(_WITHOUT)


def is_relative(name: str) -> bool:
    """Whether it means nothing without its model, as `other` and `no_other` do."""
    return usual_name(opposite(name) if is_negated(name) else name) == "other"


def meaning(name: str, instruments: Sequence[str]) -> str:
    """Equal for the stems of two models that are the same thing. An `other` is all that its model does not name."""
    usual, named = usual_name(name), sorted(set(map(usual_name, instruments)) - {usual_name(name)})
    if named and (usual == "other" or (usual == INSTRUMENTAL and VOCALS in named)):
        return usual_name(opposite("+".join(named)))
    return usual


class StemRecipe(NamedTuple):
    """The sum of some of a model's stems, or else what that sum leaves of the input."""

    is_remainder: bool
    stems: tuple[str, ...]

    def inverted(self) -> "StemRecipe":
        return StemRecipe(not self.is_remainder, self.stems)


@dataclass(frozen=True)
class ModelStems:
    outputs: Sequence[str]
    instruments: Sequence[str]
    """All that it divides a song into, also those that it does not put out."""
    remainder: tuple[str, str] | None = None
    """Its remainder's name, and the output that this lacks."""

    def find(self, name: str) -> StemRecipe | None:
        """For a name as a user types it. The model's own names come first."""
        recipes = {output: StemRecipe(False, (output,)) for output in self.outputs}
        if self.remainder:
            recipes[self.remainder[0]] = StemRecipe(True, (self.remainder[1],))
        for spelt in str.casefold, spelling:
            if same := [recipe for own, recipe in recipes.items() if spelt(own) == spelt(name)]:
                return same[0]
        if is_negated(name) and (without := self.find(spelling(name)[len(_WITHOUT) :])):
            return without.inverted()
        usual = usual_name(name)
        same = [recipe for own, recipe in recipes.items() if usual_name(own) == usual]
        return next(iter(same), None) or self._by_meaning(usual) or self._second_of_two(usual)

    def find_like(self, name: str, other: "ModelStems") -> StemRecipe | None:
        """For what another model calls by this name."""
        wanted, usual = meaning(name, other.instruments), usual_name(name)
        for output in self.outputs:
            if usual_name(output) == usual and meaning(output, self.instruments) == wanted:
                return StemRecipe(False, (output,))
        splits_alike = set(map(usual_name, self.instruments)) == set(map(usual_name, other.instruments))
        others = [instrument for instrument in other.instruments if usual_name(instrument) != usual]
        if (splits_alike or usual in ("other", INSTRUMENTAL)) and (parts := self._sum_of(map(usual_name, others))):
            return parts.inverted()
        return self._by_meaning(wanted)

    def plain_name(self, name: str) -> str:
        """For the `other` of two instruments, a name that means the same to every model, such as `instrumental`."""
        if not (is_relative(name) and len(self.instruments) == 2 and (recipe := self.find(name))):
            return name
        named = next((stem for stem in self.instruments if not is_relative(stem)), self.instruments[0])
        return spelling(opposite(named) if recipe.is_remainder == (recipe.stems[0] == named) else named)

    def _by_meaning(self, wanted: str) -> StemRecipe | None:
        lacking = self._sum_of([usual_name(opposite(wanted))])
        return self._sum_of([wanted]) or (lacking and lacking.inverted())

    def _sum_of(self, meanings: Iterable[str]) -> StemRecipe | None:
        outputs = {meaning(output, self.instruments): output for output in reversed(self.outputs)}
        stems: list[str] = []
        for wanted in meanings:
            parts = next((parts for parts in [(wanted,), *_PARTS.get(wanted, ())] if set(parts) <= set(outputs)), None)
            if parts is None:
                return None
            stems += (outputs[part] for part in parts)
        return StemRecipe(False, tuple(stems)) if stems else None

    def _second_of_two(self, usual: str) -> StemRecipe | None:
        """Of two instruments, the second may be called `other`. The vocals never are, so then the first is."""
        if len(self.instruments) != 2 or self.outputs[0] not in self.instruments:
            return None
        [second] = set(self.instruments) - {self.outputs[0]}
        if usual not in ("other", usual_name(second)):
            return None
        if usual == "other" and usual_name(second) == VOCALS:
            return StemRecipe(False, (self.outputs[0],))
        return StemRecipe(False, (second,)) if second in self.outputs else StemRecipe(True, (self.outputs[0],))
