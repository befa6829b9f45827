"""An exponential moving average of the weights."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from stemsmith.models.recompute import batch_norms


class Ema(AveragedModel):
    def __init__(self, model: nn.Module, momentum: float) -> None:
        super().__init__(model, multi_avg_fn=self._blend)
        self.momentum = momentum
        self.requires_grad_(False).eval()

    def _blend(self, averaged: Sequence[Tensor], current: Sequence[Tensor], _: Tensor | int) -> None:
        # The warm-up averages over about the last tenth of the run so far, until `momentum` is shorter.
        updates = int(self.n_averaged)
        decay = min(self.momentum, (1 + updates) / (10 + updates))
        torch._foreach_lerp_(list(averaged), list(current), 1 - decay)

    @torch.no_grad()
    def fit_batch_norm(self, mixtures: Iterable[Tensor]) -> None:
        """Measure BatchNorm's statistics anew: those of the raw weights do not describe their average.

        Unlike torch's `update_bn`, this leaves dropout off, as it will be in use, and so draws no random number.
        """
        momenta = {norm: norm.momentum for norm in batch_norms(self.module)}
        if not momenta:
            return
        for norm in momenta:
            norm.reset_running_stats()
            norm.train().momentum = None  # a plain mean over the batches
        for mixture in mixtures:
            self.module(mixture)
        for norm, momentum in momenta.items():
            norm.eval().momentum = momentum
