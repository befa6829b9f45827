"""From what models put out to the stems that were asked for: a choice, remainders, an exact sum, further models."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stemsmith.audio.spool import Spool, spool
from stemsmith.audio.streams import Blocks, Source, even
from stemsmith.config.stems import lead_stem, remainder_name
from stemsmith.separation.separator import Method, Separator
from stemsmith.utils.errors import UserError, no_effect
from stemsmith.utils.log import log


class Stem(NamedTuple):
    step: int
    own_name: str
    """As its model calls it."""


@dataclass(frozen=True)
class Step:
    separator: Separator
    source: Stem | None
    """None is the recording."""
    exact_sum: bool
    gives: tuple[str, ...] = ()
    """Those of its stems, the remainder among them, that are written or go on to another step."""

    def stream(self, source: Source, sample_rate: int, method: Method) -> Blocks:
        lead, remainder = lead_stem(self.separator.config), remainder_name(self.separator.config)
        needed = {lead if it == remainder else it for it in self.gives}
        separator = self.separator.only([it for it in self.separator.stems if self.exact_sum or it in needed])
        blocks, names = separator.stream(source, sample_rate, method), separator.stems
        if self.exact_sum:
            blocks = _adding_up(blocks, source())
        if remainder in self.gives:
            blocks, names = _with_remainder(blocks, source(), names.index(lead)), [*names, remainder]
        rows = [names.index(it) for it in self.gives]
        return (block[rows] for block in blocks)


class Chain(Separator):
    """Each of `then` separates a stem again, with a separator or with what `open_model` makes one of.

    By default its stems are those of all its models. `stems` chooses among them and their remainders.
    """

    def __init__(
        self,
        first: Separator,
        then: Iterable[tuple[str, Any]] = (),
        open_model: Callable[[Any], Separator] | None = None,
        *,
        stems: Sequence[str] | None = None,
        extract_instrumental: bool = False,
        exact_sum: bool = False,
    ) -> None:
        super().__init__(first.model, first.config, first.device, precision=first.precision)
        self._named: dict[str, Stem] = {}
        self._steps: list[Step] = []
        usual = self._add(first, None, exact_sum)
        for stem, model in then:
            source = self._find(stem, "--then")  # first, as the model may be a long download
            usual += self._add(open_model(model) if open_model else model, source, exact_sum)
        chosen = usual if stems is None else [self._find(it, "--stems") for it in stems]
        self.stems = list(dict.fromkeys(chosen + [remainder_name(first.config)] * extract_instrumental))
        if not self.stems:
            raise UserError(f"No stem is asked for. Choose from {', '.join(self._named)}.")
        self.steps = self._needed_steps()
        """By their place in the chain."""
        self.unused = self._unused_settings(exact_sum and stems is not None)

    def warn_of_unused(self) -> "Chain":
        for line in no_effect(self.unused):
            log.warning(line)
        return self

    def stream(self, source: Source, sample_rate: int, method: Method) -> Blocks:
        shared = replace(method, advance=lambda seconds: method.advance(seconds / len(self.steps)))
        feeding = {step.source.step for step in self.steps.values() if step.source}
        held: dict[int, Spool] = {}
        streams: dict[int, Blocks] = {}

        def made_earlier(stem: Stem) -> Blocks:
            return (block[self._row(stem)] for block in held[stem.step].blocks())

        with ExitStack() as stack:
            for number, step in self.steps.items():
                blocks = step.stream(partial(made_earlier, step.source) if step.source else source, sample_rate, shared)
                if number in feeding:  # a separator may read its input several times
                    held[number] = stack.enter_context(spool(method.scratch))
                    for block in blocks:
                        held[number].add(block)
                    blocks = held[number].blocks()
                streams[number] = even(blocks)
            chosen = [self._named[name] for name in self.stems]
            for blocks_now in zip(*streams.values(), strict=True):
                by_step = dict(zip(streams, blocks_now, strict=True))
                yield np.stack([by_step[stem.step][self._row(stem)] for stem in chosen])

    def _add(self, separator: Separator, source: str | None, exact_sum: bool) -> list[str]:
        """Returns the names that it writes by default. A lone stem adds up only with its remainder."""
        number, prefix, is_lone = len(self._steps), f"{source}_" if source else "", len(separator.stems) == 1
        self._steps.append(Step(separator, self._named[source] if source else None, exact_sum and not is_lone))
        remainder = remainder_name(separator.config)
        usual = [*separator.stems, remainder] if exact_sum and is_lone else separator.stems
        for name in [*separator.stems, remainder]:
            if not self._spelling(prefix + name):
                self._named[prefix + name] = Stem(number, name)
            elif name in usual:
                raise UserError(f"Two models of the chain would make {prefix}{name}. Leave out a --then {source}.")
        return [prefix + name for name in usual]

    def _spelling(self, name: str) -> str | None:
        return next((it for it in self._named if it.casefold() == name.casefold()), None)

    def _find(self, name: str, flag: str) -> str:
        if not (found := self._spelling(name)):
            giver = "the model gives" if len(self._steps) == 1 else "the chain so far gives"
            raise UserError(f"{flag} names {name!r}, but {giver} {', '.join(self._named)}. Choose from those.")
        return found

    def _needed_steps(self) -> dict[int, Step]:
        wanted, steps = [self._named[name] for name in self.stems], {}
        for number, step in reversed(list(enumerate(self._steps))):
            if gives := tuple(dict.fromkeys(it.own_name for it in wanted if it.step == number)):
                steps[number] = replace(step, gives=gives)
                wanted += [step.source] if step.source else []
        return dict(reversed(steps.items()))

    def _unused_settings(self, asks_for_sum: bool) -> dict[str, str]:
        names = {stem: name for name, stem in self._named.items()}
        idle = (step.source for number, step in enumerate(self._steps) if number not in self.steps)
        reasons = {f"--then {names[source]}": "--stems names none of its stems" for source in idle if source}
        if asks_for_sum and not any(step.exact_sum for step in self.steps.values()):
            reasons["--exact_sum"] = "a lone stem and its remainder add up as they are"
        return reasons

    def _row(self, stem: Stem) -> int:
        return self.steps[stem.step].gives.index(stem.own_name)


def with_exact_sum(separator: Separator) -> Chain:
    """With the same stems."""
    return Chain(separator, stems=separator.stems, exact_sum=True).warn_of_unused()


def _adding_up(stems: Blocks, mixture: Blocks) -> Blocks:
    """Equal shares are the least change, and cannot add to the total error where the true stems add up."""
    for block, mixed in zip(even(stems), even(mixture), strict=True):
        yield block + (mixed - block.sum(axis=0)) / len(block)


def _with_remainder(stems: Blocks, mixture: Blocks, lead: int) -> Blocks:
    for block, mixed in zip(even(stems), even(mixture), strict=True):
        yield np.concatenate([block, [mixed - block[lead]]])
