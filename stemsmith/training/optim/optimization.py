"""An optimizer whose state is kept by parameter name, so that it outlives a change of groups, shards or ranks."""

from typing import Any

import torch
from ml_collections import ConfigDict
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from stemsmith.training.optim.muon import Muon
from stemsmith.training.optim.optimizers import build_optimizer
from stemsmith.training.optim.table import OPTIMIZERS
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.distributed.slices import Slices


class Optimization:
    def __init__(self, model: nn.Module, config: ConfigDict, ranks: Ranks, slices: Slices | None = None) -> None:
        """With `slices`, the model's parameters hold only this rank's rows."""
        self.sharded = config.training.shard_optimizer and ranks.size > 1 and not slices
        self.optimizer: Any = build_optimizer(model, config, self.sharded)
        self._slices = slices
        if slices and isinstance(self.optimizer, Muon):
            self.optimizer.slices = slices
        self.running = OPTIMIZERS[config.training.optimizer].running
        self.base_lrs: list[float] = [group["lr"] for group in self.optimizer.param_groups]
        self._ranks = ranks
        # State goes through the shard's own optimizer. ZeRO's consolidation holds the GIL for minutes on a
        # full-size model, and its loading bypasses that of bitsandbytes.
        self._own = getattr(self.optimizer, "optim", self.optimizer)
        names = {parameter: name for name, parameter in model.named_parameters()}
        self._names = [names[parameter] for group in self._own.param_groups for parameter in group["params"]]

    @property
    def lr(self) -> float:
        """Of the first group, which holds the parameters with no rate of their own."""
        return self.optimizer.param_groups[0]["lr"]

    def scale_lr(self, factor: float) -> None:
        for group, base in zip(self.optimizer.param_groups, self.base_lrs, strict=True):
            group["lr"] = base * factor

    def state_dict(self) -> dict[str, Any]:
        """Every rank must call this. Only the main rank's result is whole."""
        numbered = self._own.state_dict()
        own = {self._names[index]: state for index, state in numbered["state"].items()}
        shards = self._ranks.collect_on_main(own) if self.sharded or self._slices else [own]
        if self._slices and shards:
            shards = [tree_map(_joined, *shards)]
        return {
            "state": {name: state for shard in shards for name, state in shard.items()},
            "running": {key: numbered["param_groups"][0][key] for key in self.running},
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Settings stay as the config has them."""
        numbers = iter(range(len(self._names)))
        groups = [
            {**group, **saved["running"], "params": [next(numbers) for _ in group["params"]]}
            for group in self._own.param_groups
        ]
        state = {index: saved["state"][name] for index, name in enumerate(self._names) if name in saved["state"]}
        if slices := self._slices:
            state = tree_map(lambda it: slices.own(it).clone() if _has_rows(it) else it, state)
        self._own.load_state_dict({"state": state, "param_groups": groups})


def _has_rows(value: object) -> bool:
    return isinstance(value, Tensor) and value.ndim > 0


def _joined(*values: Any) -> Any:
    return torch.cat([it.cpu() for it in values]) if _has_rows(values[0]) else values[0]
