"""`training.shard_model`: FSDP2 runs the passes, on a twin of the model.

The model keeps its plain parameters, each of which holds this rank's rows in the twin's own memory. So optimizers,
clipping, the scaler and the EMA meet no DTensor, and inside `whole` the model is as any other.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

from stemsmith.models.blocks.recompute import blocks_in
from stemsmith.models.spec import spec_of
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.distributed.slices import Slices
from stemsmith.utils.errors import UserError


class Shards:
    def __init__(
        self, model: nn.Module, twin: nn.Module, average: nn.Module | None, device: torch.device, ranks: Ranks
    ) -> None:
        self._tensors = list(dict.fromkeys([*model.parameters(), *(average.parameters() if average else ())]))
        self.slices = Slices(self._tensors, ranks)
        _shard(twin, device, ranks)
        self._pairs = [(own, twin.get_parameter(name)) for name, own in model.named_parameters()]
        for tensor in self._tensors:
            tensor.data = self.slices.own(tensor.data).clone()
        self.take_over()

    @torch.no_grad()
    def take_over(self) -> None:
        """The twin's rows and their gradients. FSDP2 may move the former once, in its first pass."""
        for own, sharded in self._pairs:
            assert isinstance(sharded, DTensor)
            own.data = sharded.to_local()
            own.grad = sharded.grad.to_local() if isinstance(sharded.grad, DTensor) else None
            sharded.grad = None

    @contextmanager
    def whole(self) -> Iterator[None]:
        """Every rank must enter this. What is written to the weights inside is kept."""
        rows = [it.data for it in self._tensors]
        for tensor in self._tensors:
            tensor.data = self.slices.join(tensor.data, like=tensor)
        try:
            yield
        finally:
            for tensor, own in zip(self._tensors, rows, strict=True):
                tensor.data = own.copy_(self.slices.own(tensor.data))


def _shard(network: nn.Module, device: torch.device, ranks: Ranks) -> None:
    """Each block and each stem's head is gathered for its own turn, and the rest for the whole pass."""
    spec, mesh = spec_of(network), init_device_mesh(device.type, (ranks.size,))
    heads = list(network.get_submodule(spec.heads).children()) if spec.heads else []
    units = list(dict.fromkeys([*blocks_in(network, spec.blocks), *heads]))  # inner ones first
    uses = Counter(it for _, it in network.named_modules(remove_duplicate=False))
    # What blocks share, such as rotary's table, belongs to the network as a whole.
    shared = nn.ModuleList(it for it, count in uses.items() if count > 1 and it not in units)
    _require_shardable(network)
    for rnn in (it for it in uses if isinstance(it, nn.RNNBase)):
        rnn.flatten_parameters = lambda: None  # type: ignore[method-assign]  # cuDNN's copy would go stale
    for unit in (it for it in units if it is not network):
        fully_shard(unit, mesh=mesh, ignored_params=set(shared.parameters()))
    network.add_module("shared_by_blocks", shared)
    fully_shard(network, mesh=mesh)


def _require_shardable(network: nn.Module) -> None:
    holders = Counter(it for module in network.modules() for it in module.parameters(recurse=False))
    for name, parameter in network.named_parameters():
        if not parameter.ndim or holders[parameter] > 1:
            cause = (
                "is tied to another layer's"
                if parameter.ndim
                else "is a scalar, and has no rows to divide among the ranks"
            )
            raise UserError(f"training.shard_model cannot work: {name} {cause}. Use training.shard_optimizer.")
