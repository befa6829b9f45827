"""From a checkpoint to its config, and to a separator that is ready to use."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ml_collections import ConfigDict

from stemsmith.models.factory import build_model
from stemsmith.models.weights import load_weights, type_of_weights
from stemsmith.separation.separator import Separator
from stemsmith.utils.checkpoint import Checkpoint, read_checkpoint
from stemsmith.utils.config import ConfigSource, output_stems, resolve_config
from stemsmith.utils.devices import describe_device, pick_device
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike
from stemsmith.utils.log import log

_LEAVE_NO_TRACE_IN_SHAPES = ("stft_n_fft", "stft_hop_length", "stft_win_length", "stereo", "skip_connection")


def load(
    checkpoint: PathLike,
    config: ConfigSource | None = None,
    device: str | torch.device = "auto",
    *,
    model_type: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Separator:
    """Open a checkpoint file, or a run folder's best. `config` is needed only for other tools' files."""
    target = pick_device(device)
    stored = read_checkpoint(checkpoint)
    resolved = config_for(stored, config, model_type, overrides)
    model = build_model(resolved, model_type=model_type)
    load_weights(model, stored)
    if changes := changes_of_meaning(stored, resolved):
        raise UserError(
            f"{stored.path} was trained with another config ({changes}), so the stems would be wrong. "
            "It holds its own: leave out --config_path, or undo the change."
        )
    separator = Separator(model, resolved, target)
    log.info(
        f"Loaded {stored.path} ({resolved.training.model_type}) on {describe_device(target)}, in {separator.precision}."
    )
    return separator


def config_for(
    checkpoint: Checkpoint, given: ConfigSource | None, model_type: str | None, overrides: Mapping[str, Any] | None
) -> ConfigDict:
    """The config that was given, else the one inside the checkpoint, else the YAML beside it."""
    source, hint = given, type_of_weights(checkpoint.weights)
    if source is None and checkpoint.config is not None:
        # Its author's folders and devices mean nothing here.
        source = {name: section for name, section in checkpoint.config.items() if name != "run"}
    if source is None:
        source = _yaml_beside(checkpoint.path)
        log.info(f"Using the config {source}.")
    return resolve_config(source, overrides, model_type, hint)


def changes_of_meaning(checkpoint: Checkpoint, config: ConfigDict) -> str:
    """Where `config` would run these weights without complaint, but not as they were trained. Empty if nowhere."""
    if checkpoint.config is None:
        return ""
    trained = resolve_config(checkpoint.config)
    pairs = {"the stems": [[name.casefold() for name in output_stems(it)] for it in (trained, config)]}
    pairs["audio.sample_rate"] = [trained.audio.sample_rate, config.audio.sample_rate]
    for key in _LEAVE_NO_TRACE_IN_SHAPES:
        pairs[f"model.{key}"] = [trained.model.get(key), config.model.get(key)]
    return "; ".join(f"{name}: {before}, not {now}" for name, (before, now) in pairs.items() if before != now)


def _yaml_beside(weights: Path) -> Path:
    for candidate in (weights.with_suffix(".yaml"), weights.with_suffix(".yml"), weights.with_name("config.yaml")):
        if candidate.is_file():
            return candidate
    raise UserError(f"{weights} holds weights but no config. Give its YAML file with --config_path.")
