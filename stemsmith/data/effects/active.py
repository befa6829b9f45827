"""An effect that a config turns on, ready to apply. Augmentations, degradations and dataset type 8 are made of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

from numpy.random import Generator

from stemsmith.audio.arrays import Audio
from stemsmith.data.effects.settings import Sections, read_key, read_range, source_of
from stemsmith.data.effects.sounds import index_sounds
from stemsmith.data.effects.table import CHANCE, EXTRAS, Effect, Ranges
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.imports import import_object


@dataclass(frozen=True)
class ActiveEffect:
    key: str
    """The dotted key that holds its chance."""
    chance: float
    function: Callable[..., Audio]
    ranges: Ranges
    options: dict[str, Any] = field(default_factory=dict)
    extra: str | None = None
    keeps_phase: bool = True

    def strikes(self, rng: Generator) -> bool:
        return rng.random() < self.chance

    def __call__(self, audio: Audio, rate: int, rng: Generator) -> Audio:
        return self.function(audio, rate, self.ranges, rng, **self.options)

    def perhaps(self, audio: Audio, rate: int, rng: Generator) -> Audio:
        return self(audio, rate, rng) if self.strikes(rng) else audio


def read_effects(table: Mapping[str, Effect], sections: Sections) -> dict[str, ActiveEffect]:
    """Those with a chance, in the table's order. The options of the others are not looked at."""
    return {
        name: activate(name, effect, f"{source_of(name, sections)}.{name}", chance, sections)
        for name, effect in table.items()
        if (chance := read_key(name, CHANCE, sections))
    }


def activate(name: str, effect: Effect, key: str, chance: float, sections: Sections) -> ActiveEffect:
    """The option `paths` reaches the function as `sounds`, the files that were found there."""
    ranges = {
        pattern.strip("*_"): read_range(f"{name}_{pattern}", allowed, sections)
        for pattern, allowed in effect.ranges.items()
    }
    options = {option: read_key(f"{name}_{option}", declared, sections) for option, declared in effect.options.items()}
    if "paths" in options:
        options["sounds"] = index_sounds(f"{next(iter(sections))}.{name}_paths", options.pop("paths"))
    function = partial(import_object(f"{__package__}.{effect.code}"), *effect.arguments)
    return ActiveEffect(key, chance, function, ranges, options, effect.extra, effect.keeps_phase)


def require_extras(effects: Iterable[ActiveEffect]) -> None:
    """One message names all that are missing, so that one install is enough."""
    needs, problems = {effect.key: effect.extra for effect in effects}, {}
    for extra, modules in EXTRAS.items():
        keys = [key for key, needed in needs.items() if needed == extra]
        try:
            for module in modules if keys else ():
                import_module(module)
        except ImportError as error:
            problems[extra] = f"The extra {extra} is needed for {some_of(sorted(keys))} ({error})."
    if problems:
        install = f'pip install -e ".[{",".join(problems)}]"'
        raise UserError(f"{' '.join(problems.values())} In the checkout, run {install}, or set those keys to 0.")
