"""A step's forward and backward passes. However its batches are split, they add up to the same gradients."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from stemsmith.data.batches import Batch
from stemsmith.losses.loss import Loss
from stemsmith.models.blocks.recompute import statistics_kept
from stemsmith.utils.devices import autocast


@dataclass(frozen=True)
class Passes:
    network: nn.Module
    loss: Loss
    device: torch.device
    precision: str
    scaler: torch.amp.GradScaler
    accumulating: Callable[[bool], AbstractContextManager[object]] = lambda is_last: nullcontext()

    def run(self, batches: Sequence[Batch], size: int) -> Tensor:
        """`size` examples at a time. Returns the loss's terms, averaged over the batches, which must be equal."""
        total = torch.zeros(len(self.loss.names), device=self.device)
        for number, batch in enumerate(batches, start=1):
            is_entangled = len(batch.mixture) > size and not self.loss.by_example
            way = self._loss_first if is_entangled else self._part_by_part
            total += way(batch.to(self.device), size, len(batches), is_last=number == len(batches))
        return total

    def _part_by_part(self, batch: Batch, size: int, count: int, is_last: bool) -> Tensor:
        parts, totals = batch.split(size), []
        for part in parts:
            with self.accumulating(is_last and part is parts[-1]):
                terms = self._terms(self._forward(part), part) / (count * len(batch.mixture) / len(part.mixture))
                self.scaler.scale(terms.sum()).backward()
            totals.append(terms.detach())
        return sum(totals[1:], totals[0])

    def _loss_first(self, batch: Batch, size: int, count: int, is_last: bool) -> Tensor:
        """For a loss that compares examples: it sees all estimates, at the price of a second forward pass each."""
        parts, on_cpu = batch.split(size), self.device.type == "cpu"
        same_dropout = torch.random.fork_rng([] if on_cpu else [self.device], device_type=self.device.type)
        with torch.no_grad(), same_dropout, statistics_kept(self.network), self.accumulating(False):
            estimate = torch.cat([self._forward(part) for part in parts])
        terms = self._terms(estimate.requires_grad_(), batch) / count
        [gradient] = torch.autograd.grad(self.scaler.scale(terms.sum()), estimate)
        for part, own in zip(parts, gradient.split(size), strict=True):
            with self.accumulating(is_last and part is parts[-1]):
                self._forward(part).backward(own)
        return terms.detach()

    def _forward(self, batch: Batch) -> Tensor:
        with autocast(self.device, self.precision):
            return self.network(batch.mixture)

    def _terms(self, estimate: Tensor, batch: Batch) -> Tensor:
        return self.loss.terms(estimate, batch.target, batch.mixture, batch.present)
