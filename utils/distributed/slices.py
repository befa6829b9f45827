"""Tensors of which each rank holds some rows, cut as FSDP2 cuts them."""

import math
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor

from stemsmith.utils.distributed.ranks import Ranks


class Slices:
    """Made from the tensors while they are whole. With none, or a single process, all stays whole."""

    def __init__(self, tensors: Iterable[Tensor] = (), ranks: Ranks | None = None) -> None:
        self._shapes, self.ranks = {it: it.shape for it in tensors}, ranks or Ranks()

    def whole_shape(self, tensor: Tensor) -> torch.Size:
        return self._shapes.get(tensor, tensor.shape)

    def own(self, whole: Tensor, dim: int = 0) -> Tensor:
        """The last ranks get fewer rows, or none."""
        each = math.ceil(whole.shape[dim] / self.ranks.size)
        return whole.movedim(dim, 0)[self.ranks.rank * each :][:each].movedim(0, dim)

    def join(self, own: Tensor, like: Tensor, dim: int = 0) -> Tensor:
        """Every rank must call this. Along `dim`, `own` is cut as the tensor `like` is."""
        if self.ranks.size == 1:
            return own
        rows, own = self.whole_shape(like)[0], own.movedim(dim, 0)
        parts = own.new_zeros(self.ranks.size, math.ceil(rows / self.ranks.size), *own.shape[1:])
        padded = torch.zeros_like(parts[0])
        padded[: len(own)] = own
        dist.all_gather(list(parts), padded)
        return parts.flatten(0, 1)[:rows].movedim(0, dim).clone(memory_format=torch.contiguous_format)
