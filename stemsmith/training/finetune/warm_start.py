"""Starts a model from another's weights, and says what became of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ml_collections import ConfigDict
from torch import nn

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.checkpoints.meaning import changes_between
from stemsmith.checkpoints.transfer import HeadKeys, Heads, Transfer, belongs_to_stems, count_stems, stem_axis, transfer
from stemsmith.checkpoints.weights import Weights, difference, named_like
from stemsmith.config.stem_meanings import meaning
from stemsmith.config.stems import network_stems
from stemsmith.models.blocks.head_keys import head_keys
from stemsmith.models.edits import edit_of
from stemsmith.models.factory import spec_for
from stemsmith.models.spec import spec_of
from stemsmith.published.opening import trained_config
from stemsmith.utils.errors import UserError, counted
from stemsmith.utils.names import is_within, select
from stemsmith.utils.tables import align

LEAST_SHARE = 0.25
"""Of the trunk. Heads do not count, as a new stem's can outweigh all the rest. Nor does what an edit adds."""


@dataclass(frozen=True)
class WarmStart:
    heads: Heads
    keys: Sequence[str]
    """Those of the checkpoint's heads, in the order that `heads` counts them."""
    fresh: list[str]
    """The tensors that have yet to learn their job: new, resized, or in one of several copies of a head."""
    is_exact: bool
    report: str
    notes: list[str]


def warm_start(model: nn.Module, checkpoint: Checkpoint, config: ConfigDict) -> WarmStart:
    run, stems = config.run, network_stems(config)
    trained = trained_config(checkpoint)
    tensors, stored = model.state_dict(keep_vars=True), named_like(model, checkpoint)
    weights = named_like(model, checkpoint, trained[0]) if trained else stored
    strict, spec, count = run.load_only_compatible_weights, spec_of(model), count_stems(model, len(stems), weights)
    own_keys, their_keys = HeadKeys.of(model), HeadKeys.among(spec, weights)
    if trained and (ordered := _in_order_of_stems(their_keys, trained[0])):
        their_keys = ordered
    elif their_keys.are_names and not checkpoint.config:
        trained = None  # The file beside these weights is for other stems than they name.
    theirs, origin = _source_stems(checkpoint, trained, count, config, own_keys, their_keys) if count else ([], "")
    their_instruments = trained[0].training.instruments if trained and not run.source_stems else theirs
    heads = _pair(stems, config.training.instruments, theirs, their_instruments, strict) if count else []

    excluded = select(tensors, run.checkpoint_exclude_prefixes or [], "--checkpoint_exclude_prefixes")
    done = transfer(model, weights, heads, excluded, their_keys.keys)
    for name, fate in done.statuses.items():  # What only a warm start converts, an adapter cannot get from its base.
        if fate == "loaded" and not _is_as_stored(done.sources[name], weights, stored):
            done.statuses[name] = "resized"
    fresh = [name for name, fate in done.statuses.items() if fate != "loaded"]
    dropped = set(done.ignored) - {done.sources[name] for name in excluded}
    is_sliced = any(stem_axis(spec, name) is not None for name in tensors if name not in excluded)
    drops_a_slice = is_sliced and count > len(set(heads) - {None})
    if strict and (set(fresh) - excluded or dropped or drops_a_slice):
        raise UserError(
            f"{checkpoint.path} does not fit this config: {difference(stored, tensors)}. "
            "Leave out --load_only_compatible_weights to take what does fit."
        )
    not_counted = excluded | edit_of(model).added
    trunk = [name for name in tensors if name not in not_counted and (not spec.trunk or is_within(name, spec.trunk))]
    copied, size = sum(done.copied[name] for name in trunk), sum(tensors[name].numel() for name in trunk)
    if not any(done.copied.values()) or copied < LEAST_SHARE * size:
        cause = difference(weights, tensors) or "all of it is excluded"
        raise UserError(
            f"{checkpoint.path} would fill only {copied / (size or 1):.0%} of this network's layers: {cause}. "
            "Use the config and model type that it was trained with."
        )

    notes = []
    misfits = [name for name in (*fresh, *dropped) if name not in excluded and not belongs_to_stems(spec, name)]
    if misfits or "resized" in done.statuses.values():
        notes.append(
            "This network differs from the checkpoint's, so its score will drop at first: "
            f"{difference(stored, tensors)}."
        )
    if drops_a_slice and spec.stem_input_axes:
        notes.append(
            "This network predicts each stem with the help of the others, so dropping a stem lowers the other scores "
            "at first."
        )
    if trained and (changes := changes_between(trained[0], config, stems=not count)):
        notes.append(f"The start checkpoint was trained with another config ({changes}).")
    if trained and (edit := trained[0].training.own_edit) and not config.training.own_edit:
        notes.append(f"The start checkpoint's network was changed by your own code, {edit}, and this one is not.")
    heads_move = any(head not in (None, place) for place, head in enumerate(heads))
    if trained and heads_move and not (checkpoint.config or run.source_stems or their_keys.are_names):
        notes.append(
            f"The heads are matched to the stems that {trained[1]} lists. If that file does not belong to these "
            "weights, give --source_stems."
        )
    if count and not any(head is not None for head in heads):
        notes.append(
            f"None of this run's stems is among the checkpoint's ({', '.join(theirs)}), so every head starts from "
            "random weights. To keep a head for another stem, give it that stem's name with --source_stems."
        )
    title = f"Warm start from {checkpoint.path}" + (
        f", whose stems are {', '.join(theirs)} ({origin})" if count else ""
    )
    table = _table(done, tensors, weights, stems, theirs, heads, own_keys, their_keys)
    in_place = list(heads) == list(range(count)) and own_keys == their_keys
    # Copies of one head give the same sound until they train, so neither freezing nor LoRA may hold them still.
    fresh += [name for name in tensors if name not in fresh and _is_in_a_copy(own_keys, name, heads)]
    is_exact = in_place and not fresh and not done.ignored
    return WarmStart(heads, their_keys.keys, fresh, is_exact, f"{title}\n{table}", notes)


