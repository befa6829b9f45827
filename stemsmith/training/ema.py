"""An exponential moving average of the weights."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from stemsmith.models.recompute import batch_norms


class Ema(AveragedModel):
    """Frozen parameters are the model's own: they are neither copied nor saved."""

    def __init__(self, model: nn.Module, momentum: float, frozen: Collection[str] = ()) -> None:
        super().__init__(nn.Module(), multi_avg_fn=self._blend)
        shared = {name: it for name, it in model.named_parameters(remove_duplicate=False) if not it.requires_grad}
        self.module = copy.deepcopy(model, memo={id(it): it for it in shared.values()})
        self.momentum, self._frozen, self._shared = momentum, frozen, {f"module.{name}" for name in shared}
        self.requires_grad_(False).eval()

    def _blend(self, averaged: Sequence[Tensor], current: Sequence[Tensor], _: Tensor | int) -> None:
        # The warm-up averages over about the last tenth of the run so far, until `momentum` is shorter.
        updates = int(self.n_averaged)
        decay = min(self.momentum, (1 + updates) / (10 + updates))
        pairs = [(old, new) for old, new in zip(averaged, current, strict=True) if old.data_ptr() != new.data_ptr()]
        if pairs:
            torch._foreach_lerp_([old for old, _ in pairs], [new for _, new in pairs], 1 - decay)

    def state_dict(self) -> dict[str, Tensor]:  # type: ignore[override]
        return self._without_shared(super().state_dict())

    def load_state_dict(self, saved: Mapping[str, Tensor]) -> None:  # type: ignore[override]
        """A part that was frozen until now starts from the model's weights."""
        super().load_state_dict(self._without_shared(saved), strict=False)

    def _without_shared(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in state.items() if name not in self._shared}

    @torch.no_grad()
    def fit_batch_norm(self, mixtures: Iterable[Tensor]) -> None:
        """Measure BatchNorm's statistics anew: those of the raw weights do not describe their average.

        Unlike torch's `update_bn`, this leaves dropout off, as it will be in use, and so draws no random number.
        """
        momenta = {norm: norm.momentum for norm in batch_norms(self.module, outside=self._frozen)}
        if not momenta:
            return
        for norm in momenta:
            norm.reset_running_stats()
            norm.train().momentum = None  # a plain mean over the batches
        for mixture in mixtures:
            self.module(mixture)
        for norm, momentum in momenta.items():
            norm.eval().momentum = momentum
