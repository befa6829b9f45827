"""What a run gives up to fit its device: first examples a pass, then time, by recomputing activations."""

import gc
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from ml_collections import ConfigDict
from torch import nn

from stemsmith.config.stems import output_stems
from stemsmith.data.batches import Batch
from stemsmith.models.factory import start_recomputing
from stemsmith.models.spec import RECOMPUTE, spec_of
from stemsmith.training.distributed.replica import twin_of
from stemsmith.training.optim.optimizers import state_bytes
from stemsmith.training.passes import Passes
from stemsmith.utils.devices import is_out_of_memory
from stemsmith.utils.distributed.ranks import Ranks

_HEADROOM = 0.04  # of a GPU, for NCCL's buffers and for gaps between tensors


class Fit:
    """`saved` is an earlier job's choice. A `training.micro_batch_size` overrules it, and is never lowered."""

    def __init__(self, model: nn.Module, config: ConfigDict, saved: Mapping[str, Any] | None = None) -> None:
        self._model, self._config = model, config
        self._chosen: int | None = None
        self.recomputes = False
        """By this choice, and not by the config."""
        if saved and not config.training.micro_batch_size:
            self._chosen = saved["micro_batch_size"]
            if saved["recomputes"] and self._can_recompute:
                self._recompute()

    @property
    def size(self) -> int:
        settings = self._config.training
        return min(settings.micro_batch_size or self._chosen or settings.batch_size, settings.batch_size)

    def shrink(self) -> bool:
        """Returns whether anything was left to give up."""
        if self._config.training.micro_batch_size or not (self.size > 1 or self._can_recompute):
            return False
        if self.size > 1:
            self._chosen = self.size - 1
        else:
            self._chosen = None
            self._recompute()
        return True

    def try_out(self, passes: Passes, ranks: Ranks) -> None:
        """For ranks that will talk during their passes, where it is too late for one to run out of memory."""
        while ranks.max([not self._fits(passes, ranks)])[0] and self.shrink():
            pass

    def notes(self, has_batch_norm: bool) -> list[str]:
        batch, found = self._config.training.batch_size, []
        if self.recomputes or (self._chosen and self.size < batch):
            recomputing = f" and model.{RECOMPUTE}=true" if self.recomputes else ""
            found.append(
                f"A batch of {batch} does not fit in memory, so the run uses training.micro_batch_size={self.size}"
                f"{recomputing}, also when resumed. To choose otherwise, set that size yourself."
            )
        if has_batch_norm and self.size < batch:
            found.append(f"BatchNorm sees {self.size} of a batch's {batch} examples at a time, so the steps differ.")
        return found

    def state_dict(self) -> dict[str, Any]:
        return {"micro_batch_size": self._chosen, "recomputes": self.recomputes}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Done by the constructor, before the model is wrapped or sharded."""

    @property
    def _can_recompute(self) -> bool:
        return bool(spec_of(self._model).blocks) and not (self.recomputes or self._config.model.get(RECOMPUTE))

    def _recompute(self) -> None:
        start_recomputing(self._model)
        self.recomputes = True

    def _fits(self, passes: Passes, ranks: Ranks) -> bool:
        config, settings = self._config, self._config.training
        # Two passes show all: the second meets the first one's gradients.
        examples = min(settings.batch_size, 2 * self.size) if passes.loss.by_example else settings.batch_size
        shape = examples, len(output_stems(config)), config.audio.num_channels, config.audio.chunk_size
        count = 1 if examples > self.size else min(2, settings.gradient_accumulation_steps)
        try:
            _ballast = torch.empty(self._still_to_come(passes.device, ranks), dtype=torch.uint8, device=passes.device)
            stems = 0.1 * torch.randn(shape)
            replace(passes, network=twin_of(self._model)).run([Batch(stems.sum(dim=1), stems)] * count, self.size)
        except Exception as error:
            return not is_out_of_memory(error)  # any other is the first step's to report
        finally:
            gc.collect()
        return True

    def _still_to_come(self, device: torch.device, ranks: Ranks) -> int:
        """The bytes of the optimizer's state and of DDP's buckets."""
        model, settings = self._model, self._config.training
        state = state_bytes(model, self._config) // (
            ranks.size if settings.shard_model or settings.shard_optimizer else 1
        )
        buckets = 0 if settings.shard_model else sum(it.nbytes for it in model.parameters() if it.requires_grad)
        card = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
        return state + buckets + int(_HEADROOM * card)
