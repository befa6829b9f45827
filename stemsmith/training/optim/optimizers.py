"""The optimizers that a config can name, and the parameter groups that it asks for."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import torch
from ml_collections import ConfigDict
from torch import nn
from torch.optim import Optimizer

from stemsmith.config.optimizer_section import MORE_MOMENTS, MUON_GROUPS, MUON_SECTIONS, options_in_use
from stemsmith.models.factory import MODEL_TYPES
from stemsmith.models.spec import spec_of
from stemsmith.training.optim import muon
from stemsmith.training.optim.table import OPTIMIZERS
from stemsmith.utils.errors import UserError, did_you_mean
from stemsmith.utils.fields import Field, parse_field, plain, several, text
from stemsmith.utils.imports import import_bitsandbytes, import_object
from stemsmith.utils.names import is_within


def build_optimizer(model: nn.Module, config: ConfigDict, shard: bool) -> Optimizer:
    settings, options = config.training, plain(config.optimizer)
    name = settings.optimizer
    optimizer_class = _import(name)
    if name == "prodigy" and (settings.shard_optimizer or settings.lr_by_module):
        raise UserError(
            "prodigy finds a single step size for all parameters. Unset training.shard_optimizer and "
            "training.lr_by_module."
        )
    if name == "muon":
        groups, options = _groups(model, settings, _muon_sections(options), muon_modules(model, config)), {}
    else:
        options = options_in_use(name, options)
        _check_keys("optimizer", options, inspect.signature(optimizer_class).parameters.keys() - {"params", "lr"})
        groups = _groups(model, settings, {})
    if OPTIMIZERS[name].fuses and not {"fused", "foreach", "differentiable"} & options.keys() and _can_fuse(model):
        options["fused"] = True
    try:
        _trial_step(optimizer_class, groups, settings.lr, options)
        if shard:
            from torch.distributed.optim import ZeroRedundancyOptimizer  # slow to import

            return ZeroRedundancyOptimizer(groups, optimizer_class, lr=settings.lr, **options)
        return optimizer_class(groups, lr=settings.lr, **options)
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise UserError(f"{name} cannot start with the optimizer section {options}: {error}.") from error


def muon_modules(model: nn.Module, config: ConfigDict) -> list[str] | None:
    """None for all. The name of any family's trunk stands for this network's, so that a recipe serves every network."""
    named = parse_field("optimizer.muon_modules", Field(several(text)), plain(config.optimizer).get("muon_modules"))
    if named is None:
        return None
    modules, trunk = dict(model.named_modules()), spec_of(model).trunk
    trunks = {spec.trunk for spec in MODEL_TYPES.values()}
    for name in (it for it in named if it not in modules and it not in trunks):
        advice = f" Try {trunk}." if trunk else did_you_mean(name, modules)
        raise UserError(f"optimizer.muon_modules names {name}, which is not a module.{advice}")
    return [name if name in modules else trunk for name in named if name in modules or trunk]


def state_bytes(model: nn.Module, config: ConfigDict) -> int:
    """What the optimizer will hold, once it has taken a step."""
    name, trainable = config.training.optimizer, {key: it for key, it in model.named_parameters() if it.requires_grad}
    _require_known(name)
    if name == "muon":
        modules = muon_modules(model, config)
        return sum(it.nbytes * (1 + (muon.group_of(key, it, modules) == "adam_group")) for key, it in trainable.items())
    moments = OPTIMIZERS[name].moments + sum(bool(config.optimizer.get(it)) for it in MORE_MOMENTS)
    return int(moments * sum(it.nbytes for it in trainable.values()))


def _can_fuse(model: nn.Module) -> bool:
    return all(it.is_floating_point() and (it.is_cpu or it.is_cuda) for it in model.parameters() if it.requires_grad)


def _trial_step(optimizer_class: Any, groups: list[dict[str, Any]], lr: float, options: Mapping[str, Any]) -> None:
    """Step on stand-ins, since many a wrong setting fails only then."""
    stand_ins = [group | {"params": [nn.Parameter(torch.ones_like(group["params"][0]))]} for group in groups]
    for group in stand_ins:
        group["params"][0].sum().backward()
    optimizer_class(stand_ins, lr=lr, **options).step()


def _require_known(name: str) -> None:
    if name not in OPTIMIZERS:
        raise UserError(f"training.optimizer is {name}, which is not supported. Use one of {', '.join(OPTIMIZERS)}.")


def _import(name: str) -> Any:
    _require_known(name)
    try:
        if name == "adamw8bit":
            import_bitsandbytes()
        return import_object(OPTIMIZERS[name].code)
    except ImportError as error:
        install = f'pip install -e ".[{OPTIMIZERS[name].extra}]"'
        raise UserError(f"The optimizer {name} is an extra ({error}). In the checkout, run {install}.") from error


def _check_keys(section: str, options: Mapping[str, Any], accepted: Collection[str]) -> None:
    for key in options:
        if key not in accepted:
            advice = " Set training.lr." if key == "lr" else did_you_mean(key, accepted)
            raise UserError(f"{section}.{key} is not an option of this optimizer.{advice}")


def _muon_sections(options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    if options.get("amsgrad"):
        raise UserError("optimizer.amsgrad is not an option of muon. Set training.optimizer=adamw.")
    without_effect = "amsgrad", "fused", "foreach"
    _check_keys("optimizer", options, [*MUON_SECTIONS, *MUON_GROUPS["adam_group"], *without_effect])
    for name, defaults in MUON_GROUPS.items():
        given = options.get(name) or {}
        if not isinstance(given, dict) or any(isinstance(value, (str, dict)) for value in given.values()):
            raise UserError(f"optimizer.{name} must be a section of numbers and switches, not {given!r}.")
        if given.get("weight_decouple"):  # it always is
            del given["weight_decouple"]
        _check_keys(f"optimizer.{name}", given, ["lr", *defaults])
    return {name: MUON_GROUPS[name] | own for name, own in options_in_use("muon", options).items()}


def _groups(
    model: nn.Module,
    settings: ConfigDict,
    muon_sections: Mapping[str, dict[str, Any]],
    for_muon: list[str] | None = None,
) -> list[dict[str, Any]]:
    """One group for each combination of settings. A parameter follows the longest module name that holds it."""
    by_module = plain(settings.lr_by_module) or {}
    unmatched = set(by_module)
    groups: dict[tuple[str, str, bool], dict[str, Any]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            holders = [module for module in by_module if is_within(name, module)]
            unmatched -= set(holders)
            module = max(holders, key=len, default="")
            section = muon.group_of(name, parameter, for_muon) if muon_sections else ""
            options = muon_sections.get(section, {}) | ({"lr": by_module[module]} if module else {})
            is_spared = parameter.ndim < 2 and not settings.weight_decay_on_vectors
            options |= {"weight_decay": 0.0} if is_spared else {}
            groups.setdefault((module, section, is_spared), {"params": [], **options})["params"].append(parameter)
    for module in unmatched:
        advice = did_you_mean(module, dict(model.named_modules()))
        raise UserError(f"training.lr_by_module names {module}, which holds no trainable parameter.{advice}")
    return [groups[key] for key in sorted(groups, key=lambda key: (key[0], key[1] != "muon_group", key[2]))]
