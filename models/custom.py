"""A user's own network, named by the caller as `package.module:Class`."""

import inspect
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.models.spec import RECOMPUTE, spec_of
from stemsmith.utils.errors import UserError, did_you_mean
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
    _check_spec(network)
    stems = 1 if config.training.target_instrument else len(config.training.instruments)
    network.register_forward_hook(partial(_check_output, stems))
    return network, not is_left_to_us


def _check_spec(network: nn.Module) -> None:
    """A name that matches nothing would turn its feature off without a word."""
    spec, owner = spec_of(network), type(network).__name__
    if spec != spec_of(type(network)):
        raise UserError(f"Set {owner}.spec in the class body: it is read before the network is built.")
    for field in "blocks", "lora_targets", "lora_skips":
        if isinstance(text := getattr(spec, field), str):
            raise UserError(f'{owner}.spec needs a tuple for {field}. Write ("{text}",).')
    modules, tensors = dict(network.named_modules()), list(network.state_dict())
    for field, names, known in (
        ("trunk", [spec.trunk], list(modules)),
        ("heads", [spec.heads] if spec.heads else [], list(modules)),
        ("blocks", spec.blocks, [type(it).__name__ for it in modules.values()]),
        ("stem_axes", spec.stem_axes, tensors),
        ("stem_input_axes", spec.stem_input_axes, tensors),
    ):
        for name in (it for it in names if not any(fnmatchcase(each, it) for each in known)):
            raise UserError(f"{owner}.spec names {name} in {field}, but has no such part.{did_you_mean(name, known)}")


def _check_output(stems: int, network: nn.Module, inputs: tuple[Tensor], output: Any) -> None:
    batch, channels, samples = inputs[0].shape
    expected = (batch, stems, channels, samples)
    found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    if found != expected:
        raise UserError(
            f"{type(network).__name__} returned {found}, but must return "
            f"(batch, stems, channels, samples), here {expected}."
        )
