"""What a `lora` section, or a saved adapter's settings, ask of peft."""

import re
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from torch import nn

from stemsmith.models.spec import spec_of
from stemsmith.utils.errors import UserError, did_you_mean, some_of
from stemsmith.utils.fields import (
    Field,
    boolean,
    by_name,
    choice,
    fraction,
    integer,
    parse_field,
    positive,
    several,
    text,
)
from stemsmith.utils.names import is_within, matches_any

LORALIB_KEYS = ("merge_weights", "enable_lora", "fan_in_fan_out")


def _names_or_regex(value: Any) -> str | list[str]:
    if not isinstance(value, str):
        return several(text)(value)
    try:
        return re.compile(value).pattern
    except re.error:
        raise ValueError("a list of names, or one regular expression") from None


def _start(value: Any) -> str | bool:
    try:
        return value if value in ("gaussian", "orthogonal") else boolean(value)
    except ValueError:
        raise ValueError("true, false, gaussian or orthogonal (peft's other starts rewrite the base)") from None


_SHAPE_THE_ADAPTERS = {
    "r": Field(integer(), 8, help="The rank of each adapter."),
    "lora_alpha": Field(positive, help="An adapter's output is scaled by this over `r`. It defaults to 8."),
    "lora_dropout": Field(fraction, 0.0, help="The dropout rate on an adapter's input."),
    "use_dora": Field(boolean, False, help="Also learns each weight's magnitude, as DoRA does."),
    "use_rslora": Field(
        boolean, False, help="Scales by `lora_alpha` over the square root of `r`, instead of over `r`."
    ),
    "lora_bias": Field(boolean, False, help="Gives each adapter a bias of its own."),
    "bias": Field(choice("none", "all", "lora_only"), "none", help="Which of the base's biases are trained too."),
    "init_lora_weights": Field(
        _start, True, help="How the adapters start. Methods that rewrite the base, such as PiSSA, are refused."
    ),
    "rank_pattern": Field(by_name(integer()), {}, help="Sets `r` by module."),
    "alpha_pattern": Field(by_name(positive), {}, help="Sets `lora_alpha` by module."),
}
_CHOOSE_THE_MODULES = {
    "target_modules": Field(
        _names_or_regex,
        help="The layers to adapt: name endings such as `[to_qkv, in_proj]`, a regular expression, or `all-linear`. "
        "A container means all its layers. Each [family](model-options.md) has its own default.",
    ),
    "exclude_modules": Field(_names_or_regex, help="The layers to leave out of those targets."),
    "layers_to_transform": Field(several(integer(0)), help="Adapts only the layers with these numbers."),
    "layers_pattern": Field(several(text), help="The names of the lists in which `layers_to_transform` counts."),
    "modules_to_save": Field(several(text), help="The modules to train in full, beside the adapters."),
}
FIELDS = _SHAPE_THE_ADAPTERS | _CHOOSE_THE_MODULES
# They describe a file, or matter only to an option that is refused.
_INERT = (
    *("peft_type", "peft_version", "task_type", "auto_mapping", "inference_mode", "runtime_config"),
    *("base_model_name_or_path", "revision", "megatron_core", "qalora_group_size", *LORALIB_KEYS),
)


def resolve_options(section: Mapping[str, Any], model: nn.Module, no_adapter: Collection[str]) -> dict[str, Any]:
    """Keyword arguments of peft's `LoraConfig`, with each module under its whole name.

    `no_adapter` are modules that get none, whatever the section says.
    """
    _refuse_others(section)
    given = {
        key: parse_field(f"lora.{key}", field, None if section.get(key) == [] else section.get(key))
        for key, field in FIELDS.items()
    }
    options = {key: given[key] for key in _SHAPE_THE_ADAPTERS}
    options["lora_alpha"] = options["lora_alpha"] or 8  # peft's
    in_full = _in_full(given["modules_to_save"] or [], model)
    targets = [
        name for name in _targets(given, model) if not any(is_within(name, other) for other in (*in_full, *no_adapter))
    ]
    if not targets:
        raise UserError("No module is left for LoRA to adapt. Check lora.target_modules and --freeze_layers.")
    return options | {"target_modules": targets, "modules_to_save": in_full}


