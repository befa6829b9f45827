"""From a file, a recipe's name or a mapping to a checked, complete and locked config."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ml_collections import ConfigDict

from stemsmith.config.checks import complete
from stemsmith.config.limits import Budget
from stemsmith.config.model_types import choose_type
from stemsmith.config.msst_layout import in_model_section, restore_instruments, take_keys, take_own_section
from stemsmith.config.reader import Reader, section_in
from stemsmith.config.schema import TRAINING, sections_of
from stemsmith.config.yaml_text import read_yaml
from stemsmith.models.factory import CUSTOM, MODEL_TYPES, OWN_FILES, Hint, build_network, spec_for
from stemsmith.models.unsupported import refuse_config
from stemsmith.utils.errors import UserError, did_you_mean
from stemsmith.utils.fields import is_null, parse_field, plain
from stemsmith.utils.files import PathLike
from stemsmith.utils.imports import is_import_path
from stemsmith.utils.log import log
from stemsmith.utils.names import matches_any
from stemsmith.utils.own_code import Code, OwnCode

if TYPE_CHECKING:
    from torch import nn

ConfigSource: TypeAlias = PathLike | Mapping[str, Any] | ConfigDict


def load_config(
    source: ConfigSource, overrides: Mapping[str, Any] | None = None, *, model_type: str | None = None
) -> ConfigDict:
    """Read and check a config, and return it.

    `source` is a YAML file, its address, the name of a shipped recipe, or a mapping. `overrides` maps dotted keys to
    new values, as in `{"training.lr": 3e-4}`.
    """
    return resolve_config(source, overrides, model_type)


def build_model(config: ConfigSource, *, model_type: str | None = None, edit_model: Code = None) -> "nn.Module":
    """Build the untrained network that a config describes.

    The network maps `(batch, channels, samples)` to `(batch, stems, channels, samples)`. For a network of your own,
    give `model_type` as `package.module:Class`. `edit_model` is a function that takes the built network, and either
    changes it or returns another.
    """
    return build_network(load_config(config, model_type=model_type), OwnCode(model_type, edit_model=edit_model))


def resolve_config(
    source: ConfigSource,
    overrides: Mapping[str, Any] | None = None,
    model_type: str | None = None,
    hint: Hint | None = None,
) -> ConfigDict:
    """`load_config`, with a hint from weights for what the config leaves open."""
    raw, hint = read_config(source), hint or Hint()
    overrides = {in_model_section(key): value for key, value in (overrides or {}).items()}
    restore_instruments(section_in(raw, "training"))
    take_own_section(raw)
    if {"training.instruments", "training.target_instrument"} & set(overrides):
        model, named = section_in(raw, "model"), model_type or raw["training"].get("model_type")
        if named != CUSTOM and not is_import_path(str(named)):
            for key in model.keys() & {spec.stems_key for spec in MODEL_TYPES.values()}:
                model[key] = None  # it followed from the stems that are being replaced
    for key, value in overrides.items():
        _assign(raw, key, plain(value))
    model, training = section_in(raw, "model"), section_in(raw, "training")
    stated = parse_field("training.model_type", TRAINING.fields["model_type"], training.get("model_type"))
    named = model_type or stated
    refuse_config(raw, spec_for(named).options if named else None, is_typed=bool(named or hint.model_type))
    training["model_type"] = choose_type(model, model_type, stated, hint.model_type)
    spec = spec_for(training["model_type"])
    section_in(raw, "audio")
    take_keys(raw, spec, overrides)
    model |= {key: it for key, it in hint.options.items() if key in spec.options.fields and is_null(model.get(key))}

    if is_null(training.get("loss")):
        training["loss"] = spec.default_loss
    config = Reader(sections_of(training["model_type"]), tuple(overrides)).read(raw)
    complete(config)
    return _in_written_order(config).lock()


def _in_written_order(section: dict[str, Any]) -> ConfigDict:
    """A ConfigDict sorts its keys by default, and does not pass `sort_keys` on to the sections that it converts."""
    fields = {key: _in_written_order(it) if isinstance(it, dict) else it for key, it in section.items()}
    return ConfigDict(fields, sort_keys=False, allow_dotted_keys=True)


def separation_chunk(config: ConfigDict) -> int:
    """The samples that the network sees at once outside training."""
    return config.inference.chunk_size or spec_for(config.training.model_type).chunk(config) or config.audio.chunk_size


def separation_window(config: ConfigDict) -> str:
    return config.inference.window or spec_for(config.training.model_type).window


def separation_method(config: ConfigDict) -> dict[str, object]:
    """All that shapes the stems, apart from the network."""
    method = {"chunk_size": separation_chunk(config), "window": separation_window(config)}
    return method | {"num_overlap": config.inference.num_overlap, "normalize": config.inference.normalize}


def changed_options(one: ConfigDict, other: ConfigDict) -> list[str]:
    """The keys of `model` that differ, and under which the same weights would mean something else."""
    first, second = _options_of(one), _options_of(other)
    changed = (key for key in first | second if first.get(key) != second.get(key))
    return [key for key in changed if _shapes_weights(key, one) or _shapes_weights(key, other)]


def _options_of(config: ConfigDict) -> dict[str, Any]:
    """The `model` section in one spelling."""
    return plain(config.model) | plain(spec_for(config.training.model_type).effective_options(config.model))


def _shapes_weights(option: str, config: ConfigDict) -> bool:
    spec = spec_for(config.training.model_type)
    is_unused = any(matches_any(f"model.{option}", keys.split()) for keys, _ in spec.unused_settings(config))
    return spec.options.properties(option).affects == "weights" and not is_unused


def planned_ranks(config: ConfigDict) -> int:
    """For estimates, which are made before any process has started."""
    return len(config.run.device_ids or [0])


def global_batch(config: ConfigDict, ranks: int) -> int:
    return config.training.batch_size * config.training.gradient_accumulation_steps * ranks


def trains_lora(config: ConfigDict) -> bool:
    return config.run.train_lora_peft or config.run.train_lora_loralib


def shareable(config: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """Without the `run` section: its author's folders and devices mean nothing elsewhere."""
    return {name: section for name, section in plain(config).items() if name != "run"}


