"""A user's own network, named by the caller as `package.module:Class`."""

import inspect
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.config.loading import plain
from stemsmith.config.model_types import is_import_path
from stemsmith.config.stems import output_stems
from stemsmith.utils.errors import UserError


def build_custom(import_path: str | None, config: ConfigDict) -> nn.Module:
    """Call the class with the `model` section as keyword arguments."""
    if import_path is None or not is_import_path(import_path):
        raise UserError(
            "This config is for a network of your own, and no file may name code to import. "
            "Pass --model_type package.module:Class."
        )
    network_class = _import_class(import_path)
    options = plain(config.model)
    try:
        inspect.signature(network_class).bind(**options)
    except TypeError as error:
        raise UserError(f"The config's model section does not fit {import_path}: {error}.") from error
    network = network_class(**options)
    network.register_forward_hook(partial(_check_output, len(output_stems(config))))
    return network


def _import_class(import_path: str) -> type[nn.Module]:
    module_name, _, class_name = import_path.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), class_name]):
        raise UserError(f"--model_type {import_path} is not of the form package.module:Class.")
    # `python -m stemsmith` looks in the working folder; the launchers and the command should too.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(import_module(module_name), class_name, None)
    except ImportError as error:
        raise UserError(
            f"Cannot import --model_type {import_path}: {error}. Install it, or run from its folder."
        ) from error
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"{module_name} has no torch.nn.Module class called {class_name}. Check the name.")
    return found


def _check_output(stems: int, network: nn.Module, inputs: tuple[Tensor], output: Any) -> None:
    batch, channels, samples = inputs[0].shape
    expected = (batch, stems, channels, samples)
    found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    if found != expected:
        raise UserError(
            f"{type(network).__name__} returned {found}, but must return "
            f"(batch, stems, channels, samples), here {expected}."
        )
