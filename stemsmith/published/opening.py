"""From a path, an address or a name to a checkpoint, and to the config that goes with it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from stemsmith.checkpoints.files import Checkpoint, read_checkpoint
from stemsmith.checkpoints.lora.adapter_files import SavedAdapter, read_adapter
from stemsmith.checkpoints.weights import shapes_of
from stemsmith.config.loading import ConfigSource, read_config, resolve_config, shareable
from stemsmith.config.msst_layout import MSST_KEYS, OWN_SECTIONS
from stemsmith.config.schema import keys_of_the_weights
from stemsmith.models.factory import CUSTOM, Hint
from stemsmith.models.unsupported import refuse_weights
from stemsmith.published.addresses import locate, named_model, published_config
from stemsmith.published.bags import read_bag
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike
from stemsmith.utils.imports import is_import_path
from stemsmith.utils.log import log, muted
from stemsmith.utils.names import dotted_items


class ModelFiles(NamedTuple):
    base: Checkpoint
    adapter: SavedAdapter | None
    described: Checkpoint
    """The one whose config holds: an adapter may have other stems than its base."""


def open_model(checkpoint: PathLike, adapter: PathLike | None) -> ModelFiles:
    saved = read_adapter(adapter) if adapter else None  # first, as the base may be a long download
    stored = open_checkpoint(checkpoint)
    return ModelFiles(stored, saved, saved.checkpoint if saved and saved.checkpoint.config else stored)


def open_checkpoint(location: PathLike) -> Checkpoint:
    if bag := read_bag(location):
        location = bag.only_member()
    checkpoint = read_checkpoint(locate(location))
    # Not where there is more: a network of the user's own may hold adapters.
    if all(".lora_" in name for name in checkpoint.weights) or checkpoint.path.stem == "adapter_model":
        raise UserError(
            f"{checkpoint.path} holds LoRA adapters, not a plain model. Give peft's folder as --lora_checkpoint_peft, "
            "and its base as --start_check_point. Adapters from loralib cannot be used."
        )
    match checkpoint.extras:
        case {"training_state": {"ema": _}}:
            log.info(f"{checkpoint.path} holds raw and averaged weights. Using the raw ones, from model_state_dict.")
    return replace(checkpoint, address=str(location))


def config_for(
    checkpoint: Checkpoint, given: ConfigSource | None, model_type: str | None, overrides: Mapping[str, Any] | None
) -> ConfigDict:
    """The config that was given, else the one inside the checkpoint, else the YAML beside it."""
    if checkpoint.config is None and not is_import_path(model_type or ""):
        refuse_weights(checkpoint.weights)
    source = given
    if source is None and checkpoint.config is not None:
        source = shareable(checkpoint.config)
    if source is None:
        if (file := config_file(checkpoint)) is None:
            raise UserError(f"{checkpoint.path} holds weights but no config. Give its YAML file with --config_path.")
        log.info(f"Using the config {file}.")
        source = shareable(read_config(file))
    config = resolve_config(source, overrides, model_type, _hint(checkpoint))
    is_published = given is None and checkpoint.address and named_model(checkpoint.address)
    if (
        is_published
        and config.inference.num_overlap == 1
        and "inference.num_overlap" not in dict(dotted_items(overrides or {}))
    ):
        config.inference.num_overlap = 2
        log.info("Its config's inference.num_overlap of 1 would leave seams between the chunks, so 2 is used.")
    return config


def trained_config(checkpoint: Checkpoint) -> tuple[ConfigDict, Path] | None:
    """The network and stems that the weights were trained with, and the file that says so."""
    file = None if checkpoint.config else config_file(checkpoint, needed=False)
    try:
        with muted():
            written = read_config(file) if file else checkpoint.config or {}
        # Only these, so that nothing is said about the rest of a file that the user did not give.
        parts = {name: written[name] for name in ("model", *OWN_SECTIONS) if name in written}
        parts["training"] = {}
        for section, key in (dotted.split(".") for dotted in (*keys_of_the_weights(), *MSST_KEYS)):
            if key in (written.get(section) or {}):
                parts.setdefault(section, {})[key] = written[section][key]
        if not any(written.get(name) for name in ("model", *OWN_SECTIONS)):
            parts["training"]["model_type"] = CUSTOM
        with muted():
            config = resolve_config(parts, hint=_hint(checkpoint))
    except (UserError, TypeError):  # a YAML file that lies there by chance
        return None
    return config, file or checkpoint.path


def _hint(checkpoint: Checkpoint) -> Hint:
    return Hint.of_weights(shapes_of(checkpoint.weights))


def config_file(checkpoint: Checkpoint, needed: bool = True) -> Path | None:
    if checkpoint.address and (published := published_config(checkpoint.address, needed)):
        return published
    weights = checkpoint.path
    beside = weights.with_suffix(".yaml"), weights.with_suffix(".yml"), weights.with_name("config.yaml")
    return next((file for file in beside if file.is_file()), None)