def _refuse_others(section: Mapping[str, Any]) -> None:
    from stemsmith.checkpoints.lora.peft_import import LoraConfig

    known_to_peft = {field.name for field in fields(LoraConfig)}
    for key, value in section.items():
        if key in FIELDS or key in _INERT:
            continue
        # A saved adapter lists every option of the peft that wrote it, most of them off.
        if not value and (key in known_to_peft or "peft_type" in section):
            continue
        if key in known_to_peft:
            raise UserError(f"peft's option lora.{key} is not supported. These are: {', '.join(FIELDS)}.")
        raise UserError(f"lora.{key} is not an option of peft's LoRA.{did_you_mean(key, FIELDS)}")


def _is_adaptable(module: nn.Module) -> bool:
    # peft has no adapter for a transposed convolution, and cannot merge one into a grouped convolution.
    return isinstance(module, nn.Linear) or (isinstance(module, (nn.Conv1d, nn.Conv2d)) and module.groups == 1)


def _targets(given: Mapping[str, Any], model: nn.Module) -> list[str]:
    from stemsmith.checkpoints.lora.peft_import import LoraConfig, check_target_module_exists

    modules = dict(model.named_modules())
    adaptable = [name for name, module in modules.items() if _is_adaptable(module)]
    wanted = given["target_modules"]
    by_layer = {key: given[key] for key in ("layers_to_transform", "layers_pattern") if given[key]}
    if by_layer and not isinstance(wanted, list):
        raise UserError(f"lora.{next(iter(by_layer))} needs lora.target_modules as a list of names.")

    def named_by(key: str, **narrowing: Any) -> set[str]:
        """A name that matches a container stands for the layers in it."""
        found: set[str] = set()
        for pattern in [given[key]] if isinstance(given[key], str) else [[name] for name in given[key] or []]:
            rule = LoraConfig(target_modules=pattern, **narrowing)
            matched = [name for name in modules if name and check_target_module_exists(rule, name)]
            inside = {name: [layer for layer in adaptable if is_within(layer, name)] for name in matched}
            if not matched:
                raise UserError(f"lora.{key} has {pattern}, which matches no module.{_advice(pattern, adaptable)}")
            if key == "target_modules" and (unfit := [name for name in matched if not inside[name]]):
                kinds = some_of((f"{name} ({type(modules[name]).__name__})" for name in unfit), 2)
                raise UserError(
                    f"LoRA cannot adapt {kinds}: only linear layers, and ungrouped, untransposed 1-D or 2-D "
                    "convolutions."
                )
            found.update(*inside.values())
        return found

    if wanted is None:
        spec = spec_of(model)
        chosen = {name for name in adaptable if matches_any(name, spec.lora_targets)}
        chosen -= {name for name in adaptable if matches_any(name, spec.lora_skips)}
    else:
        chosen = set(adaptable) if wanted == "all-linear" else named_by("target_modules", **by_layer)
    chosen -= named_by("exclude_modules")
    return [name for name in adaptable if name in chosen]


def _advice(pattern: str | list[str], adaptable: Collection[str]) -> str:
    if isinstance(pattern, str):
        return " Text is read as a regular expression for the whole name; for a name's end, write a list."
    ends = dict.fromkeys(re.sub(r"^.*?([^.\d][^.]*)(\.\d+)*$", r"\1", name) for name in adaptable)
    return f"{did_you_mean(pattern[0], ends)} This network has {some_of(ends, 12)}."


def _in_full(patterns: list[str], model: nn.Module) -> list[str]:
    """peft cannot stand in for a list of modules, so a list is named by its members."""

    def spread(name: str, module: nn.Module) -> list[str]:
        if not isinstance(module, (nn.ModuleList, nn.ModuleDict)):
            return [name]
        return [member for key, child in module.named_children() for member in spread(f"{name}.{key}", child)]

    found, modules = [], dict(model.named_modules(remove_duplicate=False))
    for pattern in patterns:
        matched = [name for name in modules if f".{name}".endswith(f".{pattern}")]
        if not matched:
            outermost = some_of((name for name, _ in model.named_children()), 8)
            raise UserError(f"lora.modules_to_save has {pattern}, which matches no module. Try {outermost}.")
        found += [member for name in matched for member in spread(name, modules[name])]
    inner = {name for name in found for other in found if name != other and is_within(name, other)}
    return [name for name in dict.fromkeys(found) if name not in inner]
