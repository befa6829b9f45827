"""One optimizer step, and everything that a step changes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from ml_collections import ConfigDict
from torch import nn

from stemsmith.data.batches import Batch
from stemsmith.models.recompute import batch_norms
from stemsmith.training.ema import Ema
from stemsmith.training.losses import build_loss
from stemsmith.training.optimizers import build_optimizer, build_scheduler
from stemsmith.utils.devices import autocast, training_precision


class Step(NamedTuple):
    loss: float
    grad_norm: float
    """Before clipping."""
    updated: bool


class Trainer:
    def __init__(self, model: nn.Module, config: ConfigDict, device: torch.device) -> None:
        self.model, self.device = model.to(device), device
        self.precision = training_precision(config, device)
        self.grad_clip: float = config.training.grad_clip
        self.loss = build_loss(config)
        self.optimizer = build_optimizer(model, config)
        self.scheduler = build_scheduler(self.optimizer, config)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.precision == "fp16")
        self.ema = Ema(model, config.training.ema_momentum) if config.training.ema_momentum else None
        self._batch_norms = batch_norms(model)

    @property
    def lr(self) -> float:
        return self.optimizer.param_groups[0]["lr"]

    def step(self, batches: Sequence[Batch]) -> Step:
        """Accumulate over equal batches, then update. A non-finite gradient leaves the model as it was."""
        self.model.train()
        # The forward pass itself moves BatchNorm's statistics, and one NaN would stay in them for good.
        statistics = [(it, it.clone()) for norm in self._batch_norms for it in norm.buffers()]
        total = torch.zeros((), device=self.device)
        for batch in batches:
            mixture = batch.mixture.to(self.device, non_blocking=True)
            target = batch.target.to(self.device, non_blocking=True)
            with autocast(self.device, self.precision):
                estimate = self.model(mixture)
            loss = self.loss(estimate, target, mixture) / len(batches)
            self.scaler.scale(loss).backward()
            total += loss.detach()

        self.scaler.unscale_(self.optimizer)
        parameters = [parameter for parameter in self.model.parameters() if parameter.grad is not None]
        norm = nn.utils.get_total_norm([it.grad for it in parameters if it.grad is not None])
        updated = bool(norm.isfinite())
        if updated:
            if self.grad_clip:
                nn.utils.clip_grads_with_norm_(parameters, self.grad_clip, norm)
            self.scaler.step(self.optimizer)
            if self.ema is not None:
                self.ema.update_parameters(self.model)
        else:
            for buffer, before in statistics:
                buffer.copy_(before)
        self.scaler.update()
        self.optimizer.zero_grad()
        return Step(total.item(), norm.item(), updated)

    def stateful_parts(self) -> dict[str, Any]:
        """Whatever has a `state_dict`, apart from the model."""
        parts = {"optimizer": self.optimizer, "scheduler": self.scheduler, "scaler": self.scaler, "ema": self.ema}
        return {name: part for name, part in parts.items() if part is not None}
