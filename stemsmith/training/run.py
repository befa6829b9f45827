"""`stemsmith.train`: one process, or one for each device."""

from collections.abc import Sequence
from functools import partial

from ml_collections import ConfigDict

from stemsmith.training.criterion import Criterion
from stemsmith.training.job import run_job
from stemsmith.training.launch import launch
from stemsmith.training.outcome import Run
from stemsmith.training.run_config import run_config
from stemsmith.training.wandb_log import WandbOptions
from stemsmith.utils.config import ConfigSource
from stemsmith.utils.devices import pick_devices
from stemsmith.utils.files import PathLike
from stemsmith.utils.log import log_to_console
from stemsmith.utils.ranks import local_rank


def train(
    config: ConfigSource | None = None,
    data_path: PathLike | Sequence[PathLike] | None = None,
    valid_path: PathLike | Sequence[PathLike] | None = None,
    results_path: PathLike | None = None,
    *,
    resume: bool = False,
    model_type: str | None = None,
    wandb: WandbOptions | None = None,
    **run_options: object,
) -> Run:
    """Train a separator. `run_options` are further keys of the config's `run` section, such as `seed`.

    `resume` continues the run in `results_path`, or starts it if there is none.
    """
    given = {"data_path": data_path, "valid_path": valid_path, "results_path": results_path, **run_options}
    overrides = {f"run.{key}": value for key, value in given.items() if value is not None}
    with log_to_console():
        return start(run_config(config, overrides, model_type, resume), model_type, wandb, resume)


def start(config: ConfigDict, model_type: str | None, wandb: WandbOptions | None, resume: bool) -> Run:
    Criterion.of(config)  # a misspelt stem should not wait for a long index
    ids = config.run.device_ids or []
    if len(ids) < 2 or local_rank() is not None:
        return run_job(config, model_type, wandb, resume)
    pick_devices(config.run.device, ids)  # fail here, not in one rank of many
    return launch(partial(run_job, config, model_type, wandb, resume), len(ids))
