"""An endless stream of batches. Its whole state is the index of the next example."""

import atexit
import itertools
import os
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from stemsmith.data.examples import ExampleSource
from stemsmith.utils.errors import UserError
from stemsmith.utils.hardware import keep_freed_memory
from stemsmith.utils.log import log
from stemsmith.utils.signals import ignore_stop_signals


class Batch(NamedTuple):
    mixture: Tensor
    target: Tensor
    sources: Sequence[dict[str, Any]] = ()
    notes: Sequence[str] = ()
    present: Tensor | None = None


def collate(examples: ExampleSource, indices: Iterable[int]) -> Batch:
    mixtures, targets, present, sources, notes = zip(*(examples[index] for index in indices), strict=True)
    length = min(it.shape[-1] for it in mixtures)  # sizes vary by step, and a resumed run's steps may straddle two
    mixed, stems = (np.stack([it[:, :length] for it in part]) for part in (mixtures, itertools.chain(*targets)))
    mixture, target = torch.from_numpy(mixed), torch.from_numpy(stems).unflatten(0, (len(mixtures), -1))
    counted = None
    if any(it is not None for it in present):
        counted = torch.from_numpy(np.stack([np.ones(target.shape[1], bool) if it is None else it for it in present]))
    return Batch(mixture, target, sources, [*itertools.chain(*notes)], counted)


def stream_batches(
    examples: ExampleSource,
    batch_size: int,
    first: int = 0,
    stride: int = 0,
    num_workers: int = 0,
    **loader_options: Any,
) -> Generator[Batch, None, None]:
    """Batches of consecutive examples, one every `stride` from `first` on. Closing the generator stops the workers."""
    loader = DataLoader(
        _Batches(examples),
        batch_size=None,
        sampler=(range(start, start + batch_size) for start in itertools.count(first, stride or batch_size)),
        num_workers=num_workers,
        worker_init_fn=_start_worker,
        **loader_options,
    )
    reported: set[str] = set()
    batches: Any = iter(loader)
    try:
        for batch in batches:
            if isinstance(batch, UserError):
                raise batch
            for note in sorted(set(batch.notes) - reported):
                log.warning(note)
                reported.add(note)
            yield batch
    finally:
        if num_workers:  # they ignore the SIGTERM with which Python would end them at exit
            batches._shutdown_workers()


def _start_worker(number: int) -> None:
    ignore_stop_signals(number)
    keep_freed_memory()
    # End as a forked worker does. In a spawned one, Python's clean-up can abort the thread that is sending a batch.
    atexit.register(os._exit, 0)


class _Batches(Dataset[Batch | UserError]):
    def __init__(self, examples: ExampleSource) -> None:
        self.examples = examples

    def __getitem__(self, indices: range) -> Batch | UserError:
        try:
            return collate(self.examples, indices)
        except UserError as error:
            return error  # raised in a worker, it would reach the user inside a traceback
