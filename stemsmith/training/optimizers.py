"""The optimizer and the learning-rate schedule that a config names."""

import inspect
from collections.abc import Callable

import torch
from ml_collections import ConfigDict
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from stemsmith.utils.config import plain
from stemsmith.utils.errors import UserError, did_you_mean

_OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": torch.optim.SGD,
}


def build_optimizer(model: nn.Module, config: ConfigDict) -> Optimizer:
    """The config's `optimizer` section holds torch's own keyword arguments."""
    name, options = config.training.optimizer.lower(), plain(config.optimizer)
    if name not in _OPTIMIZERS:
        raise UserError(f"training.optimizer is {name}, which is not supported. Use one of {', '.join(_OPTIMIZERS)}.")
    accepted = inspect.signature(_OPTIMIZERS[name]).parameters.keys() - {"params", "lr"}
    for key in options.keys() - accepted:
        advice = " Set training.lr." if key == "lr" else did_you_mean(key, accepted)
        raise UserError(f"optimizer.{key} is not an option of {name}.{advice}")
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    try:
        return _OPTIMIZERS[name](trainable, lr=config.training.lr, **options)
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise UserError(f"{name} cannot start with the optimizer section {options}: {error}.") from error


def build_scheduler(optimizer: Optimizer, config: ConfigDict) -> ReduceLROnPlateau:
    training = config.training
    if training.scheduler.lower() != "reducelronplateau":
        raise UserError(f"training.scheduler is {training.scheduler}, which is not supported. Use ReduceLROnPlateau.")
    # An absolute threshold: a relative one counts a slightly worse negative SDR as a gain.
    return ReduceLROnPlateau(optimizer, "max", training.reduce_factor, training.patience, threshold_mode="abs")
