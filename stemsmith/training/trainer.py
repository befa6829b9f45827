"""One optimizer step, and everything that a step changes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from ml_collections import ConfigDict
from torch import nn

from stemsmith.data.batches import Batch
from stemsmith.losses.loss import build_loss
from stemsmith.losses.own import OwnLosses
from stemsmith.models.compiling import compile_blocks
from stemsmith.training.distributed.replica import Replica
from stemsmith.training.finetune.freezing import held_in_eval_mode
from stemsmith.training.optim.ema import Ema
from stemsmith.training.optim.optimization import Optimization
from stemsmith.training.optim.schedules import Schedule
from stemsmith.utils.devices import autocast, training_precision
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.errors import UserError


class Step(NamedTuple):
    """The same on every rank, apart from `suspect`."""

    loss: float
    grad_norm: float
    """Before clipping."""
    updated: bool
    fault: str | None = None
    """What went wrong. A routine fp16 overflow skips the update, but is no fault."""
    suspect: bool = False
    """This rank's batch may be the cause."""
    terms: Mapping[str, float] = {}
    """What adds up to `loss`, by name."""


class Trainer:
    def __init__(
        self,
        model: nn.Module,
        config: ConfigDict,
        device: torch.device,
        ranks: Ranks,
        own_losses: OwnLosses | None = None,
    ) -> None:
        self.model, self.config, self.device, self.ranks = model.to(device), config, device, ranks
        self.precision = training_precision(config, device)
        self.loss = build_loss(config, own_losses, device)
        self.schedule = Schedule(config)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.precision == "fp16")
        self.frozen = held_in_eval_mode(model, config)
        # Copied before BatchNorm is made to talk to other ranks.
        self.ema = Ema(model, config.training.ema_momentum, self.frozen) if config.training.ema_momentum else None
        if config.run.compile:
            compile_blocks(model, device)
        self.replica = Replica(model, config, device, ranks, self.frozen)
        self.optimization = Optimization(model, config, ranks)
        self._mode_is_set = False

    def step(self, batches: Sequence[Batch]) -> Step:
        """Accumulate over equal batches, then update on all ranks or on none."""
        self._enter_training_mode()
        # The forward pass itself moves BatchNorm's statistics, and one NaN would stay in them for good.
        statistics = [(it, it.clone()) for norm in self.replica.norms for it in norm.buffers()]
        own_terms, error = self._try_to_accumulate(batches)
        *terms, failed = self.ranks.mean([*own_terms, error is not None])
        loss, own_loss = sum(terms), sum(own_terms)
        if failed:
            step = Step(loss, math.nan, False, next(filter(None, self.ranks.gather(error))), error is not None)
        else:
            step = self._update(loss, own_loss)
        if step.updated:
            self.replica.average_statistics()
            if self.ema is not None:
                self.ema.update_parameters(self.model)
        else:
            for buffer, before in statistics:
                buffer.copy_(before)
        for parameter in self.replica.trainable:
            parameter.grad = None
        return step._replace(terms=dict(zip(self.loss.names, terms, strict=True)))

    def _enter_training_mode(self) -> None:
        if self._mode_is_set and self.model.training:  # walking a thousand modules shows in a small network's step
            return
        self.model.train()
        for name in self.frozen:
            self.model.get_submodule(name).eval()
        self._mode_is_set = True

    def _try_to_accumulate(self, batches: Sequence[Batch]) -> tuple[list[float], str | None]:
        try:
            return self._accumulate(batches), None
        except Exception as error:
            if isinstance(error, UserError) or not self.config.run.safe_mode:
                raise
            return [math.nan] * len(self.loss.names), f"{type(error).__name__}: {error}"

    def _accumulate(self, batches: Sequence[Batch]) -> list[float]:
        total = torch.zeros(len(self.loss.names), device=self.device)
        for batch in batches:
            mixture = batch.mixture.to(self.device, non_blocking=True)
            target = batch.target.to(self.device, non_blocking=True)
            with self.replica.accumulating(is_last=batch is batches[-1]):
                with autocast(self.device, self.precision):
                    estimate = self.replica.forward(mixture)
                terms = self.loss.terms(estimate, target, mixture, batch.present) / len(batches)
                self.scaler.scale(terms.sum()).backward()
            total += terms.detach()
        return total.tolist()

    def _update(self, loss: float, own_loss: float) -> Step:
        optimizer, clip = self.optimization.optimizer, self.config.training.grad_clip
        fused = self.device.type != "mps"
        self.replica.exchange_gradients()
        self.scaler.unscale_(optimizer)
        norm = nn.utils.get_total_norm([it.grad for it in self.replica.trainable if it.grad is not None], foreach=fused)
        step = Step(loss, norm.item(), updated=False)
        if not math.isfinite(loss):
            step = step._replace(fault="the loss is NaN or infinite", suspect=not math.isfinite(own_loss))
        elif math.isfinite(step.grad_norm):
            if clip:
                nn.utils.clip_grads_with_norm_(self.replica.trainable, clip, norm, foreach=fused)
            self.scaler.step(optimizer)
            step = step._replace(updated=True)
        elif self.scaler.get_scale() <= 1:  # above that, the scaler is still finding its level
            step = step._replace(fault="the gradient is NaN or infinite", suspect=True)
        self.scaler.update()
        return step

    @torch.no_grad()
    def is_healthy(self) -> bool:
        """Whether the weights still turn noise into numbers. The step that ruins them looks like any other."""
        shape = 1, self.config.audio.num_channels, self.config.audio.chunk_size
        noise = 0.1 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
        with autocast(self.device, self.precision):
            output = self.model.eval()(noise.to(self.device))
        return not self.ranks.max([not output.float().square().mean().isfinite()])[0]

    def stateful_parts(self) -> dict[str, Any]:
        """Whatever has a `state_dict`, apart from the model."""
        parts: dict[str, Any] = {"optimizer": self.optimization, "scheduler": self.schedule}
        if self.scaler.is_enabled():
            parts["scaler"] = self.scaler
        if self.ema is not None:
            parts["ema"] = self.ema
        return parts
