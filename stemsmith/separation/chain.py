"""From what models put out to the stems that were asked for: a choice, remainders, an exact sum, further models."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stemsmith.audio.spool import Spool, spool
from stemsmith.audio.streams import Blocks, Source, in_step
from stemsmith.config.stem_meanings import is_negated, spelling
from stemsmith.config.stems import remainder_name
from stemsmith.separation.base import BaseSeparator, Method
from stemsmith.separation.derived import ExactSum, Remix
from stemsmith.separation.ensemble import giving
from stemsmith.utils.errors import UserError, no_effect
from stemsmith.utils.log import log

_MOST_GAIN_DB = 60


class ChainStem(NamedTuple):
    link: int
    """The place in the chain of the model that makes it."""
    own_name: str
    """As its model calls it, or as it was asked for."""
    is_taken_out: bool = False
    """What is wanted is the recording without it."""


@dataclass(frozen=True)
class Link:
    """One model of a chain, with what it hears and what is wanted of it."""

    separator: BaseSeparator
    source: ChainStem | None
    """None is the recording."""
    exact_sum: bool
    gives: tuple[str, ...] = ()
    """Those of its stems, and of what can be made of them, that are written or go on to another link."""

    def giving(self) -> BaseSeparator:
        return giving(ExactSum(self.separator) if self.exact_sum else self.separator, self.gives)


class Chain(BaseSeparator):
    """Each of `then` separates a stem again, with a separator or with what `open_model` makes one of.

    By default its stems are those of all its models. `stems` chooses among them and what can be made of them.
    """

    def __init__(
        self,
        first: BaseSeparator,
        then: Iterable[tuple[str, Any]] = (),
        open_model: Callable[[Any], BaseSeparator] | None = None,
        *,
        stems: Sequence[str] | None = None,
        extract_instrumental: bool = False,
        exact_sum: bool = False,
        stems_flag: str = "--stems",
    ) -> None:
        super().__init__(first.model, first.config, first.device, precision=first.precision)
        self._named: dict[str, ChainStem] = {}
        self._links: list[Link] = []
        self._prefixes: list[str] = []
        usual = self._add(first, None, exact_sum)
        for stem, model in then:
            source = self._find(stem, "--then")  # first, as the model may be a long download
            usual += self._add(open_model(model) if open_model else model, source, exact_sum)
        chosen = usual if stems is None else [self._find(name, stems_flag) for name in stems]
        self.stems = list(dict.fromkeys(chosen + [remainder_name(first.config)] * extract_instrumental))
        if not self.stems:
            raise UserError(f"No stem is asked for. Choose from {', '.join(self._named)}.")
        self.links = self._needed_links()
        """By their place in the chain."""
        self.unused = self._unused_settings(exact_sum and stems is not None, stems_flag)

    def warn_of_unused(self) -> "Chain":
        for line in no_effect(self.unused):
            log.warning(line)
        return self

    def only(self, stems: Sequence[str]) -> "Chain":
        narrow = copy(self)
        narrow.stems = list(stems)
        narrow.links = narrow._needed_links()
        return narrow

    def latency(self, sample_rate: int) -> int | None:
        """A later model begins once the one before it has ended."""
        return self.links[0].separator.latency(sample_rate) if len(self.links) == 1 else None

    def recipe(self) -> list[object] | None:
        recipes = [link.separator.recipe() for link in self.links.values()]
        wiring = [(link.source, link.exact_sum, link.gives) for link in self.links.values()]
        return None if None in recipes else [recipes, self.stems, wiring]

    def stream(self, source: Source, sample_rate: int, method: Method) -> Blocks:
        shared = method.shared_by(len(self.links))
        feeding = {link.source.link for link in self.links.values() if link.source}
        held: dict[int, Spool] = {}
        streams: dict[int, Blocks] = {}

        def made_earlier(stem: ChainStem) -> Blocks:
            return (block[self._row(stem)] for block in held[stem.link].blocks())

        with ExitStack() as stack:
            for number, link in self.links.items():
                heard = partial(made_earlier, link.source) if link.source else source
                blocks = link.giving().stream(heard, sample_rate, shared)
                if number in feeding:  # a separator may read its input several times
                    held[number] = stack.enter_context(spool(method.scratch))
                    for block in blocks:
                        held[number].add(block)
                    blocks = held[number].blocks()
                streams[number] = blocks
            chosen = [self._named[name] for name in self.stems]
            recording = [source()] if any(stem.is_taken_out for stem in chosen) else []
            for pieces in in_step(*streams.values(), *recording):
                by_link = dict(zip(streams, pieces, strict=False))
                made = [(stem.is_taken_out, by_link[stem.link][self._row(stem)]) for stem in chosen]
                yield np.stack([pieces[-1] - audio if is_taken_out else audio for is_taken_out, audio in made])

    def has_repeats(self) -> bool:
        """Whether two of its stems are one under two names."""
        chosen = [self._named[name] for name in self.stems]
        recipes = {(link, self._links[link].separator.model_stems.find(name), out) for link, name, out in chosen}
        return len(recipes) < len(chosen)

    def _add(self, separator: BaseSeparator, source: str | None, exact_sum: bool) -> list[str]:
        """Returns the names that it writes by default. A lone stem adds up only with its remainder."""
        number, prefix, is_lone = len(self._links), f"{source}_" if source else "", len(separator.stems) == 1
        self._links.append(Link(separator, self._named[source] if source else None, exact_sum and not is_lone))
        self._prefixes.append(prefix)
        remainder = remainder_name(separator.config)
        usual = [*separator.stems, remainder] if exact_sum and is_lone else separator.stems
        for name in [*separator.stems, remainder]:
            if not self._spelling(prefix + name):
                self._named[prefix + name] = ChainStem(number, name)
            elif name in usual:
                raise UserError(f"Two models of the chain would make {prefix}{name}. Leave out a --then {source}.")
        return [prefix + name for name in usual]

    def _spelling(self, name: str) -> str | None:
        return next((known for known in self._named if known.casefold() == name.casefold()), None)

    def _find(self, name: str, flag: str) -> str:
        found = self._spelling(name) or self._derive(name)
        if not found and flag != "--then" and is_negated(name):
            without = spelling(name).partition("_")[2]
            if later := self._spelling(without) or self._derive(without):
                self._named[found := spelling(name)] = self._named[later]._replace(is_taken_out=True)
        if not found:
            giver = "the model gives" if len(self._links) == 1 else "the chain so far gives"
            raise UserError(
                f"{flag} names {name!r}, but {giver} {', '.join(self._named)}. "
                "Choose from those, or put no_ before one."
            )
        return found

    def _derive(self, name: str) -> str | None:
        """A model's own stem keeps its name, however it is asked for. Any other is called what was asked."""
        for number, prefix in reversed(list(enumerate(self._prefixes))):
            asked = spelling(name).removeprefix(spelling(prefix))
            if not (
                spelling(name).startswith(spelling(prefix))
                and (recipe := self._links[number].separator.model_stems.find(asked))
            ):
                continue
            is_own = not recipe.is_remainder and len(recipe.stems) == 1
            if is_own and (not is_negated(asked) or spelling(recipe.stems[0]) == asked):
                # An ensemble's members may each give the stem that was asked for otherwise than their lead does.
                self._named[prefix + recipe.stems[0]] = ChainStem(number, asked)
                return prefix + recipe.stems[0]
            self._named[prefix + asked] = ChainStem(number, asked)
            return prefix + asked
        return None

    def _needed_links(self) -> dict[int, Link]:
        wanted, links = [self._named[name] for name in self.stems], {}
        for number, link in reversed(list(enumerate(self._links))):
            if gives := tuple(dict.fromkeys(stem.own_name for stem in wanted if stem.link == number)):
                links[number] = replace(link, gives=gives)
                links[number].giving()  # An ensemble refuses at once what one of its members cannot give.
                wanted += [link.source] if link.source else []
        return dict(reversed(links.items()))

    def _unused_settings(self, asks_for_sum: bool, stems_flag: str) -> dict[str, str]:
        idle = (prefix for number, prefix in enumerate(self._prefixes) if prefix and number not in self.links)
        reasons = {f"--then {prefix[:-1]}": f"{stems_flag} names none of its stems" for prefix in idle}
        if asks_for_sum and not any(link.exact_sum for link in self.links.values()):
            reasons["--exact_sum"] = "a single stem and its remainder already add up to the input"
        return reasons

    def _row(self, stem: ChainStem) -> int:
        return self.links[stem.link].gives.index(stem.own_name)


