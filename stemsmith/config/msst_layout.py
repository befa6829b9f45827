"""Here all of a network's options are in `model`. For some types MSST keeps them elsewhere, so they move both ways."""

from collections.abc import Collection
from typing import Any

from stemsmith.models.factory import MODEL_TYPES
from stemsmith.models.spec import FamilySpec, Sections
from stemsmith.models.unsupported import refuse_type
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import is_null

OWN_SECTIONS = {spec.msst_section: name for name, spec in MODEL_TYPES.items() if spec.msst_section != "model"}
MSST_KEYS = list(dict.fromkeys(key for spec in MODEL_TYPES.values() for key in spec.msst_keys))


def take_own_section(raw: dict[str, Any]) -> None:
    """Where `model` is the name of the section that holds the options, and so of the type."""
    if isinstance(name := raw.get("model"), str):
        refuse_type(name)
        if name in OWN_SECTIONS:
            raw["model"] = raw.pop(name, None)
            raw["training"]["model_type"] = raw["training"].get("model_type") or OWN_SECTIONS[name]


def in_model_section(dotted_key: str) -> str:
    section, dot, rest = dotted_key.partition(".")
    return f"model.{rest}" if dot and section in OWN_SECTIONS else dotted_key


def take_keys(raw: dict[str, Any], spec: FamilySpec, overridden: Collection[str]) -> None:
    for theirs, ours in spec.msst_keys.items():
        (section, key), (our_section, our_key) = theirs.split("."), ours.split(".")
        if not isinstance(raw.get(section), dict) or key not in raw[section]:
            continue
        value, stated = raw[section].pop(key), raw[our_section].get(our_key)
        if not raw[section] and section not in ("audio", "training"):
            del raw[section]
        if theirs in overridden or (ours not in overridden and is_null(stated)):
            raw[our_section][our_key] = value
        elif ours not in overridden and not is_null(value) and value != stated:
            raise UserError(f"{theirs} is {value} and {ours} is {stated}, but they are one setting. Remove one.")


def put_back(exported: Sections, spec: FamilySpec) -> None:
    for theirs, ours in spec.msst_keys.items():
        (section, key), (our_section, our_key) = theirs.split("."), ours.split(".")
        if our_key in exported[our_section]:
            exported.setdefault(section, {})[key] = exported[our_section][our_key]
            if our_section == "model":
                del exported["model"][our_key]
