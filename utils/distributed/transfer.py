"""Moves a value that may hold gigabytes of tensors from one rank to another.

The tensors travel one by one and are never pickled. That needs no second copy, and never holds the GIL for long, which
would starve the heartbeat.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Channel = Callable[[Tensor], object]
"""Sends a tensor, or fills one."""


def send_value(value: Any, send: Channel) -> None:
    tensors: list[Tensor] = []

    class Outliner(pickle.Pickler):
        def persistent_id(self, item: Any) -> Any:
            if not isinstance(item, Tensor):
                return None
            tensors.append(item)
            return tuple(item.shape), item.dtype

    outline = io.BytesIO()
    Outliner(outline).dump(value)
    send(torch.tensor([outline.tell()]))
    for tensor in [torch.frombuffer(outline.getbuffer(), dtype=torch.uint8), *tensors]:
        send(_as_bytes(tensor.detach().cpu().contiguous()))


def receive_value(receive: Channel) -> Any:
    def filled(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        tensor = torch.empty(shape, dtype=dtype)
        receive(_as_bytes(tensor))
        return tensor

    class Filler(pickle.Unpickler):
        def persistent_load(self, description: Any) -> Tensor:
            return filled(*description)

    size = torch.zeros(1, dtype=torch.long)
    receive(size)
    return Filler(io.BytesIO(filled((int(size),), torch.uint8).numpy().tobytes())).load()


def _as_bytes(tensor: Tensor) -> Tensor:
    return tensor.view(-1).view(torch.uint8)
