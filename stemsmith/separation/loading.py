"""From a checkpoint to a separator that is ready to use."""

from collections.abc import Mapping
from typing import Any

import torch

from stemsmith.checkpoints.bags import read_bag
from stemsmith.checkpoints.identity import Identity
from stemsmith.checkpoints.loading import (
    ModelFiles,
    changes_between,
    config_for,
    open_model,
    require_same_meaning,
    require_same_network,
    trained_config,
)
from stemsmith.checkpoints.weights import load_weights
from stemsmith.config.loading import ConfigSource, build_model, separation_chunk
from stemsmith.config.stems import network_stems
from stemsmith.models.compiling import compile_blocks
from stemsmith.separation.ensemble import Ensemble
from stemsmith.separation.separator import Separator
from stemsmith.utils.devices import DTYPES, describe_device, pick_device
from stemsmith.utils.files import PathLike
from stemsmith.utils.hardware import has_fast
from stemsmith.utils.log import log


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
    """Open a checkpoint file, a run folder's best, a bag of models, or a published model, which is downloaded.

    `config` is needed only for other tools' files. `adapter` is a LoRA adapter that was trained on `checkpoint`.
    `precision` and `compile` are for speed, and give way with a warning where the machine cannot.
    """
    target, bag = pick_device(device), read_bag(checkpoint)

    def one(location: PathLike) -> Separator:
        separator = _load(open_model(location, adapter), config, target, model_type, overrides, precision, compile)
        if bag and bag.segment and not separator.config.inference.chunk_size:
            longest = int(bag.segment * separator.sample_rate)
            separator.config.inference.chunk_size = min(longest, separation_chunk(separator.config))
        return separator

    if bag is None:
        return one(checkpoint)
    if adapter or len(bag.members) == 1:
        return one(bag.only_member())
    return Ensemble.of_bag(bag, list(map(one, bag.members)))


def _load(
    files: ModelFiles,
    config: ConfigSource | None,
    target: torch.device,
    model_type: str | None,
    overrides: Mapping[str, Any] | None,
    precision: str | None,
    compile: bool,
) -> Separator:
    stored, saved, described = files
    resolved = config_for(described, config, model_type, overrides)
    model = build_model(resolved, model_type=model_type)
    if saved:
        require_same_network(described, resolved)
        lora, _ = saved.attach(model, len(network_stems(resolved)), stored)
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
    separator.checkpoints = [Identity.of(it) for it in (stored, saved and saved.checkpoint) if it]
    if compile:
        compile_blocks(model, target)
    what = f"{stored.path} ({resolved.training.model_type})" + (f" with {saved.checkpoint.path}" if saved else "")
    log.info(f"Loaded {what} on {describe_device(target)}, in {separator.precision}.")
    return separator
