"""References for stems that are asked for by name, such as an instrumental that no file holds."""

from collections.abc import Sequence
from dataclasses import replace

from ml_collections import ConfigDict

from stemsmith.config.loading import load_config
from stemsmith.config.stem_meanings import ModelStems, StemRecipe, is_negated, is_relative, opposite
from stemsmith.config.stems import is_restorer, model_stems
from stemsmith.data.index.songs import Song, Stem, combined
from stemsmith.metrics.table import METRICS
from stemsmith.models.factory import CUSTOM
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import plain


def config_for_files(config: ConfigDict) -> ConfigDict:
    """With it a song needs a file of any instrument, and not of the model's one target."""
    return config if is_restorer(config) else load_config(config, {"training.target_instrument": None})


def config_for_stems(config: ConfigDict, names: Sequence[str]) -> ConfigDict:
    """Scores as a model with these stems would. A lone stem's remainder is scored too, outside the mean."""
    training = {key: config.training[key] for metric in METRICS.values() for key in metric.options}
    training |= {"model_type": CUSTOM, "instruments": list(names)}
    if len(names) == 1:
        training |= {"instruments": [names[0], opposite(names[0])], "target_instrument": names[0]}
    return load_config({"training": training, "degradations": plain(config.degradations)})


def with_references(songs: Sequence[Song], config: ConfigDict, names: Sequence[str]) -> list[Song]:
    """`songs` were found with `config`, so their stems are its instruments."""
    changed = []
    for song in songs:
        mixture = song.mixture or combined(song.parts)
        recipes = {name: _recipe(name, song, config) for name in names}
        stems = {name: _reference(name, recipe, song, mixture) for name, recipe in recipes.items() if recipe}
        changed.append(replace(song, stems=stems, mixture=mixture, rest=None))
    if not any(song.stems for song in changed):
        raise UserError(f"No validation song has the files that are needed to make a reference for {', '.join(names)}.")
    return changed


def _recipe(name: str, song: Song, config: ConfigDict) -> StemRecipe | None:
    """The `other` of two instruments is all the rest of a song, which a file of that name need not be."""
    own, instruments = model_stems(config), config.training.instruments
    found = ModelStems([stem for stem in song.stems if len(instruments) != 2 or not is_relative(stem)], instruments)
    if not found.outputs:
        return None
    if is_relative(name := own.plain_name(name)):
        recipe = found.find_like("other", own)
        return recipe and (recipe.inverted() if is_negated(name) else recipe)
    return found.find(name)


def _reference(name: str, recipe: StemRecipe, song: Song, mixture: Stem) -> Stem:
    parts = [song.stems[stem] for stem in recipe.stems]
    if recipe.is_remainder and mixture.made_by:
        raise UserError(f"--stems {name} cannot be scored on degraded songs, whose input is in no file.")
    return combined([mixture], parts) if recipe.is_remainder else combined(parts)
