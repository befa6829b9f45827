"""This rank's copy of the model, and how it keeps in step with the others."""

import inspect
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from ml_collections import ConfigDict
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from stemsmith.models.blocks.recompute import batch_norms
from stemsmith.models.factory import CUSTOM
from stemsmith.utils.distributed.ranks import Ranks

# Newer torch has renamed this option, and warns about the old name.
_RENAMED = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
_NO_BUFFER_BROADCAST: dict[str, Any] = {"forward_sync_buffers" if _RENAMED else "broadcast_buffers": False}


class Replica:
    """DDP exchanges gradients during the backward pass, and SyncBatchNorm during the forward one.

    A rank that fails in the middle of either leaves the others waiting. So safe mode uses neither, and exchanges
    gradients only once every rank has them.
    """

    def __init__(
        self, model: nn.Module, config: ConfigDict, device: torch.device, ranks: Ranks, frozen: Collection[str]
    ) -> None:
        self._ranks = ranks
        self._ddp = None
        if ranks.size > 1 and not config.run.safe_mode:
            if device.type == "cuda":
                nn.SyncBatchNorm.convert_sync_batchnorm(model)
            self._ddp = DistributedDataParallel(
                model,
                device_ids=[device] if device.type == "cuda" else None,
                find_unused_parameters=config.training.model_type == CUSTOM,
                **_NO_BUFFER_BROADCAST,
            )
        self.forward: nn.Module = self._ddp or model
        self.trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.norms = batch_norms(model, outside=frozen)

    def accumulating(self, is_last: bool) -> AbstractContextManager[object]:
        return self._ddp.no_sync() if self._ddp and not is_last else nullcontext()

    def exchange_gradients(self) -> None:
        if self._ddp is None and self._ranks.size > 1:
            used = self._ranks.max([parameter.grad is not None for parameter in self.trainable])
            for parameter, anywhere in zip(self.trainable, used, strict=True):
                if anywhere and parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
            self._ranks.average_in_place([it.grad for it in self.trainable if it.grad is not None])

    def average_statistics(self) -> None:
        """After every step, so that any rank's model can be validated or saved at any time."""
        unsynced = [norm for norm in self.norms if not isinstance(norm, nn.SyncBatchNorm)]
        self._ranks.average_in_place([it for norm in unsynced for it in norm.buffers() if it.is_floating_point()])
