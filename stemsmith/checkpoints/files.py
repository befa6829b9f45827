"""Checkpoint files: ours and other tools', read without ever running code."""

import pickle
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from ml_collections import ConfigDict
from torch import Tensor

from stemsmith.config.limits import Budget
from stemsmith.metrics.table import METRICS
from stemsmith.models.factory import OWN_FILES
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.fields import plain
from stemsmith.utils.files import PathLike, archive_is_sound, atomic_write, is_special
from stemsmith.utils.log import log

FORMAT_VERSION = 1

_SUFFIXES = (".ckpt", ".safetensors", ".pt", ".pth", ".bin", ".th", ".chpt")
# The first counts. SCNet's and Demucs' trainers keep the last weights in `state`, and separate with `best_state`.
_USUAL_KEYS = ("best_state", "model_state_dict", "state_dict", "state")
_BEST_NAME = re.compile(
    r"model_.+_ep_(?P<epoch>\d+)_(?P<metric>\w+?)_(?P<score>-?\d+\.\d+)(__(?P<stem>.+?)_only)?(__.+)?\.ckpt"
)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    weights: dict[str, Tensor]
    config: dict[str, Any] | None
    """Ours hold one, and so do files in a family's own format."""
    extras: dict[str, Any]
    """Whatever lies beside the weights, such as training state."""
    address: str | None = None
    """How it was asked for, which may be a published model's name."""


def best_name(model_type: str, epoch: int, metric: str, stem: str | None, score: float, details: str = "") -> str:
    return f"model_{model_type}_ep_{epoch}_{metric}_{score:.4f}{f'__{stem}_only' if stem else ''}{details}.ckpt"


def last_name(model_type: str) -> str:
    return f"last_{model_type}.ckpt"


def state_name(model_type: str, step: int | str) -> str:
    return f"state_{model_type}_step_{step}.ckpt"


def write_checkpoint(path: Path, config: ConfigDict, weights: Mapping[str, Tensor], **extras: Any) -> None:
    content = {
        "format_version": FORMAT_VERSION,
        "config": plain(config),
        "model_state_dict": {name: tensor.cpu() for name, tensor in weights.items()},
        **extras,
    }
    write_tensors(path, content)


def write_tensors(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            # On a full disk torch hides the OSError behind its own failure to close the archive.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def write_safetensors(path: Path, weights: Mapping[str, Tensor], **metadata: str) -> None:
    # Cloned, as the format cannot share a tensor between names.
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in weights.items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(own, {"format": "pt", **metadata}))


def read_checkpoint(location: PathLike, lazy: bool = True) -> Checkpoint:
    """Read a file, or the best checkpoint of a run folder. Lazy tensors keep the file open while they live."""
    path = Path(location).expanduser()
    if path.is_dir():
        path = choose_in_folder(path)
    content, metadata = _load(path, lazy)
    if not isinstance(content, Mapping):
        raise UserError(f"{path} holds a {type(content).__name__}, not weights. Save the model's state_dict.")
    ours = "format_version" in content and isinstance(content.get("config"), dict)
    if ours and content["format_version"] != FORMAT_VERSION:
        raise UserError(
            f"{path} is in format {content['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade Stemsmith."
        )
    if ours:
        Budget(f"The config in {path}").spend_on_tree(content["config"])
    state = _state_dict_in(content, path)
    weights = tensors_in(state)
    if not weights:
        raise UserError(f"{path} holds no weights, only {some_of(content)}. Give a model's checkpoint.")
    extras = {} if state is content else {key: value for key, value in content.items() if value is not state}
    return Checkpoint(path, weights, content["config"] if ours else _config_in(metadata or content, path), extras)


def tensors_in(part: Any) -> dict[str, Tensor]:
    items = part.items() if isinstance(part, Mapping) else ()
    return {str(name): value for name, value in items if isinstance(value, Tensor)}


def _config_in(header: Mapping[str, Any], path: Path) -> dict[str, Any] | None:
    try:
        config = next(filter(None, (files.config_in(header) for files in OWN_FILES)), None)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise UserError(f"{path} describes its network wrongly ({error!r:.80}). Download or copy it again.") from error
    Budget(f"The config in {path}").spend_on_tree(config)
    return plain(config)


def _state_dict_in(content: Mapping[Any, Any], path: Path) -> Mapping[Any, Any]:
    keys = [key for key, part in content.items() if _has_weights(part)]
    if not keys:
        return next((content[key] for key in _USUAL_KEYS if isinstance(content.get(key), Mapping)), content)
    usual = [key for key in _USUAL_KEYS if key in keys]
    # Beside a state dict there may be a generator's state, which is a tensor too.
    if not usual and any(isinstance(it, Tensor) and "." in str(name) for name, it in content.items()):
        return content
    if not usual and len(keys) > 1:
        raise UserError(f"{path} holds several sets of weights: {some_of(keys)}. Save the one to use on its own.")
    taken = (usual or keys)[0]
    others = [key for key, part in content.items() if key != taken and _holds_other_weights(part)]
    if others and "format_version" not in content:  # ours also resume, which takes every set
        log.info(f"{path} holds several sets of weights. Using {taken}, not {some_of(others)}.")
    return content[taken]


