"""Several separators as one."""

from collections.abc import Sequence
from copy import copy
from dataclasses import astuple

from stemsmith.audio.streams import Blocks, Source
from stemsmith.config.stem_meanings import ModelStems, StemRecipe, is_relative
from stemsmith.published.bags import Bag
from stemsmith.separation.base import BaseSeparator, Method
from stemsmith.separation.derived import Derived
from stemsmith.separation.ensemble_network import EnsembleNetwork
from stemsmith.separation.ensemble_rule import EnsembleRule
from stemsmith.utils.errors import UserError


class Ensemble(BaseSeparator):
    """Has the stems and config of the member with the fewest stems. Each runs at its own rate and chunk size."""

    def __init__(self, members: Sequence[BaseSeparator], rule: EnsembleRule) -> None:
        lead = min(members, key=lambda member: len(member.stems))
        self.members, self.blend, self._lead = members, rule, lead.model_stems
        recipes = [self._recipes_in(member, lead.stems) for member in members]
        network = EnsembleNetwork(members, recipes, lead.sample_rate, rule).eval()
        super().__init__(network, lead.config, lead.device, precision=lead.precision)
        self.checkpoints = [checkpoint for member in members for checkpoint in member.checkpoints]

    @classmethod
    def of_bag(cls, bag: Bag, members: Sequence[BaseSeparator]) -> "Ensemble":
        if bag.weights is None:
            return cls(members, EnsembleRule.choose("avg_wave", None, len(members)))
        instruments = members[0].config.training.instruments
        if any(member.config.training.instruments != instruments for member in members):
            raise UserError(f"The models of {bag.name} have different stems, so its weights by stem cannot be used.")
        if len(bag.weights[0]) != len(instruments):
            raise UserError(f"{bag.name} needs a weight for each of {', '.join(instruments)}, in every row.")
        columns = [instruments.index(stem) for stem in members[0].stems]
        weights = tuple(tuple(row[column] for column in columns) for row in bag.weights)
        return cls(members, EnsembleRule("avg_wave", weights))

    def only(self, stems: Sequence[str]) -> "Ensemble":
        """They may be any stems that each member can give, unless the rule has weights for each stem."""
        narrow = copy(self)
        narrow.stems = list(stems)
        if self.blend.is_by_stem:
            places, narrow.blend = self.blend.for_stems([self.stems.index(stem) for stem in stems])
            narrow.members = [self.members[place] for place in places]
        narrow.giving_members()  # It refuses at once what one of them cannot give.
        return narrow

    def giving_members(self) -> list[BaseSeparator]:
        """Each member, as it gives the ensemble's stems."""
        return [Derived(member, self._recipes_in(member, self.stems)) for member in self.members]

    def stream(self, source: Source, sample_rate: int, method: Method) -> Blocks:
        shared = method.shared_by(len(self.members))
        return self.blend([member.stream(source, sample_rate, shared) for member in self.giving_members()])

    def latency(self, sample_rate: int) -> int | None:
        latencies = [member.latency(sample_rate) for member in self.members]
        return None if None in latencies else max(filter(None, latencies)) + self.blend.latency

    def recipe(self) -> list[object] | None:
        recipes = [member.recipe() for member in self.members]
        return None if None in recipes else [recipes, astuple(self.blend)]

    def _recipes_in(self, member: BaseSeparator, stems: Sequence[str]) -> dict[str, StemRecipe]:
        recipes = {}
        for stem in stems:
            if (recipe := _recipe_in(member.model_stems, stem, self._lead)) is None:
                raise UserError(
                    f"One model of the ensemble gives {', '.join(self._lead.outputs)} and another "
                    f"{', '.join(member.stems)}, from which its {stem} cannot be made. Choose models that can all give "
                    "a stem, or separate with each and combine files with stemsmith ensemble."
                )
            recipes[stem] = recipe
        return recipes


def giving(separator: BaseSeparator, stems: Sequence[str]) -> BaseSeparator:
    """Gives these stems, its own or not. An ensemble blends each as it is asked for, since few rules are linear."""
    if isinstance(separator, Ensemble) and not separator.blend.is_by_stem:
        return separator.only(stems)
    recipes = {stem: separator.model_stems.find(stem) for stem in stems}
    return Derived(separator, {stem: recipe for stem, recipe in recipes.items() if recipe})


def _recipe_in(member: ModelStems, stem: str, lead: ModelStems) -> StemRecipe | None:
    """A member gives a stem as it would alone. Only what `other` means is for the lead to say."""
    if not is_relative(stem) and (recipe := member.find(stem)):
        return recipe
    match lead.find(stem):  # The lead's remainder, too, may have a name that says nothing to this member.
        case StemRecipe(True, (lacking,)) if recipe := _recipe_in(member, lacking, lead):
            return recipe.inverted()
        case StemRecipe(False, (own,)) if own != stem:
            return _recipe_in(member, own, lead)
        case StemRecipe(False, _) if is_relative(stem):
            return member.find_like(stem, lead)
    return None