def _is_as_stored(name: str | None, weights: Weights, stored: Weights) -> bool:
    if name is None or name not in weights:  # It is shared, and the file has it under its other name.
        return True
    return name in stored and (weights[name] is stored[name] or weights[name].equal(stored[name]))


def _in_order_of_stems(found: HeadKeys, trained: ConfigDict) -> HeadKeys | None:
    """Where the config accounts for these keys, by its stems or by an option that names their heads."""
    listed = trained.model.get(spec_for(trained.training.model_type).stems_key or "")
    keys = head_keys(listed if isinstance(listed, list | tuple) else network_stems(trained))
    return HeadKeys(found.spec, keys) if set(keys) == set(found.keys) else None


def _is_in_a_copy(own_keys: HeadKeys, name: str, heads: Heads) -> bool:
    copies = [place for place, head in enumerate(heads) if head is not None and heads.count(head) > 1]
    if (place := own_keys.place_of(name)) is not None:
        return place in copies
    return bool(copies) and stem_axis(own_keys.spec, name) is not None


def _source_stems(
    checkpoint: Checkpoint,
    trained: tuple[ConfigDict, Path] | None,
    count: int,
    config: ConfigDict,
    own_keys: HeadKeys,
    their_keys: HeadKeys,
) -> tuple[list[str], str]:
    """With where the names come from."""
    heads = f"{checkpoint.path} has {counted(count, 'head')}"
    if their_keys.are_names:
        heads += f" ({', '.join(their_keys.keys)})"
    if given := config.run.source_stems:
        entries = [",".join(given)] if count == 1 else given
        names = [name for entry in entries for name in _stems_in(entry)]
        if len(entries) != count or len(set(names)) != len(names):
            raise UserError(
                f"{heads}, but --source_stems is {' '.join(given)}. Give each a name of its own, in order. "
                "To start several stems from one head, join their names with commas: lead,backing."
            )
        stems = [name.casefold() for name in network_stems(config)]
        for entry in entries:
            if "," in entry and not set(_stems_in(entry)) <= set(stems):
                raise UserError(
                    f"--source_stems starts {entry} from one head, but the model's stems are {', '.join(stems)}. "
                    "Name only those."
                )
        return entries, "by --source_stems"
    if trained and len(names := network_stems(trained[0])) == count:
        return names, f"by {trained[1].name}"
    if their_keys.are_names and len(their_keys.keys) == count:
        own_stems = dict(zip(own_keys.keys, network_stems(config), strict=False))  # A key may be spelt otherwise.
        return [own_stems.get(key, key) for key in their_keys.keys], "by the names of its heads"
    if len(network_stems(config)) == count:
        return network_stems(config), "assumed, as no file names them; if that is wrong, give --source_stems"
    raise UserError(f"{heads}, and no file says which stems they are for. Name them, in order, with --source_stems.")