def _has_weights(part: Any) -> bool:
    """Counters alone are no weights."""
    return isinstance(part, Mapping) and any(isinstance(it, Tensor) and it.numel() > 1 for it in part.values())


def _holds_other_weights(part: Any) -> bool:
    """An average often lies a level down, beside its counter. An optimizer's tensors lie deeper still."""
    return _has_weights(part) or (isinstance(part, Mapping) and any(map(_has_weights, part.values())))


def scored_in_folder(folder: Path) -> list[Path]:
    """The checkpoints whose names hold a score, best first."""
    named = {file: match for file in _checkpoints_in(folder) if (match := _BEST_NAME.fullmatch(file.name))}
    # In a run of ours, an unknown metric is the user's own. Elsewhere it may be a loss, of which less is better.
    is_a_run = (folder / "metrics.jsonl").is_file()
    if not (scored := {file: match for file, match in named.items() if is_a_run or match["metric"] in METRICS}):
        return []
    # A kill can leave files from before a change of metric, whose scores are on another scale.
    latest = scored[max(scored, key=lambda file: (int(scored[file]["epoch"]), file.stat().st_mtime))]
    alike = [file for file, it in scored.items() if it.group("metric", "stem") == latest.group("metric", "stem")]
    scores = {file: float(scored[file]["score"]) for file in alike}
    # A name's score is rounded, so where two are the same, the exact ones in the files decide.
    counts = Counter(scores.values())
    for file in [file for file in alike if is_a_run and counts[scores[file]] > 1]:
        with suppress(UserError, KeyError):
            scores[file] = read_checkpoint(file).extras["validation"]["score"]
    return sorted(alike, key=lambda file: (scores[file], int(scored[file]["epoch"])), reverse=True)


def _checkpoints_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix in _SUFFIXES and file.is_file())


def choose_in_folder(folder: Path) -> Path:
    if scored := scored_in_folder(folder):
        return scored[0]
    files = _checkpoints_in(folder)
    if len(files) != 1:
        found = f"several: {some_of(file.name for file in files)}" if files else "none"
        raise UserError(f"Cannot tell which checkpoint in {folder} to use, as it holds {found}. Name a file.")
    if files[0].match(last_name("*")):
        log.warning(
            f"{folder} has no best checkpoint, so its last weights are used, whatever they score: {files[0].name}."
        )
    return files[0]


def _load(path: Path, lazy: bool) -> tuple[Any, dict[str, str] | None]:
    """With a safetensors file's metadata."""
    if is_special(path):
        raise UserError(f"{path} is a pipe or a device, not a checkpoint. Give a file.")
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise UserError(f"Cannot read the checkpoint {path}: {error.strerror}. Check the path.") from error
    is_safetensors, is_zip = head[8:9] == b"{", head.startswith(b"PK")
    if not (is_safetensors or is_zip or head.startswith(b"\x80")):
        raise UserError(f"{path} is {_describe_impostor(head)}, not a checkpoint. Download the weights again.")
    damaged = UserError(f"{path} is truncated or damaged. Download or copy it again.")
    if is_zip and not archive_is_sound(path):
        raise damaged
    try:
        if is_safetensors:
            with safetensors.safe_open(path, "pt") as opened:
                return safetensors.torch.load_file(path), opened.metadata()
        stand_ins = [(stand_in, name) for files in OWN_FILES for name, stand_in in files.stand_ins.items()]
        with torch.serialization.safe_globals([*_numpy_data(), *stand_ins]):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip and lazy), None
    except Exception as error:  # a damaged file can fail in any way
        culprit = re.search(r"GLOBAL ([\w.]+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and culprit:
            raise UserError(
                f"{path} pickles code ({culprit[1]}), so it is refused, and nothing was run. "
                "Ask its author for a plain state dict or a .safetensors file."
            ) from None
        raise damaged from error


def _describe_impostor(head: bytes) -> str:
    if not head:
        return "empty"
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "an HTML page"
    return "a Git LFS pointer" if head.startswith(b"version https://git-lfs") else "damaged, or some other kind of file"


def _numpy_data() -> list[Any]:
    """What NumPy's numbers and arrays unpickle through. MSST stores its scores as these."""
    builders: list[Any] = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]]
    under_both_names = [
        (builder, f"numpy.{core}.multiarray.{builder.__name__}")
        for builder in builders
        for core in ("core", "_core")  # NumPy 1 and 2
    ]
    numeric_dtypes = {type(np.dtype(code)) for code in "?bhilqBHILQefd"}
    return [*under_both_names, np.ndarray, np.dtype, *numeric_dtypes]
