"""A user's own network, named by the caller as `package.module:Class`."""

import inspect
from functools import partial
from typing import Any

from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.models.spec import RECOMPUTE, spec_of
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import plain
from stemsmith.utils.imports import import_users, is_import_path


def build_custom(import_path: str | None, config: ConfigDict) -> tuple[nn.Module, bool]:
    """Call the class with the `model` section as keyword arguments. Also returns whether it recomputes itself."""
    if import_path is None or not is_import_path(import_path):
        raise UserError(
            "This config is for a network of your own, and no file may name code to import. "
            "Pass --model_type package.module:Class."
        )
    network_class = import_users(import_path, "--model_type")
    if not (isinstance(network_class, type) and issubclass(network_class, nn.Module)):
        module, _, name = import_path.partition(":")
        raise UserError(f"{module} has no torch.nn.Module class called {name}. Check the name.")
    options, signature = plain(config.model), inspect.signature(network_class)
    if is_left_to_us := bool(spec_of(network_class).blocks) and RECOMPUTE not in signature.parameters:
        options.pop(RECOMPUTE, None)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise UserError(f"The config's model section does not fit {import_path}: {error}.") from error
    network = network_class(**options)
    stems = 1 if config.training.target_instrument else len(config.training.instruments)
    network.register_forward_hook(partial(_check_output, stems))
    return network, not is_left_to_us


def _check_output(stems: int, network: nn.Module, inputs: tuple[Tensor], output: Any) -> None:
    batch, channels, samples = inputs[0].shape
    expected = (batch, stems, channels, samples)
    found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    if found != expected:
        raise UserError(
            f"{type(network).__name__} returned {found}, but must return "
            f"(batch, stems, channels, samples), here {expected}."
        )