def recipes() -> dict[str, Path]:
    files = (Path(str(file)) for file in resources.files("stemsmith.configs").iterdir())
    return {file.stem: file for file in sorted(files) if file.suffix == ".yaml"}


def is_recipe(source: ConfigSource) -> bool:
    """A file of the same name comes first."""
    return not isinstance(source, (Mapping, ConfigDict)) and str(source) in recipes() and not Path(source).is_file()


def read_config(source: ConfigSource) -> dict[str, Any]:
    """As it was written, but in our sections: not yet checked or completed."""
    if isinstance(source, (Mapping, ConfigDict)):
        Budget("The config").spend_on_tree(source)
        written = plain(source)
    else:
        written = _download(source) if isinstance(source, str) and "://" in source else _read_file(source)
    return next(filter(None, (files.from_own_layout(written) for files in OWN_FILES)), written)


def _download(address: str) -> dict[str, Any]:
    from stemsmith.utils.downloads.cache import local_file  # slow to import
    from stemsmith.utils.downloads.http import is_address, without_secrets

    if not is_address(address):  # not repeated back, as it may hold a password
        raise UserError("The config's address must begin with hf://, https:// or http://.")
    path = local_file(address)
    log.info(f"Using the config {without_secrets(address)}, as downloaded to {path}. Delete that to fetch it anew.")
    written = _read_file(path)
    if written.get("run"):
        log.warning("The run section of a downloaded config is ignored. Give those settings as flags.")
    return shareable(written)


def _read_file(source: PathLike) -> dict[str, Any]:
    path = recipes()[str(source)] if is_recipe(source) else Path(source).expanduser()
    if not path.is_file():
        advice = did_you_mean(str(source), recipes()) or f" The recipes are {', '.join(recipes())}."
        raise UserError(f"The config {source} is neither a file nor a recipe.{advice}")
    content = read_yaml(path)
    if not isinstance(content, dict) or not {"model", "training"} & content.keys():
        raise UserError(f"{path} is not a config: it needs a model section and a training section.")
    return plain(content)


def _assign(raw: dict[str, Any], dotted_key: str, value: Any) -> None:
    *parents, key = dotted_key.split(".")
    for parent in parents:
        raw = section_in(raw, parent)
    raw[key] = value
