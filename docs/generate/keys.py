"""The page of config keys, from their `Field`s."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from docs.generate.markdown import table
from stemsmith.config.schema import SECTIONS
from stemsmith.models.factory import MODEL_TYPES
from stemsmith.utils.fields import REQUIRED, Field

_HEADER = ["key", "default", "meaning", "accepts"]
_FAMILIES = {
    "Band-split models": [name for name in MODEL_TYPES if name.startswith(("bs_", "mel_band_"))],
    "SCNet": ["scnet", "scnet_masked", "scnet_tran"],
    "BandIt": ["bandit", "bandit_v2"],
}


def page() -> Iterator[str]:
    yield "# Config keys"
    yield (
        "A key that is absent, `null` or `None` takes its default. Where no default is given, the key is off or "
        "follows from others. [Configs](config.md) has the rules, the optimizers and the schedules. "
        "[Augmentations](augmentations.md), [restoration](../how-to/restoration.md) and [LoRA](fine-tuning.md#lora) "
        "have their sections' keys."
    )
    for name in "audio", "training", "inference":
        yield f"## `{name}`"
        yield _table({name: SECTIONS[name].fields})
    yield "## `run`"
    yield "Each [flag of `train`](commands.md#train) with one of these names sets that key:"
    yield ", ".join(f"`{key}`" for key, field in SECTIONS["run"].fields.items() if not field.help) + "."
    yield "The run sets these itself:"
    yield _table({"run": {key: field for key, field in SECTIONS["run"].fields.items() if field.help}})
    yield "## `model`"
    yield "[Model families](models.md) describes each network."
    grouped = {name: title for title, names in _FAMILIES.items() for name in names}
    for title in dict.fromkeys(grouped.get(name, name) for name in MODEL_TYPES):
        yield f"### {title}"
        yield _table({name: MODEL_TYPES[name].options.fields for name in _FAMILIES.get(title, [title])})


def _table(fields_by_type: Mapping[str, Mapping[str, Field]]) -> str:
    rows = []
    for key in dict.fromkeys(key for fields in fields_by_type.values() for key in fields):
        having = {name: fields[key] for name, fields in fields_by_type.items() if key in fields}
        meaning = _by_type(having, lambda field: field.help)
        if len(having) < len(fields_by_type):
            meaning += f" Only for {_listed(list(having))}."
        rows.append([f"`{key}`", _by_type(having, _default), meaning, _by_type(having, _accepted)])
    return table(_HEADER, rows)


def _by_type(fields: Mapping[str, Field], describe: Callable[[Field], str]) -> str:
    """What most of the types have, followed by the exceptions."""
    types = defaultdict(list)
    for name, field in fields.items():
        types[describe(field)].append(name)
    usual, *others = sorted(types, key=lambda text: -len(types[text]))
    return " ".join([usual, *(f"({_listed(types[text])}: {text or 'none'})" for text in others)]).strip()


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _default(field: Field) -> str:
    if field.default is REQUIRED:
        return "required"
    if isinstance(field.default, (list, tuple)):
        return ", ".join(map(str, field.default))
    return "" if field.default is None else str(field.default).replace("True", "true").replace("False", "false")


def _accepted(field: Field) -> str:
    """A parser says what it wants when it refuses a value."""
    try:
        field.parse(object())
    except ValueError as wanted:
        return str(wanted).replace(" (in quotes, if YAML reads it as something else)", "")
    return "anything"
