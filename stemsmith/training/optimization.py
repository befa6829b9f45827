"""An optimizer whose state is kept by parameter name, so that it outlives a change of groups, shards or ranks."""

from typing import Any

import torch
from ml_collections import ConfigDict
from torch import nn

from stemsmith.training.optimizers import OPTIMIZERS, build_optimizer
from stemsmith.utils.ranks import Ranks


class Optimization:
    def __init__(self, model: nn.Module, config: ConfigDict, ranks: Ranks) -> None:
        self.sharded = config.training.shard_optimizer and ranks.size > 1
        self.optimizer: Any = build_optimizer(model, config, self.sharded)
        self._ranks, self.running = ranks, OPTIMIZERS[config.training.optimizer].running
        self.base_lrs: list[float] = [group["lr"] for group in self.optimizer.param_groups]
        names = {parameter: name for name, parameter in model.named_parameters()}
        self._names = [names[parameter] for group in self.optimizer.param_groups for parameter in group["params"]]

    @property
    def lr(self) -> float:
        """Of the first group, which holds the parameters with no rate of their own."""
        return self.optimizer.param_groups[0]["lr"]

    def scale_lr(self, factor: float) -> None:
        for group, base in zip(self.optimizer.param_groups, self.base_lrs, strict=True):
            group["lr"] = base * factor

    def state_dict(self) -> dict[str, Any]:
        """Every rank must call this. Only the main rank's result is whole."""
        if self.sharded:
            self.optimizer.consolidate_state_dict()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()  # the shards are copied to the CPU without waiting
            if not self._ranks.is_main:
                return {}
        numbered = self.optimizer.state_dict()
        return {
            "state": {self._names[index]: state for index, state in numbered["state"].items()},
            "running": {key: numbered["param_groups"][0][key] for key in self.running},
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Settings stay as the config has them."""
        numbers = iter(range(len(self._names)))
        groups = [
            {**group, **saved["running"], "params": [next(numbers) for _ in group["params"]]}
            for group in self.optimizer.param_groups
        ]
        state = {index: saved["state"][name] for index, name in enumerate(self._names) if name in saved["state"]}
        self.optimizer.load_state_dict({"state": state, "param_groups": groups})
        if self.sharded:
            self.optimizer.state.clear()  # a second copy of this rank's shard, which nothing reads
