"""Asks each of a model's addresses whether it still has the file, without downloading it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stemsmith.published.bags import is_bag, parse_bag
from stemsmith.published.catalogue import Published
from stemsmith.utils.downloads.cache import local_file
from stemsmith.utils.downloads.http import Stated, Unreachable, ask, is_address, without_secrets
from stemsmith.utils.downloads.hub import ask_hub
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import muted


class Link(NamedTuple):
    address: str
    state: str
    """`ok`, `wrong`, `dead`, `unreachable` or `not asked`."""
    detail: str

    @property
    def has_failed(self) -> bool:
        return self.state not in ("ok", "not asked")


def check_links(model: Published) -> Iterator[Link]:
    if model.needs_browser:
        yield Link(model.weights, "not asked", "a web page")
        return
    for address in model.weight_addresses:
        yield _check(address, Stated(model.bytes, model.sha256))
    if is_bag(model.weights):  # Its few lines of YAML are fetched, as only they name its members.
        members = []
        with suppress(UserError), muted():
            members = parse_bag(model.name, model.weights, local_file(model.weights, model.sha256)).members
        yield from (_check(member, Stated(None, None)) for member in members)
    for address in filter(is_address, model.config_addresses):
        yield _check(address, Stated(None, None))


def _check(address: str, expected: Stated) -> Link:
    shown = without_secrets(address)
    if not is_address(address):
        return (
            Link(shown, "not asked", "a local file") if Path(address).exists() else Link(shown, "dead", "no such file")
        )
    try:
        stated = ask_hub(address) if address.startswith("hf://") else ask(address)
    except UserError as error:
        return Link(shown, "unreachable" if isinstance(error, Unreachable) else "dead", str(error))
    facts = {"size": (stated.size, expected.size), "SHA-256": (stated.sha256, expected.sha256)}
    known = {name: values for name, values in facts.items() if None not in values}
    if wrong := [f"its {name} is {theirs}, not {ours}" for name, (theirs, ours) in known.items() if theirs != ours]:
        return Link(shown, "wrong", "; ".join(wrong))
    news = [f"its {name} is {theirs}" for name, (theirs, ours) in facts.items() if theirs and not ours]
    return Link(shown, "ok", "; ".join([*(f"the {name} matches" for name in known), *news]) or "it answers")
