"""The page of each family's options and parts, from its spec."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from docs.generate.fields import shared_key_table
from docs.generate.markdown import as_code, table
from stemsmith.models.factory import MODEL_TYPES
from stemsmith.models.spec import FamilySpec
from stemsmith.models.unsupported import NETWORKS

_TITLES = {"band_split": "Band-split models", "demucs": "htdemucs"}
"""Where a family's folder is not named after a type."""


def page() -> Iterator[str]:
    yield "# Model options"
    yield "These are the keys of a config's `model` section. [Model families](models.md) describes each network."
    yield (
        "Each family's parts follow its keys. When you separate, score or resume with trained weights, "
        "only the options that are *safe to change* may differ, and any option that has no effect in either config. "
        "Options that MSST keeps outside `model` are read in either place, and an export has them where MSST looks."
    )
    families: dict[str, dict[str, FamilySpec]] = defaultdict(dict)
    for name, spec in MODEL_TYPES.items():
        folder = type(spec).__module__.split(".")[-2]
        families[_TITLES.get(folder, folder)][name] = spec
    for title, specs in families.items():
        yield f"## {title}"
        yield shared_key_table({name: spec.options.fields for name, spec in specs.items()})
        yield _facts_table(specs)
    yield "## Networks that are refused"
    yield "Stemsmith recognises these by their type, config or weights, and says that it cannot build them."
    yield "\n".join(f"- {network.name}" for network in NETWORKS)


def _facts_table(specs: Mapping[str, FamilySpec]) -> str:
    """Where the types differ, a row gives what any of them has."""
    live_keys = {key for spec in specs.values() for key in spec.options.fields}
    by_type = [_facts(spec, live_keys) for spec in specs.values()]
    rows = ([name, as_code(dict.fromkeys(value for facts in by_type for value in facts[name]))] for name in by_type[0])
    return table(["part or property", "names"], (row for row in rows if row[1]))


def _facts(spec: FamilySpec, live_keys: set[str]) -> dict[str, list[str]]:
    """A key that another type of the family reads is not listed as ignored. Its own row says which types have it."""
    options = spec.options
    own_section = [f"{spec.msst_section}.*"] if spec.msst_section != "model" else []
    return {
        "trunk": [spec.trunk],
        "heads, with a module for each stem": [spec.heads] if spec.heads else [],
        "LoRA's default targets": list(spec.lora_targets),
        "layers that LoRA skips": list(spec.lora_skips),
        "safe to change": [key for key in options.fields if options.properties(key).affects != "weights"],
        "MSST's keys for these options": [*own_section, *spec.msst_keys],
        "accepted and ignored": [key for key in options.dead if key not in live_keys],
    }
