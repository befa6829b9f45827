"""What each loss is given: the signals, and how much each stem of each example counts."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class LossInputs:
    estimate: Tensor
    target: Tensor
    """Both are `(batch, stems, channels, samples)`, and silent where a stem does not count."""
    mixture: Tensor
    weights: Tensor | None = None
    """`(batch, stems)`. None stands for all ones."""

    @classmethod
    def weighted(cls, estimate: Tensor, target: Tensor, mixture: Tensor, weights: Tensor) -> "LossInputs":
        # A weight of 0 alone would let a NaN through, and let the stem set a level for the others.
        counts = weights[..., None, None] > 0
        return cls(estimate.where(counts, 0), target.where(counts, 0), mixture, weights)

    @property
    def error(self) -> Tensor:
        return self.estimate - self.target

    @property
    def counted(self) -> Tensor:
        """`(batch, stems)`: whether each takes part."""
        if self.weights is None:
            return self.target.new_ones(self.target.shape[:2], dtype=torch.bool)
        return self.weights > 0

    def mean(self, values: Tensor) -> Tensor:
        """The weighted mean of `(batch, stems, ...)`, or of `(batch, 1)` that stands for all of an example's stems."""
        return values.mean() if self.weights is None else (self.weights * _by_stem(values)).mean()

    def pooled(self, values: Tensor) -> Tensor:
        """From `(batch, stems, ...)` to `(batch, 1)`: each example's weighted mean."""
        if self.weights is None:
            return _by_stem(values).mean(dim=1, keepdim=True)
        shares = torch.nn.functional.normalize(self.weights, p=1, dim=1)
        return (shares * _by_stem(values)).sum(dim=1, keepdim=True)


Term = Callable[[LossInputs], Tensor]


def _by_stem(values: Tensor) -> Tensor:
    return values.mean(dim=tuple(range(2, values.ndim))) if values.ndim > 2 else values
