"""An exponential moving average of the weights."""

import copy
from collections.abc import Collection, Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from stemsmith.models.blocks.recompute import batch_norms


class Ema(AveragedModel):
    """Frozen parameters are the model's own: they are neither copied nor saved."""

    def __init__(self, model: nn.Module, momentum: float, frozen: Collection[str] = ()) -> None:
        super().__init__(nn.Module())
        shared = {name: it for name, it in model.named_parameters(remove_duplicate=False) if not it.requires_grad}
        self.module = copy.deepcopy(model, memo={id(it): it for it in shared.values()})
        self.momentum, self._frozen, self._shared = momentum, frozen, {f"module.{name}" for name in shared}
        self.requires_grad_(False).eval()
        pairs = zip(self.module.parameters(), model.parameters(), strict=True)
        self._pairs: list[tuple[Tensor, Tensor]] = [(averaged, own) for averaged, own in pairs if averaged is not own]
        self._has_buffers = bool(
            model.state_dict().keys() - dict(model.named_parameters(remove_duplicate=False)).keys()
        )

    @torch.no_grad()
    def update_parameters(self, model: nn.Module) -> None:
        """In one fused operation, where `AveragedModel` would first walk every parameter in Python."""
        # The warm-up averages over about the last tenth of the run so far, until `momentum` is shorter.
        updates = int(self.n_averaged)
        decay = min(self.momentum, (1 + updates) / (10 + updates)) if updates else 0
        torch._foreach_lerp_([it for it, _ in self._pairs], [it for _, it in self._pairs], 1 - decay)
        for averaged, own in zip(self.module.buffers(), model.buffers(), strict=True) if self._has_buffers else ():
            averaged.copy_(own)
        self.n_averaged += 1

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
