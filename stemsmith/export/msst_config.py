"""A config in the form that MSST reads: spelt its way, with the keys that it has no default for."""

import math
import re
from pathlib import PureWindowsPath
from typing import Any

from ml_collections import ConfigDict

from stemsmith.config.effect_sections import without_own_effects
from stemsmith.config.msst_layout import instruments_to_export, put_back
from stemsmith.config.optimizer_section import options_in_use
from stemsmith.config.schema import properties_of, sections_of
from stemsmith.losses.table import LOSSES, STATELESS_LOSSES
from stemsmith.models.factory import has_own_network, spec_for
from stemsmith.utils.fields import Section, keyword, plain, several
from stemsmith.utils.log import muted

_ABSOLUTE_PATH = re.compile(r"(~[\w.-]*|[A-Za-z]:)?[/\\][/\\]?[\w.]")


def for_msst(config: ConfigDict) -> dict[str, Any]:
    """It holds no path of this machine. Without the files of noise and of rooms, made-up ones serve."""
    return {name: _portable(name, section) for name, section in _in_mssts_form(config).items()}


def keys_with_paths(config: ConfigDict) -> list[str]:
    """Those that `for_msst` drops or shortens."""
    with muted():  # A family's warnings are given once, by `for_msst`.
        sections = _in_mssts_form(config)
    return [
        f"{name}.{key}"
        for name, section in sections.items()
        if isinstance(section, dict)
        for key, value in section.items()
        if value and _portable(name, section).get(key) != value
    ]


def _portable(name: str, section: Any) -> Any:
    if isinstance(section, dict):
        section = {key: value for key, value in section.items() if not properties_of(f"{name}.{key}").locates}
    return without_folders(section)


def without_folders(value: Any) -> Any:
    """A user's own network may take a file under any key, and may need that key. So the file's name stays."""
    if isinstance(value, dict):
        return {key: without_folders(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(without_folders, value))
    return PureWindowsPath(value).name if isinstance(value, str) and _ABSOLUTE_PATH.match(value) else value


def _in_mssts_form(config: ConfigDict) -> dict[str, Any]:
    spec, values = spec_for(config.training.model_type), _without_nulls(plain(config))
    values["training"] = _with_shareable_losses(values["training"], config)
    values["augmentations"] = without_own_effects(values["augmentations"])
    values["optimizer"] = options_in_use(config.training.optimizer, values["optimizer"])
    exported: dict[str, Any] = {
        name: {key: value for key, value in values[name].items() if _is_exported(section, key, value, config)}
        for name, section in sections_of(config.training.model_type).items()
    }
    exported["training"] |= instruments_to_export(config)
    exported["inference"]["num_overlap"] = math.ceil(config.inference.num_overlap)
    put_back(exported, spec)
    if spec.msst_section != "model":
        exported[spec.msst_section] = exported.pop("model")
    spec.complete_export(exported, config)
    if spec.msst_section == "model":  # its constructors check that these are tuples
        model = exported["model"]
        exported["model"] = {key: tuple(value) if isinstance(value, list) else value for key, value in model.items()}
    return {name: section for name, section in exported.items() if section or name == "model"}


def _is_exported(section: Section, key: str, value: Any, config: ConfigDict) -> bool:
    when = section.properties(key).export
    if when == "if set":
        return value not in (section.fields[key].default, {})
    return bool(when(config)) if callable(when) else when == "always"


def _with_shareable_losses(training: dict[str, Any], config: ConfigDict) -> dict[str, Any]:
    """Whoever gets the export lacks the user's own losses and any discriminators, but has the network's terms."""
    named = several(keyword)(training.pop("loss"))
    terms = [name for name in named if name in STATELESS_LOSSES]
    if terms and terms != [spec_for(config.training.model_type).default_loss]:
        training["loss"] = terms[0] if len(terms) == 1 else terms
    coefs = {
        name: coef
        for name, coef in training.get("loss_coefs", {}).items()
        if name in STATELESS_LOSSES or (has_own_network(config) and name not in (*named, *LOSSES))
    }
    return training | {"loss_coefs": coefs}


def _without_nulls(section: dict[str, Any]) -> dict[str, Any]:
    """MSST asks whether a key is there, not whether it is set."""
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in section.items()
        if value is not None
    }
