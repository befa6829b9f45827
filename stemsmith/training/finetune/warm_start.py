"""Starts a model from another's weights, and says what became of them."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from ml_collections import ConfigDict
from torch import nn

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.checkpoints.loading import changes_between, trained_config
from stemsmith.checkpoints.transfer import HEAD, Heads, Transfer, count_heads, name_in_source, transfer
from stemsmith.checkpoints.weights import Weights, difference, named_like
from stemsmith.config.stems import output_stems
from stemsmith.models.band_split.network import BandSplitNetwork
from stemsmith.utils.errors import UserError, counted
from stemsmith.utils.names import is_within, select
from stemsmith.utils.tables import align

LEAST_SHARE = 0.25
"""Of the trunk. Heads do not count: a new stem's can outweigh all the rest."""


@dataclass(frozen=True)
class WarmStart:
    heads: Heads
    fresh: list[str]
    """The tensors that are new or resized."""
    is_exact: bool
    report: str
    notes: list[str]


def warm_start(model: nn.Module, checkpoint: Checkpoint, config: ConfigDict) -> WarmStart:
    run, stems = config.run, output_stems(config)
    tensors, weights = model.state_dict(keep_vars=True), named_like(model, checkpoint)
    strict, has_heads = run.load_only_compatible_weights, isinstance(model, BandSplitNetwork)
    count = count_heads(weights) if has_heads else 0
    trained = trained_config(checkpoint)
    theirs, origin = _source_stems(checkpoint, trained, count, config) if count else ([], "")
    heads = _pair(stems, theirs, pair_the_rest=strict) if count else []

    excluded = select(tensors, run.checkpoint_exclude_prefixes or [], "--checkpoint_exclude_prefixes")
    done = transfer(model, weights, heads, excluded)
    fresh = [name for name, fate in done.statuses.items() if fate != "loaded"]
    dropped = set(done.ignored) - {name_in_source(name, heads) for name in excluded}
    if strict and (set(fresh) - excluded or dropped):
        raise UserError(
            f"{checkpoint.path} does not fit this config: {difference(weights, tensors)}. "
            "Leave out --load_only_compatible_weights to take what does fit."
        )
    trunk = [name for name in tensors if name not in excluded and (is_within(name, "layers") or not has_heads)]
    copied, size = sum(done.copied[name] for name in trunk), sum(tensors[name].numel() for name in trunk)
    if not any(done.copied.values()) or copied < LEAST_SHARE * size:
        cause = difference(weights, tensors) or "all of it is excluded"
        raise UserError(
            f"{checkpoint.path} would fill only {copied / (size or 1):.0%} of this network's layers: {cause}. "
            "Use the config and model type that it was trained with."
        )

    notes = []
    misfits = [name for name in (*fresh, *dropped) if name not in excluded and not HEAD.match(name)]
    if misfits or "resized" in done.statuses.values():
        notes.append(
            f"The network is not the checkpoint's, so its score will drop at first: {difference(weights, tensors)}."
        )
    if trained and (changes := changes_between(trained[0], config, stems=not count)):
        notes.append(f"The start checkpoint was trained with another config ({changes}).")
    if (
        trained
        and not checkpoint.config
        and not run.source_stems
        and any(it not in (None, at) for at, it in enumerate(heads))
    ):
        notes.append(
            f"Heads move to follow the stems in {trained[1]}. If that file is not these weights', give --source_stems."
        )
    if count and not any(head is not None for head in heads):
        notes.append(
            f"No stem is one of the checkpoint's ({', '.join(theirs)}), so every head starts anew. To keep a head "
            "for another stem, give it that stem's name with --source_stems."
        )
    title = f"Warm start from {checkpoint.path}" + (
        f", whose stems are {', '.join(theirs)} ({origin})" if count else ""
    )
    table = _table(done, tensors, weights, stems, theirs, heads)
    in_place = list(heads) == list(range(count))
    return WarmStart(heads, fresh, in_place and not fresh and not done.ignored, f"{title}\n{table}", notes)


def _source_stems(
    checkpoint: Checkpoint, trained: tuple[ConfigDict, Path] | None, count: int, config: ConfigDict
) -> tuple[list[str], str]:
    """With where the names come from."""
    heads = f"{checkpoint.path} has {counted(count, 'mask head')}"
    if given := config.run.source_stems:
        if len({name.casefold() for name in given}) != count or len(given) != count:
            raise UserError(f"{heads}, but --source_stems is {' '.join(given)}. Give each a name of its own, in order.")
        return given, "by --source_stems"
    if trained and len(names := output_stems(trained[0])) == count:
        return names, f"by {trained[1].name}"
    if len(output_stems(config)) == count:
        return output_stems(config), "assumed, as nothing names them; else give --source_stems"
    raise UserError(f"{heads}, and nothing says for which stems. Name them, in order, with --source_stems.")


def _pair(stems: list[str], theirs: list[str], pair_the_rest: bool) -> Heads:
    places = {name.casefold(): place for place, name in enumerate(theirs)}
    heads = [places.pop(name.casefold(), None) for name in stems]
    spare = iter(places.values() if pair_the_rest else ())
    return [next(spare, None) if head is None else head for head in heads]


def _table(
    done: Transfer, tensors: Weights, weights: Weights, stems: list[str], theirs: list[str], heads: Heads
) -> str:
    def own_label(name: str) -> str:
        if not heads or not (match := HEAD.match(name)):
            return name.partition(".")[0]
        stem, head = stems[int(match[1])], heads[int(match[1])]
        renamed = f", from {theirs[head]}" if head is not None and theirs[head].casefold() != stem.casefold() else ""
        return f"{match[0]} ({stem}{renamed})"

    def source_label(name: str) -> str:
        match = HEAD.match(name)
        known = match and int(match[1]) < len(theirs)
        return f"its head for {theirs[int(match[1])]}" if match and known else name.partition(".")[0]

    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for tensor, name in {tensor: name for name, tensor in tensors.items()}.items():  # a shared one once
        counts[own_label(name)][done.statuses[name]] += tensor.numel()
    for name in done.ignored:
        counts[source_label(name)]["ignored"] += weights[name].numel()
    columns = ["loaded", "resized", "new", "ignored"]
    rows = ([label, *(f"{row[it]:,}" if row[it] else "-" for it in columns)] for label, row in counts.items())
    return align([["parameters", *columns], *rows])
