"""Tables of config keys, from their `Field`s."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from docs.generate.markdown import as_code, table
from stemsmith.utils.fields import REQUIRED, Field


def key_table(fields: Mapping[str, Field]) -> str:
    return shared_key_table({"": fields})


def shared_key_table(fields_by_type: Mapping[str, Mapping[str, Field]]) -> str:
    """One table for several model types, which says where they differ."""
    rows = []
    for key in dict.fromkeys(key for fields in fields_by_type.values() for key in fields):
        having = {name: fields[key] for name, fields in fields_by_type.items() if key in fields}
        meaning = _by_type(having, lambda field: field.help)
        if len(having) < len(fields_by_type):
            meaning += f" Only for {as_code(having)}."
        rows.append([f"`{key}`", _by_type(having, _default), meaning, _by_type(having, _accepted)])
    return table(["key", "default", "meaning", "accepts"], rows)


def _by_type(fields: Mapping[str, Field], describe: Callable[[Field], str]) -> str:
    """What most of the types have, followed by the exceptions."""
    types = defaultdict(list)
    for name, field in fields.items():
        types[describe(field)].append(name)
    usual, *others = sorted(types, key=lambda text: -len(types[text]))
    return " ".join([usual, *(f"({as_code(types[text])}: {text or 'none'})" for text in others)]).strip()


def _default(field: Field) -> str:
    if field.default is REQUIRED:
        return "required"
    if isinstance(field.default, (list, tuple, dict)):
        return ", ".join(map(str, field.default))
    return "" if field.default is None else str(field.default).replace("True", "true").replace("False", "false")


def _accepted(field: Field) -> str:
    """A parser says what it wants when it refuses a value."""
    try:
        field.parse(object())
    except ValueError as wanted:
        return str(wanted).replace(" (in quotes, if YAML reads it as something else)", "")
    return "anything"
