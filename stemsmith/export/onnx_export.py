"""A network as one ONNX graph, from a chunk of audio to its stems. No file is kept until it has agreed with torch."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.config.loading import separation_chunk, separation_window
from stemsmith.config.stems import output_stems
from stemsmith.export.onnx_translations import Translations
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log

ONNX_FILES = "model.onnx", "model.onnx.data"
"""The second holds the weights where they would bring the first near protobuf's limit of 2 GB."""

_OPSET = 18  # the oldest that torch's exporter writes, so that older runtimes read it
_LEAST_DB = 70
_MOST_SILENCE = 2**12
"""Samples, enough to empty the last frame of an STFT of 8,192. The Gabor transform takes one FFT of the whole chunk,
which fills a longer silence with its rounding. The norms then lift that, so that torch disagrees even with itself."""


def require_onnx() -> None:
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise UserError(f'--onnx needs {", ".join(missing)}. In the checkout, run pip install -e ".[onnx]".')


def write_onnx(model: nn.Module, config: ConfigDict, folder: Path) -> float:
    """`model` is on the CPU, in eval mode. Returns the agreement in dB. After an error, the caller clears `folder`."""
    path, mixture = folder / ONNX_FILES[0], _probe(config)
    with torch.no_grad():
        expected = model(mixture)
    log.info(f"Exporting to ONNX, for chunks of {mixture.shape[-1]:,} samples. A large model takes some minutes.")
    refusal = f"{config.training.model_type} ({type(model).__name__}) cannot be exported to ONNX"
    try:
        _save(model, mixture, _metadata(config), path)
        agreement = _agreement(expected, _run(path, mixture))
    except OSError:
        raise
    except Exception as error:  # the exporter and the runtime each have many kinds
        raise UserError(f"{refusal}: {_cause(error)}. Leave out --onnx.") from error
    if not agreement >= _LEAST_DB:
        raise UserError(
            f"{refusal}: onnxruntime agrees with torch to {agreement:.0f} dB, not {_LEAST_DB}. Leave out --onnx."
        )
    return agreement


def _metadata(config: ConfigDict) -> dict[str, str]:
    """What a caller must do around the network. Each value is JSON."""
    facts = {
        "model_type": config.training.model_type,
        "stems": output_stems(config),
        "sample_rate": config.audio.sample_rate,
        "num_channels": config.audio.num_channels,
        "chunk_size": separation_chunk(config),
        "num_overlap": config.inference.num_overlap,
        "window": separation_window(config),
        "normalize": config.inference.normalize,
    }
    return {key: json.dumps(value) for key, value in facts.items()}


class _Translated(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, mixture: Tensor) -> Tensor:
        with Translations():
            return self.model(mixture)


@torch.no_grad()
def _save(model: nn.Module, mixture: Tensor, metadata: dict[str, str], path: Path) -> None:
    pair = mixture.repeat(2, 1, 1)  # the tracer takes a size of 1 for a constant
    with _quietly():
        traced = torch.export.export(_Translated(model), (pair,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
        program = torch.onnx.export(
            traced,
            input_names=["mixture"],
            output_names=["stems"],
            dynamic_shapes=[{0: "batch"}],
            opset_version=_OPSET,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        _tidy(program.model)
    program.model.metadata_props.update(metadata)
    program.save(path, external_data=False)  # torch overrules this for a large model


def _tidy(graph: Any) -> None:
    """The exporter's passes but for its rewrites, which take quadratic time, and which runtimes do on loading."""
    from onnx_ir.passes import common
    from onnxscript import optimizer

    optimizer.inline(graph)
    optimizer.fold_constants(graph, onnx_shape_inference=True)
    common.RemoveUnusedNodesPass()(graph)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(graph)
    common.DeduplicateInitializersPass()(graph)
    common.CommonSubexpressionEliminationPass()(graph)
    common.ClearMetadataAndDocStringPass()(graph)  # each node's stack trace, with the user's paths


def _probe(config: ConfigDict) -> Tensor:
    """Noise that ends in silence, where a lost epsilon would show."""
    shape = 1, config.audio.num_channels, separation_chunk(config)
    mixture = 0.1 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    mixture[..., max(shape[-1] * 3 // 4, shape[-1] - _MOST_SILENCE) :] = 0
    return mixture


def _run(path: Path, mixture: Tensor) -> Tensor:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return torch.from_numpy(session.run(None, {"mixture": mixture.numpy()})[0])


def _agreement(expected: Tensor, found: Tensor) -> float:
    error = (expected - found).double().norm()
    return float(20 * torch.log10(expected.double().norm() / error)) if error else torch.inf


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own insides, and of packages that no separator needs."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
