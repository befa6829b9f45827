"""Writes a model as the rest of the field reads it: bare weights, a config that MSST loads, and ONNX."""

from collections.abc import Iterable
from pathlib import Path

from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.checkpoints.files import write_safetensors, write_tensors
from stemsmith.checkpoints.loading import changes_between
from stemsmith.checkpoints.msst_config import for_msst
from stemsmith.checkpoints.onnx_export import ONNX_FILES, require_onnx, write_onnx
from stemsmith.checkpoints.weights import difference
from stemsmith.config.yaml_text import dump_yaml
from stemsmith.models.spec import is_position_table
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.files import make_output_folder, write_text

Model = tuple[nn.Module, ConfigDict]


def export(
    models: Iterable[Model], folder: Path, *, safetensors: bool = False, fp16: bool = False, onnx: bool = False
) -> Path:
    """Several models are averaged, and for `onnx` the first is given that mean. Returns the file of weights."""
    path, config_path = folder / ("model.safetensors" if safetensors else "model.ckpt"), folder / "config.yaml"
    names = path.name, config_path.name, *(ONNX_FILES if onnx else ())
    if at_risk := [name for name in names if (folder / name).exists()]:
        raise UserError(f"{folder} already holds {' and '.join(at_risk)}. Choose another --output.")
    if onnx:
        require_onnx()
    weights, (model, config) = _average(models)
    if onnx:
        model.load_state_dict(weights)
    if fp16:
        weights = {name: it.half() if _may_round(name, it) else it for name, it in weights.items()}
    if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        advice = "Leave out --fp16." if fp16 else "Export an earlier checkpoint."
        raise UserError(f"The export would hold NaN or infinity, in {some_of(broken, 2)}. {advice}")
    make_output_folder(folder)
    if onnx:  # first, so that a refusal leaves nothing in the way of the next try
        write_onnx(model, config, folder)
    (write_safetensors if safetensors else write_tensors)(path, weights)
    write_text(config_path, dump_yaml(for_msst(config), tag_tuples=True))
    return path


def _average(models: Iterable[Model]) -> tuple[dict[str, Tensor], Model]:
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


def _may_round(name: str, tensor: Tensor) -> bool:
    # A position's angle is a large multiple of these, and so would be its error.
    return tensor.is_floating_point() and not is_position_table(name)