def _stems_in(entry: str) -> list[str]:
    """The stems that one head starts, in lower case. No instrument's name may hold a comma."""
    return [name.strip().casefold() for name in entry.split(",") if name.strip()]


def _pair(
    stems: list[str], instruments: list[str], theirs: list[str], their_instruments: list[str], pair_the_rest: bool
) -> Heads:
    """By meaning, and else by name: an `other` that is not quite this one's is still a better start than none."""
    places = {name: place for place, entry in enumerate(theirs) for name in _stems_in(entry)}
    meanings = {meaning(name, their_instruments): place for name, place in places.items()}
    heads = []
    for stem in stems:
        named, meant = places.get(stem.casefold()), meanings.get(meaning(stem, instruments))
        is_same = named is not None and meaning(stem, their_instruments) == meaning(stem, instruments)
        heads.append(named if is_same or meant is None else meant)
    spare = (place for place in range(len(theirs)) if pair_the_rest and place not in heads)
    return [next(spare, None) if head is None else head for head in heads]


def _table(
    done: Transfer,
    tensors: Weights,
    weights: Weights,
    stems: list[str],
    theirs: list[str],
    heads: Heads,
    own_keys: HeadKeys,
    their_keys: HeadKeys,
) -> str:
    def own_label(module: str, number: int) -> str:
        stem, head = stems[number], heads[number]
        renamed = (
            f", from {theirs[head]}" if head is not None and stem.casefold() not in _stems_in(theirs[head]) else ""
        )
        return f"{module} ({stem}{renamed})"

    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for tensor, name in {tensor: name for name, tensor in tensors.items()}.items():  # a shared one once
        if heads and stem_axis(own_keys.spec, name) is not None and done.copied[name]:
            size = tensor.numel() // len(stems)
            for number, source in enumerate(heads):
                counts[own_label("head", number)]["new" if source is None else "loaded"] += size
            for number in sorted(set(range(len(theirs))) - set(heads)):
                counts[f"its head for {theirs[number]}"]["ignored"] += size
        else:
            place = own_keys.place_of(name) if heads else None
            label = name.partition(".")[0] if place is None else own_label(own_keys.module(place), place)
            counts[label][done.statuses[name]] += tensor.numel()
    for name in done.ignored:
        place = their_keys.place_of(name)
        label = name.partition(".")[0] if place is None or place >= len(theirs) else f"its head for {theirs[place]}"
        counts[label]["ignored"] += weights[name].numel()
    columns = ["loaded", "resized", "new", "ignored"]
    rows = ([label, *(f"{row[fate]:,}" if row[fate] else "-" for fate in columns)] for label, row in counts.items())
    return align([["parameters", *columns], *rows])
