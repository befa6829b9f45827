"""Feeds chunks to a device in batches, and keeps a GPU busy while the CPU works on the previous one."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from stemsmith.audio.arrays import Audio
from stemsmith.audio.streams import Blocks
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log
from stemsmith.utils.memory import is_out_of_memory, may_have_other_cause, other_cause, release_cache

Network = Callable[[Tensor], Tensor]


class OutOfMemory(UserError):
    pass


class Batcher:
    """A batch that does not fit is halved, for every later song too."""

    def __init__(self, device: torch.device, size: int) -> None:
        self.device, self.size = device, size

    def run(self, network: Network, chunks: Blocks) -> Blocks:
        previous: Iterable[Audio] = ()
        while batch := list(islice(chunks, self.size)):
            started = self._start(network, torch.from_numpy(np.stack(batch)))
            yield from previous
            previous = started
        yield from previous

    def run_each(self, network: Network, chunks: Blocks) -> Blocks:
        """Waits for no further chunk."""
        for chunk in chunks:
            yield from self._start(network, torch.from_numpy(np.stack([chunk])))

    def _start(self, network: Network, batch: Tensor) -> Blocks:
        has_released = False
        while True:
            try:
                outputs = [self._through(network, part) for part in batch.split(self.size)]
                break
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                # torch empties its cache before it gives up, but a library that allocates for itself cannot.
                if has_released or not may_have_other_cause(error):
                    self._halve(min(self.size, len(batch)), error)
            release_cache(self.device)
            has_released = True
        copied = torch.cuda.current_stream(self.device).record_event() if self.device.type == "cuda" else None

        def when_ready() -> Blocks:
            if copied is not None:
                copied.synchronize()
            for output in outputs:
                yield from output.numpy()

        return when_ready()

    def _through(self, network: Network, batch: Tensor) -> Tensor:
        if self.device.type != "cuda":
            return network(batch.to(self.device)).cpu()
        # Neither copy waits. The second lands in pinned memory, which must not be read before the event.
        with torch.cuda.device(self.device):  # or pinning would open GPU 0 too
            return network(batch.pin_memory().to(self.device, non_blocking=True)).to("cpu", non_blocking=True)

    def _halve(self, tried: int, error: Exception) -> None:
        if tried == 1:
            raise OutOfMemory(
                "Separation ran out of memory, even with an inference.batch_size of 1. "
                "Lower inference.chunk_size, with --set." + other_cause(error)
            ) from error
        self.size = tried // 2
        log.warning(f"A batch of {tried} chunks does not fit in memory on {self.device}. Continuing with {self.size}.")
