"""Examples, stacked as tensors."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stemsmith.data.examples import ExampleSource


class Batch(NamedTuple):
    mixture: Tensor
    target: Tensor
    sources: Sequence[dict[str, Any]] = ()
    notes: Sequence[str] = ()
    present: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        mixture, target = (it.to(device, non_blocking=True) for it in (self.mixture, self.target))
        return self._replace(mixture=mixture, target=target)

    def split(self, size: int) -> list["Batch"]:
        """Its tensors alone, `size` examples at a time."""
        parts = (slice(first, first + size) for first in range(0, len(self.mixture), size))
        present = self.present
        return [
            Batch(self.mixture[it], self.target[it], present=None if present is None else present[it]) for it in parts
        ]


def collate(examples: ExampleSource, indices: Iterable[int]) -> Batch:
    mixtures, targets, present, sources, notes = zip(*(examples[index] for index in indices), strict=True)
    length = min(it.shape[-1] for it in mixtures)  # sizes vary by step, and a resumed run's steps may straddle two
    mixed, stems = (np.stack([it[:, :length] for it in part]) for part in (mixtures, itertools.chain(*targets)))
    mixture, target = torch.from_numpy(mixed), torch.from_numpy(stems).unflatten(0, (len(mixtures), -1))
    counted = None
    if any(it is not None for it in present):
        counted = torch.from_numpy(np.stack([np.ones(target.shape[1], bool) if it is None else it for it in present]))
    return Batch(mixture, target, sources, [*itertools.chain(*notes)], counted)