def with_exact_sum(separator: BaseSeparator) -> Chain:
    """With the same stems."""
    return Chain(separator, stems=separator.stems, exact_sum=True).warn_of_unused()


def as_asked(
    first: BaseSeparator,
    then: Iterable[tuple[str, Any]] = (),
    open_model: Callable[[Any], BaseSeparator] | None = None,
    *,
    stems: str | Sequence[str] | None = None,
    extract_instrumental: bool = False,
    exact_sum: bool = False,
    remix: Mapping[str, float] | None = None,
) -> tuple[BaseSeparator, dict[str, str]]:
    """The separator for a user's options, and why any of them has no effect. `remix` has gains in dB."""
    chain_of = partial(Chain, first, then, open_model, exact_sum=exact_sum)
    if remix is None:
        chain = chain_of(stems=[stems] if isinstance(stems, str) else stems, extract_instrumental=extract_instrumental)
        return chain, chain.unused
    if stems is not None or extract_instrumental:
        raise UserError("--remix gives one result, so it takes neither --stems nor --extract_instrumental.")
    if wrong := [stem for stem, gain in remix.items() if math.isnan(gain) or gain > _MOST_GAIN_DB]:
        raise UserError(f"--remix takes gains in dB, up to {_MOST_GAIN_DB}, and that of {wrong[0]} is not one.")
    chain = chain_of(stems=list(remix), stems_flag="--remix")
    if len(chain.stems) < len(remix) or chain.has_repeats():
        raise UserError(f"--remix names one stem twice, among {', '.join(remix)}. Give each one gain.")
    return Remix(chain, list(remix.values())), chain.unused
