"""A bag: a YAML file that lists the models beside it, with each one's weight for each stem. The format is Demucs'."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from stemsmith.config.yaml_text import read_yaml
from stemsmith.published.addresses import locate, named_model
from stemsmith.utils.downloads.http import is_address, without_secrets
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import Field, non_negative, parse_field, positive, several, text
from stemsmith.utils.files import PathLike


@dataclass(frozen=True)
class Bag:
    name: str
    members: list[str]
    """Addresses or paths."""
    weights: list[list[float]] | None
    segment: float | None
    """The most seconds to separate at once."""

    def only_member(self) -> str:
        if len(self.members) > 1:
            raise UserError(
                f"{self.name} is a bag of {len(self.members)} models, which you can separate with, score or use as a "
                "teacher. To train, adapt or export, give one of them: "
                f"{', '.join(map(without_secrets, self.members))}."
            )
        return self.members[0]


def is_bag(source: str) -> bool:
    return without_secrets(source).lower().endswith((".yaml", ".yml"))


def read_bag(location: PathLike) -> Bag | None:
    """None for anything but a YAML file, and then nothing is downloaded."""
    model, name = named_model(location), without_secrets(os.fspath(location))
    source = model.weights if model else os.fspath(location)
    return parse_bag(name, source, locate(location).expanduser()) if is_bag(source) else None


def parse_bag(name: str, source: str, file: Path) -> Bag:
    content = read_yaml(file, as_text=True)
    if not isinstance(content, dict) or not content.get("models"):
        raise UserError(f"{name} is YAML, but lists no models. A config goes with --config_path, beside its weights.")
    signatures, weights, segment = (
        parse_field(f"{key} in {name}", Field(parse), content.get(key))
        for key, parse in (
            ("models", several(_signature)),
            ("weights", several(several(non_negative))),
            ("segment", positive),
        )
    )
    if weights and (
        len(weights) != len(signatures) or len(set(map(len, weights))) > 1 or 0 in map(sum, zip(*weights, strict=True))
    ):
        raise UserError(f"The weights in {name} need a row for each model, and in each stem's column one above 0.")
    if is_address(source):
        folder = source.partition("?")[0].rpartition("/")[0]
        return Bag(name, [f"{folder}/{signature}.safetensors" for signature in signatures], weights, segment)
    return Bag(name, [str(_file_of(signature, file)) for signature in signatures], weights, segment)


def _signature(value: object) -> str:
    if not re.fullmatch(r"[\w-]+", signature := text(value)):
        raise ValueError("a file's name, without a folder or a suffix")
    return signature


def _file_of(signature: str, bag: Path) -> Path:
    """Demucs may end a `.th` file's name with the start of its hash."""
    for pattern in f"{signature}.safetensors", f"{signature}.th", f"{signature}-*.th":
        for file in sorted(bag.parent.glob(pattern)):
            return file
    raise UserError(f"{bag} lists {signature}, but has no {signature}.safetensors or {signature}.th beside it.")
