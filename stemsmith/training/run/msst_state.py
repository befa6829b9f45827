"""Continues one of MSST's training checkpoints, as its `--load_*` flags ask."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import torch

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.checkpoints.weights import unwrap
from stemsmith.config.loading import global_batch
from stemsmith.training.logging.monitor import Row
from stemsmith.training.progress import Progress, Validation, steps_per_epoch
from stemsmith.training.trainer import Trainer
from stemsmith.training.validation.monitored_metric import MonitoredMetric
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import plain

_KEYS = {
    "load_optimizer": "optimizer_state_dict",
    "load_scheduler": "scheduler_state_dict",
    "load_epoch": "epoch",
    "load_best_metric": "best_metric",
    "load_all_metrics": "all_metrics",
    "load_all_losses": "all_losses",
}


def continue_msst(checkpoint: Checkpoint | None, trainer: Trainer, progress: Progress, is_exact: bool) -> list[Row]:
    """Returns the earlier epochs as rows for `metrics.jsonl`. `is_exact`: the model is the checkpoint's own."""
    config, plateau = trainer.config, trainer.schedule.plateau
    asked = _asked(checkpoint, trainer)
    if checkpoint and "load_optimizer" in asked:
        if not is_exact:
            raise UserError(
                "--load_optimizer needs the checkpoint's own network and stems, with no LoRA. Leave it out."
            )
        _load_optimizer(checkpoint, trainer)
    if "load_epoch" in asked:
        progress.epochs_done = int(asked["load_epoch"]) + 1  # MSST counts from 0
        progress.step = progress.epochs_done * steps_per_epoch(config)
        progress.next_example = progress.step * global_batch(config, trainer.ranks.size)
    monitored = MonitoredMetric.of(config)
    if checkpoint and "best" in (scheduler := asked.get("load_scheduler", {})):
        plateau.best = _best(float(scheduler["best"]), checkpoint, monitored, "load_scheduler")
        plateau.stale = int(scheduler["num_bad_epochs"])
    if checkpoint and "load_best_metric" in asked:
        score = _best(float(asked["load_best_metric"]), checkpoint, monitored, "load_best_metric")
        progress.history.append(
            Validation(
                epoch=progress.epoch,
                step=progress.step,
                weights="raw",
                score=score,
                sdr=score if monitored == MonitoredMetric() else None,
                scheduled=True,
                file=None,
                permanent=False,
            )
        )
    losses, metrics = (plain(asked.get(flag, {})) for flag in ("load_all_losses", "load_all_metrics"))
    rows = [_row(epoch, losses, metrics) for epoch in range(progress.epochs_done)]
    return [
        {"step": epoch * steps_per_epoch(config), "epoch": epoch, **row} for epoch, row in enumerate(rows, 1) if row
    ]


def _asked(checkpoint: Checkpoint | None, trainer: Trainer) -> dict[str, Any]:
    """The checkpoint's entry for each flag that is set."""
    run, asked = trainer.config.run, {}
    for flag, key in _KEYS.items():
        if not run[flag]:
            continue
        if checkpoint is None or "format_version" in checkpoint.extras:
            raise UserError(
                f"--{flag} needs one of MSST's checkpoints as --start_check_point. For a Stemsmith run, use --resume."
            )
        if checkpoint.extras.get(key) is None:
            raise UserError(f"--{flag} cannot be used: {checkpoint.path} holds no {key}. Leave the flag out.")
        is_by_step = not trainer.schedule.follows_plateau
        follows_the_step = flag.startswith("load_all") or (flag == "load_scheduler" and is_by_step)
        if follows_the_step and not run.load_epoch:
            raise UserError(f"--{flag} needs --load_epoch too, as it continues from that step.")
        asked[flag] = checkpoint.extras[key]
    return asked


def _best(stated: float, checkpoint: Checkpoint, monitored: MonitoredMetric, flag: str) -> float:
    """MSST does not say which metric its best score is in, so that is checked against its epochs, where it has them."""
    epochs = plain(checkpoint.extras.get("all_metrics") or {}).values()
    if not epochs and not monitored.stem:
        return stated
    key = "/".join(filter(None, ["valid", *monitored]))
    scores = [score for epoch in epochs if (score := _scores(epoch).get(key)) is not None]
    if not scores:
        raise UserError(
            f"--{flag} cannot be used: {checkpoint.path} holds no scores by the {monitored}. Give the "
            "--metric_for_scheduler that it was trained with, or leave the flag out."
        )
    return stated if any(math.isclose(stated, score, abs_tol=1e-4) for score in scores) else max(scores)


def _load_optimizer(checkpoint: Checkpoint, trainer: Trainer) -> None:
    saved, ours = checkpoint.extras["optimizer_state_dict"], trainer.config.training.optimizer
    theirs = str(checkpoint.extras.get("optimizer_name", ours)).lower()
    if theirs != ours:
        raise UserError(
            f"{checkpoint.path} holds the state of {theirs}, but training.optimizer is {ours}. Make them agree."
        )

    # MSST numbers parameters in the order of its weights: a shared one once, frozen ones too, buffers never.
    tensors = trainer.model.state_dict(keep_vars=True)
    names = {parameter: name for name, parameter in trainer.model.named_parameters()}
    order = list(dict.fromkeys(tensors[key] for key in unwrap(checkpoint.weights, tensors) if tensors[key] in names))
    if ours == "muon":
        order.sort(key=lambda parameter: parameter.ndim < 2)
    numbers = [(number, group) for group in saved["param_groups"] for number in group["params"]]
    misfit = UserError(f"The optimizer state in {checkpoint.path} does not fit this model. Leave out --load_optimizer.")
    if len(numbers) != len(order):
        raise misfit

    state = {}
    for (number, group), parameter in zip(numbers, order, strict=True):
        if entry := saved["state"].get(number):
            if any(key in entry and entry[key].numel() != parameter.numel() for key in ("exp_avg", "square_avg")):
                raise misfit
            counted_in_group = {"step": torch.tensor(float(group["step"]))} if "step" in group else {}
            state[names[parameter]] = counted_in_group | {key: _own_copy(value) for key, value in entry.items()}
    first = saved["param_groups"][0]
    trainer.optimization.load_state_dict(
        {"state": state, "running": {key: first[key] for key in trainer.optimization.running}}
    )
    # As far as the plateau had lowered the rate, but never above what the config asks for.
    trainer.schedule.plateau.scale = min(1.0, float(first["lr"]) / (trainer.optimization.base_lrs[0] or 1))


def _own_copy(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value  # not a view of the mapped file


def _row(epoch: int, losses: Mapping[str, Any], metrics: Mapping[str, Any]) -> Row:
    row: Row = {}
    if values := losses.get(f"epoch_{epoch}"):
        row["train/loss"] = fmean(values)
    return row | _scores(metrics.get(f"epoch_{epoch}", {}))


def _scores(epoch: Mapping[str, Any]) -> Row:
    """From each song's score, by metric and stem."""
    row: Row = {}
    for metric, by_stem in epoch.items():
        if stems := {f"valid/{metric}/{stem}": fmean(songs) for stem, songs in by_stem.items() if songs}:
            row |= {f"valid/{metric}": fmean(stems.values()), **stems}
    return row
