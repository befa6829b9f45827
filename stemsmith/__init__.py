"""Train, score and run music source separators. Only the names in `__all__` are public."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# torch's threads spin while they wait for each other, and on a busy machine that keeps the awaited one off the core.
# OpenMP reads this once, when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

# Git on Windows checks the three symlinks out as text files; their targets are then found at the root.
if not (Path(__file__).parent / "models").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

if TYPE_CHECKING:
    from stemsmith.config.loading import build_model, load_config
    from stemsmith.evaluation.validation import validate
    from stemsmith.models.spec import Spec
    from stemsmith.separation.live import StemStream
    from stemsmith.separation.separator import Separator, load
    from stemsmith.tasks.task import Task
    from stemsmith.training.callbacks import Callback
    from stemsmith.training.logging.wandb_log import WandbOptions
    from stemsmith.training.run.outcome import Run
    from stemsmith.training.start import train
    from stemsmith.utils.errors import UserError

__all__ = [
    "Callback",
    "Run",
    "Separator",
    "Spec",
    "StemStream",
    "Task",
    "UserError",
    "WandbOptions",
    "build_model",
    "load",
    "load_config",
    "train",
    "validate",
]

_HOMES = {
    "Callback": "training.callbacks",
    "Run": "training.run.outcome",
    "Separator": "separation.separator",
    "Spec": "models.spec",
    "StemStream": "separation.live",
    "Task": "tasks.task",
    "UserError": "utils.errors",
    "WandbOptions": "training.logging.wandb_log",
    "build_model": "config.loading",
    "load": "separation.separator",
    "load_config": "config.loading",
    "train": "training.start",
    "validate": "evaluation.validation",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` answers without importing torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'stemsmith' has no attribute {name!r}")
    return getattr(import_module(f"stemsmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
