"""Checks everything that a run needs, puts its parts together, and runs it."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch
from ml_collections import ConfigDict

from stemsmith.data.augment import unsupported
from stemsmith.data.batches import stream_batches
from stemsmith.data.examples import Examples
from stemsmith.data.songs import index_songs
from stemsmith.evaluation.validation import index_validation_songs
from stemsmith.models.factory import build_model
from stemsmith.models.weights import load_weights
from stemsmith.separation.loading import config_for
from stemsmith.training.judging import Judge
from stemsmith.training.loop import Loop, steps_per_epoch
from stemsmith.training.monitor import Monitor
from stemsmith.training.run_folder import RunFolder
from stemsmith.training.summary import summarise_run
from stemsmith.training.trainer import Trainer
from stemsmith.training.wandb_log import WandbLog, WandbOptions
from stemsmith.utils.checkpoint import read_checkpoint
from stemsmith.utils.config import ConfigSource, load_config
from stemsmith.utils.devices import pick_device
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike
from stemsmith.utils.log import log, log_to_console, log_to_file


@dataclass(frozen=True)
class Run:
    """What `train` leaves behind. The best is None only where no validation gave a score."""

    folder: Path
    last_checkpoint: Path
    best_checkpoint: Path | None
    best_sdr: float | None


def train(
    config: ConfigSource,
    data_path: PathLike | Sequence[PathLike] | None = None,
    valid_path: PathLike | Sequence[PathLike] | None = None,
    results_path: PathLike | None = None,
    *,
    model_type: str | None = None,
    wandb: WandbOptions | None = None,
    **run_options: object,
) -> Run:
    """Train a separator. `run_options` are further keys of the config's `run` section, such as `seed`."""
    given = {"data_path": data_path, "valid_path": valid_path, "results_path": results_path, **run_options}
    overrides = {f"run.{key}": value for key, value in given.items() if value is not None}
    with log_to_console():
        if isinstance(start := given.get("start_check_point"), (str, os.PathLike)) and start:
            resolved = config_for(read_checkpoint(start), config, model_type, overrides)
        else:
            resolved = load_config(config, overrides, model_type=model_type)
        return _train(resolved, model_type, wandb)


def _train(config: ConfigDict, model_type: str | None, wandb: WandbOptions | None) -> Run:
    run, settings = config.run, config.training
    if missing := [f"--{key}" for key in ("data_path", "valid_path", "results_path") if not run[key]]:
        raise UserError(f"Training needs {' and '.join(missing)}.")
    device = pick_device(run.device, run.device_ids)
    folder = RunFolder(config)
    folder.refuse_if_taken()
    training_songs = index_songs(run.data_path, settings.instruments)
    validation_songs = index_validation_songs(run.valid_path, config)
    examples = Examples(training_songs.songs, config)
    trainer = _build_trainer(config, model_type, device)
    workers = _default_workers(device) if run.num_workers is None else run.num_workers

    # Nothing has been written so far, so a mistake leaves nothing to clean up.
    folder.create()
    with log_to_file(folder.log_file):
        log.info(summarise_run(config, trainer, training_songs, validation_songs, workers))
        for kind, index in ("Training", training_songs), ("Validation", validation_songs):
            for note in index.notes:
                log.warning(f"{kind} songs: {note}")
        if names := unsupported(config.augmentations):
            log.warning(f"These augmentations are not supported yet, and are left out: {', '.join(names)}.")

        batches = stream_batches(
            examples,
            settings.batch_size,
            num_workers=workers,
            prefetch_factor=run.prefetch_factor if workers else None,
            pin_memory=run.pin_memory and device.type == "cuda",
        )
        with _build_monitor(config, folder, wandb) as monitor, closing(batches):
            loop = Loop(config, trainer, Judge(config, trainer, validation_songs.songs, examples), folder, monitor)
            loop.run(batches)

        if not (records := loop.progress.records()):
            return Run(folder.path, folder.last_checkpoint, None, None)
        best, sdr = folder.best_checkpoint(records[-1]), records[-1]["sdr"]
        log.info(f"Done. The best mean SDR is {sdr:.2f} dB, in {best}")
        return Run(folder.path, folder.last_checkpoint, best, sdr)


def _build_trainer(config: ConfigDict, model_type: str | None, device: torch.device) -> Trainer:
    torch.manual_seed(config.run.seed)
    model = build_model(config, model_type=model_type)
    if config.run.start_check_point:
        load_weights(model, read_checkpoint(config.run.start_check_point))
    return Trainer(model, config, device)


def _build_monitor(config: ConfigDict, folder: RunFolder, wandb: WandbOptions | None) -> Monitor:
    settings = config.training
    examples_per_step = settings.batch_size * settings.gradient_accumulation_steps
    return Monitor(
        folder.metrics_file,
        total_steps=settings.num_epochs * steps_per_epoch(config),
        audio_seconds_per_step=examples_per_step * config.audio.chunk_size / config.audio.sample_rate,
        wandb=WandbLog(wandb, config, folder.path) if wandb else None,
    )


def _default_workers(device: torch.device) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return 1 if device.type == "cpu" else max(1, min(8, cores - 1))
