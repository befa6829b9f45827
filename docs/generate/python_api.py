"""The page of the Python API, from its signatures and docstrings."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

import stemsmith


def page() -> Iterator[str]:
    yield "# Python API"
    yield (
        "Only the names on this page are public. A mistake raises `stemsmith.UserError`. "
        "[Using Python](../how-to/python.md) has examples."
    )
    for name in sorted(stemsmith.__all__, key=lambda name: (name[0].isupper(), name)):
        public = getattr(stemsmith, name)
        yield f"## {name}"
        yield from _described(f"stemsmith.{name}", public)
        for member_name, member in _methods(public):
            yield f"### {name}.{member_name}"
            yield from _described(member_name, member)


def _methods(public: Any) -> Iterator[tuple[str, Any]]:
    """Those with a docstring, which are the ones that users call or override."""
    for name, member in vars(public).items() if inspect.isclass(public) else ():
        if inspect.isfunction(member) and member.__doc__ and not name.startswith("_"):
            yield name, member


def _described(name: str, public: Any) -> Iterator[str]:
    if not (inspect.isclass(public) and issubclass(public, Exception)):
        signature = textwrap.fill(f"{name}({', '.join(_parameters(public))})", 80, subsequent_indent="    ")
        yield f"```python\n{signature}\n```"
    # A dataclass without a docstring is given its signature as one.
    if public.__doc__ and not (dataclasses.is_dataclass(public) and public.__doc__.startswith(f"{public.__name__}(")):
        yield inspect.cleandoc(public.__doc__)


def _parameters(public: Any) -> Iterator[str]:
    """Without annotations, whose spelling differs between versions of Python."""
    parameters = [it for it in inspect.signature(public).parameters.values() if it.name != "self"]
    first_keyword = next((it for it in parameters if it.kind is it.KEYWORD_ONLY), None)
    for parameter in parameters:
        if parameter is first_keyword:
            yield "*"
        name = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "") + parameter.name
        is_plain = isinstance(parameter.default, (bool, int, float, str, tuple, type(None)))
        default = repr(parameter.default) if is_plain else "..."
        yield name if parameter.default is parameter.empty else f"{name}={default}"
