"""Leaves out the heads of stems that nobody asked for."""

from collections.abc import Sequence
from copy import copy

from torch import nn

from stemsmith.models.spec import FamilySpec, spec_of


def with_heads(network: nn.Module, rows: Sequence[int]) -> nn.Module | None:
    """A view that shares its weights and puts out these stems. None unless the family has a head for each."""
    spec = spec_of(network)
    if not (isinstance(spec, FamilySpec) and spec.heads):  # a user's own `forward` may count on all of them
        return None
    heads, view = list(network.get_submodule(spec.heads).children()), copy(network)
    view._modules = network._modules | {spec.heads: nn.ModuleList(heads[row] for row in rows)}
    return view
