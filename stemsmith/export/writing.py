"""Writes a model as the field reads it: bare weights, a config that MSST loads, a model card, and ONNX."""

import os
from collections.abc import Iterable
from pathlib import Path

from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.checkpoints.files import write_safetensors, write_tensors
from stemsmith.checkpoints.meaning import changes_between
from stemsmith.checkpoints.weights import difference
from stemsmith.config.yaml_text import dump_yaml
from stemsmith.export.apps import app_files
from stemsmith.export.card import CARD, model_card
from stemsmith.export.card_scores import CardScores
from stemsmith.export.msst_config import for_msst, keys_with_paths
from stemsmith.export.onnx_export import ONNX_FILES, require_onnx, write_onnx
from stemsmith.models.factory import has_own_network, spec_for
from stemsmith.models.spec import tables_in
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.files import write_text
from stemsmith.utils.log import log
from stemsmith.utils.staging import staged

Model = tuple[nn.Module, ConfigDict]


def export(
    models: Iterable[Model],
    folder: Path,
    *,
    safetensors: bool = False,
    fp16: bool = False,
    onnx: bool = False,
    scores: CardScores | None = None,
) -> Path:
    """Several models are averaged, and for `onnx` the first is given that mean. Returns the file of weights."""
    name = "model.safetensors" if safetensors else "model.ckpt"
    with staged(folder, (name, "config.yaml", *(ONNX_FILES if onnx else ()))) as stage:
        if onnx:
            require_onnx()
        mean, (model, config) = average(models)
        weights = _in_fp16(mean, tables_in(model)) if fp16 else mean
        if broken := [key for key, tensor in weights.items() if not tensor.isfinite().all()]:
            advice = "Leave out --fp16." if fp16 else "Export an earlier checkpoint."
            raise UserError(f"The export would hold NaN or infinity, in {some_of(broken, 2)}. {advice}")
        (write_safetensors if safetensors else write_tensors)(stage / name, weights)
        write_text(stage / "config.yaml", dump_yaml(for_msst(config), tag_tuples=True))
        for companion, text in _companions(folder, stage / name, model, config, scores).items():
            if os.path.lexists(folder / companion):
                log.warning(f"{folder / companion} already exists, and is kept unchanged.")
            else:
                write_text(stage / companion, text)
        if onnx:
            model.load_state_dict(mean)
            agreement = write_onnx(model, config, stage)
    if onnx:
        files = [file for onnx_name in ONNX_FILES if (file := folder / onnx_name).exists()]
        listed, size = " and ".join(map(str, files)), sum(file.stat().st_size for file in files) / 1e6
        log.info(f"Wrote {listed} ({size:.1f} MB), which agrees with torch to {agreement:.0f} dB.")
    if config.training.own_edit:
        log.info(
            "These weights belong to an edited network. Stemsmith loads them only with --edit_model, and other tools "
            "need the same edit."
        )
    if keys := keys_with_paths(config):
        log.info(
            f"config.yaml leaves out this machine's paths, in {', '.join(keys)}. To use them, pass them with --set."
        )
    return folder / name


def _companions(
    folder: Path, weights: Path, model: nn.Module, config: ConfigDict, scores: CardScores | None
) -> dict[str, str]:
    """By file name, the model card and what other apps need."""
    is_portable = weights.suffix == ".ckpt" and not has_own_network(config)
    uvr_type = spec_for(config.training.model_type).uvr_type(config) if is_portable else None
    uvr_hash, texts = app_files(weights, uvr_type) if uvr_type else (None, {})
    return {CARD: model_card(folder.resolve().name, model, config, weights.name, scores, uvr_hash), **texts}


def average(models: Iterable[Model]) -> tuple[dict[str, Tensor], Model]:
    """A running mean, so that memory does not grow with their number. Also returns the first."""
    each = iter(models)
    first, config = next(each)
    mean = {name: tensor.clone() for name, tensor in first.state_dict().items()}
    for count, (other, its_config) in enumerate(each, start=2):
        weights = other.state_dict()
        if differing := difference(weights, mean) or changes_between(config, its_config):
            raise UserError(f"Checkpoint {count} cannot be averaged with the first: {differing}.")
        for name, tensor in mean.items():
            if tensor.is_floating_point():
                tensor.lerp_(weights[name], 1 / count)
    return mean, (first, config)


def _in_fp16(weights: dict[str, Tensor], tables: set[str]) -> dict[str, Tensor]:
    """Tables stay as they are: an angle is a large multiple of a frequency in them, and so would be its error."""
    rounded = {name: tensor.half() for name, tensor in weights.items() if tensor.is_floating_point()}
    return weights | {name: tensor for name, tensor in rounded.items() if name not in tables}
