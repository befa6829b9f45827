"""`stemsmith.train`: one process, or one for each device."""

from collections.abc import Sequence
from functools import partial

from torch import nn

from stemsmith.config.loading import ConfigSource
from stemsmith.data.effects.table import own_effects
from stemsmith.losses.table import LOSSES
from stemsmith.metrics.table import METRICS
from stemsmith.training.callbacks import Callback
from stemsmith.training.distributed.launch import launch
from stemsmith.training.job import run_job
from stemsmith.training.logging.sweep import Trial
from stemsmith.training.logging.wandb_log import WandbOptions
from stemsmith.training.run.outcome import Run
from stemsmith.training.run.request import Request, run_request
from stemsmith.utils.devices import pick_devices
from stemsmith.utils.distributed.ranks import local_rank
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike
from stemsmith.utils.log import log, log_to_console
from stemsmith.utils.own_code import Code, OwnCode, as_list, split_own


def train(
    config: ConfigSource | None = None,
    data_path: PathLike | Sequence[PathLike] | None = None,
    valid_path: PathLike | Sequence[PathLike] | None = None,
    results_path: PathLike | None = None,
    *,
    resume: bool = False,
    model_type: str | None = None,
    wandb: WandbOptions | None = None,
    model: nn.Module | None = None,
    edit_model: Code = None,
    task: Code = None,
    dataset: Code = None,
    loss: Code = None,
    effect: Code = None,
    metrics: Code = None,
    callbacks: Sequence[Callback] = (),
    **run_options: object,
) -> Run:
    """Train a separator, and return a `Run` that says where its checkpoints are.

    - `resume` continues the run in `results_path`, or starts it if there is none.
    - `wandb` takes `WandbOptions`, and turns on logging to wandb. Under a sweep's agent, it also makes the run that
      agent's trial.
    - `model` is a network to train in place of the one that the config describes.
    - `edit_model`, `task`, `dataset`, `loss`, `effect` and `metrics` take your own code, as objects or import paths.
      The last three may be lists. `docs/how-to/extending.md` describes them all.
    - `callbacks` is a list of `Callback` objects, which can watch the run and stop it.
    - Any other keyword, such as `seed`, sets that key of the config's `run` section.
    """
    if not isinstance(model_type, str | None):
        raise UserError("model_type takes a type's name or an import path. Give a network that is built as model=.")
    given = {"data_path": data_path, "valid_path": valid_path, "results_path": results_path, **run_options}
    overrides = {f"run.{key}": value for key, value in given.items() if value is not None}
    loss_names, losses = split_own(as_list(loss), LOSSES, "losses")
    metric_names, own_metrics = split_own(as_list(metrics), METRICS, "metrics")
    overrides |= {key: names for key, names in [("training.loss", loss_names), ("run.metrics", metric_names)] if names}
    own = OwnCode(model_type, model, edit_model, task, dataset, losses, own_effects(as_list(effect)), own_metrics)
    if not isinstance(callbacks, Sequence) or not all(isinstance(it, Callback) for it in callbacks):
        raise UserError("callbacks must be a list of objects whose class derives from stemsmith.Callback.")
    with log_to_console():
        trial = Trial.current() if wandb else None
        request = run_request(config, overrides, own, resume, wandb, trial=trial)
        return start(request._replace(callbacks=callbacks))


def start(request: Request) -> Run:
    run = request.config.run
    if len(run.device_ids or []) < 2 or local_rank() is not None:
        return run_job(request)
    pick_devices(run.device, run.device_ids)  # fail here, not in one rank of many
    if any(isinstance(part, nn.Module) for part in (request.own.model, *request.own.losses.values())):
        log.warning(
            "Each rank trains a copy, so the modules that you passed stay as they are. "
            "Take the trained network from the run with stemsmith.load."
        )
    return launch(partial(run_job, request), len(run.device_ids))
