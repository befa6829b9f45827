"""Copies what fits of another model's weights, moving each mask head to its stem's new place."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from stemsmith.checkpoints.weights import Weights
from stemsmith.models.blocks.positions import TABLES

Status = Literal["loaded", "resized", "new"]
Heads = Sequence[int | None]
"""For each of a model's stems, the number of the source's head that it takes."""

HEAD = re.compile(r"mask_estimators\.(\d+)(?=\.)")


@dataclass(frozen=True)
class Transfer:
    statuses: dict[str, Status]
    """Of each of the model's tensors."""
    copied: dict[str, int]
    """How many values each of them took."""
    ignored: list[str]
    """The source's tensors that went nowhere."""


def count_heads(weights: Weights) -> int:
    return len({match[1] for name in weights if (match := HEAD.match(name))})


@torch.no_grad()
def transfer(model: nn.Module, weights: Weights, heads: Heads, excluded: Collection[str] = ()) -> Transfer:
    """A tensor of another size gets the corner that both have, and keeps its own values elsewhere."""
    statuses: dict[str, Status] = {}
    copied, used = {}, set()
    tensors = model.state_dict(keep_vars=True)
    wanted = {tensor for name, tensor in tensors.items() if name not in excluded}  # under any of its names
    for name, tensor in tensors.items():
        source_name = name_in_source(name, heads)
        source = None if source_name is None or tensor not in wanted else weights.get(source_name)
        exact = source is not None and source.shape == tensor.shape
        if source is None or source.ndim != tensor.ndim or (not exact and name.endswith(TABLES)):
            statuses[name], copied[name] = "new", 0
            continue
        corner = tuple(slice(min(sizes)) for sizes in zip(source.shape, tensor.shape, strict=True))
        tensor[corner] = source[corner].to(tensor)
        statuses[name], copied[name] = "loaded" if exact else "resized", source[corner].numel()
        used.add(source_name)
    return Transfer(statuses, copied, [name for name in weights if name not in used])


def name_in_source(name: str, heads: Heads) -> str | None:
    if not heads or not (match := HEAD.match(name)):
        return name
    head = heads[int(match[1])]
    return None if head is None else f"mask_estimators.{head}{name[match.end() :]}"
