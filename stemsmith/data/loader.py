"""An endless stream of batches, made by worker processes. Its whole state is the index of the next example.

So a worker that dies costs nothing: new ones go on from there.
"""

import atexit
import itertools
import multiprocessing
import os
import pickle
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from stemsmith.data.batches import Batch, MapStyle, collate
from stemsmith.utils.errors import UserError
from stemsmith.utils.hardware import keep_freed_memory
from stemsmith.utils.log import log
from stemsmith.utils.signals import ignore_stop_signals

_MOST_DEATHS = 3  # in a row, with no batch between
_SHORT_OF_SHARED_MEMORY = (
    "Shared memory (/dev/shm) is too small for the loader's batches, so they pass through temporary files, which is "
    "slower. In Docker, add --shm-size=8g."
)


class _WorkerDied(Exception):
    def __init__(self, exit_code: int) -> None:
        super().__init__(signal.Signals(-exit_code).name if exit_code < 0 else f"exit status {exit_code}")


def stream_batches(
    examples: MapStyle,
    batch_size: int,
    first: int = 0,
    stride: int = 0,
    num_workers: int = 0,
    **loader_options: Any,
) -> Generator[Batch, None, None]:
    """Batches of consecutive examples, one every `stride` from `first` on. Closing the generator stops the workers."""
    stride, deaths = stride or batch_size, 0
    reported: set[str] = set()
    # Made only if it is needed, so that a killed run seldom leaves it behind.
    folder = Path(tempfile.gettempdir(), f"stemsmith-batches-{secrets.token_hex(8)}")
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        dataset = _Batches(examples, folder if num_workers else None)
        while True:
            sampler = (range(start, start + batch_size) for start in itertools.count(first, stride))
            options = {"worker_init_fn": _start_worker, "collate_fn": _as_it_is, **loader_options}
            try:
                with closing(
                    _load(DataLoader(dataset, None, sampler=sampler, num_workers=num_workers, **options))
                ) as it:
                    for batch in it:
                        for note in sorted(set(batch.notes) - reported):
                            log.warning(note)
                            reported.add(note)
                        first, deaths = first + stride, 0
                        yield batch
            except _WorkerDied as cause:
                if (deaths := deaths + 1) >= _MOST_DEATHS:
                    raise UserError(
                        f"A loader worker died {deaths} times at example {first} ({cause}). "
                        "SIGKILL usually means that memory ran out: lower --num_workers or --prefetch_factor."
                    ) from None
                # Some releases of torch find out that shared memory is full only by touching it.
                dataset.shares_memory &= str(cause) != "SIGBUS"
                log.warning(f"A loader worker died ({cause}). New workers continue with the same examples.")


def require_picklable(dataset: object, name: str) -> None:
    """Only a forked worker gets the dataset without pickling."""
    if (multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]) == "fork":
        return
    try:
        # Locks and shared values raise RuntimeError here, yet pickle when a worker really starts.
        with Path(os.devnull).open("wb") as nowhere, suppress(RuntimeError):
            pickle.dump(dataset, nowhere)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise UserError(
            f"Each loader worker needs a copy of {name}, which cannot be pickled ({error}). Define its class at "
            "a module's top level and open files in __getitem__, or use --num_workers 0."
        ) from error


def _load(loader: DataLoader[Any]) -> Generator[Batch, None, None]:
    with _keeping_sigchld():
        batches: Any = iter(loader)
    with ExitStack() as stack:
        if loader.num_workers:  # they ignore the SIGTERM with which Python would end them at exit
            stack.callback(_stop_workers, batches)
        try:
            for batch in batches:
                if isinstance(batch, UserError):
                    raise batch
                yield batch
        except (RuntimeError, OSError, EOFError):
            for worker in batches._workers if loader.num_workers else ():
                worker.join(0.2)  # its connection breaks a moment before it is gone
                if worker.exitcode is not None:
                    raise _WorkerDied(worker.exitcode) from None
            raise


def _stop_workers(batches: Any) -> None:
    batches._shutdown_workers()
    for worker in batches._workers:  # one may be waiting for a lock that a dead one held
        worker.kill()
        worker.join()


@contextmanager
def _keeping_sigchld() -> Iterator[None]:
    """torch's handler raises wherever the main thread is, even halfway through an update. Its loader polls too."""
    can_set = hasattr(signal, "SIGCHLD") and threading.current_thread() is threading.main_thread()
    before = signal.getsignal(signal.SIGCHLD) if can_set else None
    try:
        yield
    finally:
        if before is not None:
            signal.signal(signal.SIGCHLD, before)


def _start_worker(number: int) -> None:
    ignore_stop_signals(number)
    keep_freed_memory()
    # End as a forked worker does. In a spawned one, Python's clean-up can abort the thread that is sending a batch.
    atexit.register(os._exit, 0)


def _as_it_is(batch: Any) -> Any:
    return batch


@dataclass
class _Batches(Dataset[Any]):
    examples: MapStyle
    folder: Path | None
    """For batches that do not fit in shared memory. None without workers."""
    shares_memory: bool = True

    def __getitem__(self, indices: range) -> "Batch | _InFile | UserError":
        try:
            batch = collate(self.examples, indices)
            return batch if self.folder is None or self._share(batch) else _InFile(batch, self.folder / str(indices[0]))
        except UserError as error:
            return error  # raised in a worker, it would reach the user inside a traceback

    def _share(self, batch: Batch) -> bool:
        """Here, since a failure in the queue's own thread loses the batch, and leaves the run waiting for it."""
        with suppress(RuntimeError):
            for tensor in batch.values() if self.shares_memory else ():
                tensor.share_memory_()
            return self.shares_memory
        self.shares_memory = False
        return False


class _InFile:
    """Unpickles as its batch. The queue's pipe would not do: a worker killed amid a long message blocks it for good."""

    def __init__(self, batch: Batch, path: Path) -> None:
        self._rest = path, batch.sources, [*batch.notes, _SHORT_OF_SHARED_MEMORY]
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            torch.save(dict(batch), path)
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"A batch fits neither in shared memory nor in {path.parent}. Make room, or use --num_workers 0."
            ) from error

    def __reduce__(self) -> tuple[Callable[..., Batch], tuple[Any, ...]]:
        return _take_from_file, self._rest


def _take_from_file(path: Path, sources: Any, notes: list[str]) -> Batch:
    batch = Batch(**torch.load(path, weights_only=True))
    batch.sources, batch.notes = sources, notes
    path.unlink()
    return batch
