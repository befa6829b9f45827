"""From a checkpoint to its config, and to a separator that is ready to use."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from ml_collections import ConfigDict

from stemsmith.models.compiling import compile_blocks
from stemsmith.models.factory import build_model
from stemsmith.models.weights import load_weights, type_of_weights
from stemsmith.separation.adapters import SavedAdapter, read_adapter
from stemsmith.separation.published import SHIPPED_CONFIGS, locate, published_config
from stemsmith.separation.separator import Separator
from stemsmith.utils.checkpoint import Checkpoint, read_checkpoint
from stemsmith.utils.config import ConfigSource, output_stems, plain, read_config, resolve_config, shareable
from stemsmith.utils.config_checks import implied_target
from stemsmith.utils.devices import DTYPES, describe_device, pick_device
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike
from stemsmith.utils.hardware import has_fast
from stemsmith.utils.log import log
from stemsmith.utils.model_types import CHANGE_NO_WEIGHTS, CUSTOM
from stemsmith.utils.names import matches_any

_LEAVE_NO_TRACE_IN_SHAPES = ("stft_n_fft", "stft_hop_length", "stft_win_length", "stereo", "skip_connection")


class ModelFiles(NamedTuple):
    base: Checkpoint
    adapter: SavedAdapter | None
    described: Checkpoint
    """The one whose config holds: an adapter may have other stems than its base."""


def load(
    checkpoint: PathLike,
    config: ConfigSource | None = None,
    device: str | torch.device = "auto",
    *,
    model_type: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    adapter: PathLike | None = None,
    precision: str | None = None,
    compile: bool = False,
) -> Separator:
    """Open a checkpoint file, a run folder's best, or a published model, which is downloaded.

    `config` is needed only for other tools' files. `adapter` is a LoRA adapter that was trained on `checkpoint`.
    `precision` and `compile` are for speed, and give way with a warning where the machine cannot.
    """
    target = pick_device(device)
    stored, saved, described = open_model(checkpoint, adapter)
    resolved = config_for(described, config, model_type, overrides)
    model = build_model(resolved, model_type=model_type)
    if saved:
        require_same_network(described, resolved)
        lora, _ = saved.attach(model, stored)
        lora.dissolve(model)
    else:
        load_weights(model, stored)
        require_same_meaning(stored, resolved)
        own = trained_config(stored) if overrides and config is None else None
        if own and (changes := changes_between(own[0], resolved)):
            log.warning(f"{own[1]} describes these weights otherwise ({changes}), so the stems may be wrong.")
    if precision in DTYPES and not has_fast(precision, target):
        log.warning(f"{describe_device(target)} would only emulate {precision}, which is slower. Using fp32.")
        precision = "fp32"
    separator = Separator(model, resolved, target, precision=precision)
    if compile:
        compile_blocks(model, target)
    what = f"{stored.path} ({resolved.training.model_type})" + (f" with {saved.checkpoint.path}" if saved else "")
    log.info(f"Loaded {what} on {describe_device(target)}, in {separator.precision}.")
    return separator


def open_model(checkpoint: PathLike, adapter: PathLike | None) -> ModelFiles:
    saved = read_adapter(adapter) if adapter else None  # first, as the base may be a long download
    stored = open_checkpoint(checkpoint)
    return ModelFiles(stored, saved, saved.checkpoint if saved and saved.checkpoint.config else stored)


def open_checkpoint(location: PathLike) -> Checkpoint:
    checkpoint = read_checkpoint(locate(location))
    # Not where there is more: a network of the user's own may hold adapters.
    if all(".lora_" in name for name in checkpoint.weights) or checkpoint.path.stem == "adapter_model":
        raise UserError(
            f"{checkpoint.path} holds LoRA adapters, not a plain model. Give peft's folder as --lora_checkpoint_peft, "
            "and its base as --start_check_point. Adapters from loralib cannot be used."
        )
    return replace(checkpoint, address=str(location))


def config_for(
    checkpoint: Checkpoint, given: ConfigSource | None, model_type: str | None, overrides: Mapping[str, Any] | None
) -> ConfigDict:
    """The config that was given, else the one inside the checkpoint, else the YAML beside it."""
    source = given
    if source is None and checkpoint.config is not None:
        source = shareable(checkpoint.config)
    if source is None:
        if (file := _config_file(checkpoint)) is None:
            raise UserError(f"{checkpoint.path} holds weights but no config. Give its YAML file with --config_path.")
        log.info(f"Using the config {file}.")
        source = read_config(file) if file.parent == SHIPPED_CONFIGS else shareable(read_config(file))
    return resolve_config(source, overrides, model_type, type_of_weights(checkpoint.weights))


def trained_config(checkpoint: Checkpoint) -> tuple[ConfigDict, Path] | None:
    """The network and stems that the weights were trained with, and the file that says so."""
    file = None if checkpoint.config else _config_file(checkpoint, needed=False)
    try:
        written = read_config(file) if file else checkpoint.config or {}
        # Only these, so that nothing is said about the rest of a file that the user did not give.
        keys = {"audio": ("sample_rate",), "training": ("instruments", "target_instrument", "model_type")}
        parts = {name: {key: (written.get(name) or {}).get(key) for key in own} for name, own in keys.items()}
        if not written.get("model"):
            parts["training"]["model_type"] = CUSTOM
        elif target := implied_target(written["model"], parts["training"]):
            parts["training"]["target_instrument"] = target
        config = resolve_config(parts | {"model": written.get("model")}, type_hint=type_of_weights(checkpoint.weights))
    except (UserError, AttributeError):  # a YAML file that lies there by chance
        return None
    return config, file or checkpoint.path


def require_same_network(checkpoint: Checkpoint, config: ConfigDict) -> None:
    """For an adapter, whose base is loaded tolerantly, so that shapes would not tell."""
    require_same_meaning(checkpoint, config)
    trained = plain(resolve_config(checkpoint.config).model) if checkpoint.config else {}
    for key, before in trained.items():
        if (now := plain(config.model.get(key))) != before and not matches_any(key, CHANGE_NO_WEIGHTS):
            raise UserError(f"{checkpoint.path} was trained with model.{key} {before}, not {now}. Undo the change.")


def require_same_meaning(checkpoint: Checkpoint, config: ConfigDict) -> None:
    if checkpoint.config and (changes := changes_between(resolve_config(checkpoint.config), config)):
        raise UserError(
            f"{checkpoint.path} was trained with another config ({changes}), so the stems would be wrong. "
            "It holds its own: leave out --config_path, or undo the change."
        )


def changes_between(trained: ConfigDict, config: ConfigDict, stems: bool = True) -> str:
    """Where `config` would run these weights without complaint, but not as they were trained. Empty if nowhere."""
    pairs = {"the stems": [[name.casefold() for name in output_stems(it)] for it in (trained, config)]} if stems else {}
    pairs["audio.sample_rate"] = [trained.audio.sample_rate, config.audio.sample_rate]
    for key in (it for it in _LEAVE_NO_TRACE_IN_SHAPES if it in trained.model):
        pairs[f"model.{key}"] = [trained.model.get(key), config.model.get(key)]
    return "; ".join(f"{name}: {before}, not {now}" for name, (before, now) in pairs.items() if before != now)


def _config_file(checkpoint: Checkpoint, needed: bool = True) -> Path | None:
    if checkpoint.address and (published := published_config(checkpoint.address, needed)):
        return published
    weights = checkpoint.path
    beside = weights.with_suffix(".yaml"), weights.with_suffix(".yml"), weights.with_name("config.yaml")
    return next((file for file in beside if file.is_file()), None)
