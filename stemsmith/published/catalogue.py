"""The list of published models: the shipped one, and a user's own. A name, once released, keeps its meaning."""

import os
import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from stemsmith.config.yaml_text import read_yaml
from stemsmith.utils.downloads.http import is_address
from stemsmith.utils.errors import UserError, did_you_mean
from stemsmith.utils.fields import REQUIRED, Field, boolean, integer, keyword, parse_field, several, text, within

SHIPPED = Path(str(resources.files("stemsmith.configs")), "published", "catalogue.yaml")
NO_LICENCE = "none is stated"


@dataclass(frozen=True)
class Score:
    test_set: str
    source: str
    sdr: dict[str, float]


@dataclass(frozen=True)
class Published:
    name: str
    model_type: str | None
    authors: list[str]
    job: str
    stems: list[str]
    date: str | None
    note: str | None
    licence: str | None
    weights: str
    mirrors: list[str]
    config: str | None
    config_mirrors: list[str]
    former_weights: str | None
    former_config: str | None
    """Addresses that are dead, or may have a new owner. They are never asked, but what came from them is still used."""
    sha256: str | None
    bytes: int | None
    needs_browser: bool
    scores: list[Score]

    @property
    def weight_addresses(self) -> list[str]:
        return [self.weights, *self.mirrors]

    @property
    def config_addresses(self) -> list[str]:
        return [*filter(None, [self.config]), *self.config_mirrors]

    @property
    def words(self) -> str:
        """What a search looks in."""
        parts = self.name, self.model_type, *self.authors, self.job, *self.stems, self.note
        return searchable(" ".join(filter(None, parts)))


def _sha256(value: Any) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", digest := keyword(value)):
        raise ValueError("64 hexadecimal digits")
    return digest


def _address(value: Any) -> str:
    if not is_address(address := text(value)):
        raise ValueError("an address that begins with hf://, https:// or http://")
    return address


def _score(value: Any) -> Score:
    try:
        sdr = {stem: within(-999, 999)(figure) for stem, figure in value["sdr"].items()}
        return Score(text(value["test_set"]), text(value["source"]), sdr)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise ValueError("with a test_set, a source, and an sdr for each stem") from None


FIELDS = {
    "model_type": Field(keyword, help="The type of network, for searching."),
    "authors": Field(several(text), [], help="Who trained it."),
    "job": Field(keyword, "separation", help="What it is for, such as `karaoke`."),
    "stems": Field(several(text), [], help="The stems that it gives, for searching and display."),
    "date": Field(text, help="When it was published."),
    "note": Field(text, help="A remark that `stemsmith models` shows."),
    "licence": Field(text, help="The licence of the weights."),
    "weights": Field(
        text,
        REQUIRED,
        help="An address, or a path from the catalogue's folder. YAML weights are a [bag](separation.md#ensembles).",
    ),
    "mirrors": Field(
        several(_address), [], help="Further addresses of the weights, tried in order. They require `sha256`."
    ),
    "config": Field(text, help="The address or path of the config."),
    "config_mirrors": Field(several(_address), [], help="Further addresses of the config, tried in order."),
    "former_weights": Field(
        _address, help="An old address. It is never contacted, but a file that was cached from it is still used."
    ),
    "former_config": Field(_address, help="The same for the config."),
    "sha256": Field(_sha256, help="The hash of the weights."),
    "bytes": Field(integer(), help="Their size, for display and `--check`."),
    "needs_browser": Field(boolean, False, help="True if the addresses are web pages."),
    "scores": Field(several(_score), [], help="Published scores."),
}


def catalogue() -> dict[str, Published]:
    """The user's entries win, so that a name which a later release adds cannot change theirs."""
    own = os.environ.get("STEMSMITH_CATALOGUE")
    return _shipped() | (_read(Path(own).expanduser()) if own else {})


def searchable(words: str) -> str:
    """So that `de-reverb` finds `dereverb`, and `Mel-Band` finds `mel_band`."""
    return re.sub(r"[-_]", "", words.casefold())


def nearest_names(name: str, cutoff: float = 0.6) -> str:
    """A sentence to append, or nothing."""
    near = get_close_matches(name.lower(), list(catalogue()), n=3, cutoff=cutoff)
    return f" Did you mean {' or '.join(near)}?" if near else ""


@cache
def _shipped() -> dict[str, Published]:
    return _read(SHIPPED)


def _read(file: Path) -> dict[str, Published]:
    entries = read_yaml(file, as_text=True) or {}
    if not isinstance(entries, dict):
        raise UserError(f"{file} is not a catalogue. Write each model's name, and under it its `key: value` lines.")
    return {name: _entry(name, values, file) for name, values in entries.items()}


def _entry(name: str, values: Any, file: Path) -> Published:
    if not re.fullmatch(r"[\w-]+", str(name)) or not isinstance(values, dict):
        raise UserError(f"{file}: {name} must be a name of letters, digits, _ and -, with `key: value` lines under it.")
    for key in values.keys() - FIELDS.keys():
        raise UserError(f"{file}: {name}.{key} is not a key of the catalogue.{did_you_mean(str(key), FIELDS)}")
    if not values.get("weights"):
        raise UserError(f"{file}: {name} has no weights. Add their address.")
    fields = {key: parse_field(f"{file}: {name}.{key}", field, values.get(key)) for key, field in FIELDS.items()}
    if fields["mirrors"] and not fields["sha256"]:
        raise UserError(f"{file}: {name} has mirrors, and no sha256 to show that they hold the same file. Add it.")
    if fields["mirrors"] and fields["weights"].lower().endswith((".yaml", ".yml")):
        raise UserError(f"{file}: {name} is a bag, whose members have no hash, so it can have no mirrors.")
    for key in "weights", "config":
        if fields[key] and not is_address(fields[key]):
            fields[key] = str(file.parent / Path(fields[key]).expanduser())
    return Published(name, **fields)
