"""One rank's part in a run: checks what it needs, puts the parts together, and runs the loop."""

import logging
import os
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import torch
from ml_collections import ConfigDict

from stemsmith.data.batches import stream_batches
from stemsmith.data.examples import Examples
from stemsmith.data.songs import SongIndex, index_songs
from stemsmith.evaluation.validation import index_validation_songs
from stemsmith.models.factory import build_model
from stemsmith.models.weights import load_weights
from stemsmith.separation.loading import changes_of_meaning
from stemsmith.training import metrics_file
from stemsmith.training.cadence import Cadence
from stemsmith.training.judging import Judge
from stemsmith.training.loop import Loop
from stemsmith.training.monitor import Dashboard, Monitor, Row
from stemsmith.training.msst_state import continue_msst
from stemsmith.training.outcome import Run, conclude, continue_command
from stemsmith.training.resume import Circumstances, restore
from stemsmith.training.run_folder import RunFolder
from stemsmith.training.state import Progress, global_batch, seed_everything
from stemsmith.training.summary import data_notes, summarise_run
from stemsmith.training.tensorboard_log import TensorBoardLog
from stemsmith.training.trainer import Trainer
from stemsmith.training.wandb_log import WandbLog, WandbOptions
from stemsmith.utils.checkpoint import Checkpoint, read_checkpoint
from stemsmith.utils.config import plain
from stemsmith.utils.devices import is_out_of_memory, pick_device
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log
from stemsmith.utils.ranks import Ranks, join_ranks, local_rank
from stemsmith.utils.schema import RUN_KEYS_OF_ONE_MACHINE
from stemsmith.utils.signals import StopRequest, on_stop_signal


def run_job(
    config: ConfigDict, model_type: str | None, wandb: WandbOptions | None, resume: bool, rendezvous: str = "env://"
) -> Run:
    device = _own_device(config.run)
    try:
        with join_ranks(device, rendezvous) as ranks, ExitStack() as held:
            if not ranks.is_main:
                log.setLevel(logging.WARNING)
            job = _Job(config, device, ranks, model_type, wandb)
            job.begin(resume, held)
            stopped_by = job.run()
            command = continue_command(
                config, model_type, job.wandb if wandb else None, ranks.size > 1 and rendezvous == "env://"
            )
            return conclude(job.folder, job.progress, stopped_by, command)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            "Training ran out of memory. Lower training.batch_size and raise training.gradient_accumulation_steps, "
            "set model.use_torch_checkpoint=true, or lower audio.chunk_size. On several GPUs, "
            "training.shard_optimizer=true helps too. If it is rare, --safe_mode skips such steps."
        ) from error


class _Beginning(NamedTuple):
    weights: str
    """Where they came from, for the summary."""
    notes: list[str]
    earlier_rows: list[Row] | None
    """What `metrics.jsonl` starts with. None keeps what it holds."""


class _Job:
    def __init__(
        self, config: ConfigDict, device: torch.device, ranks: Ranks, model_type: str | None, wandb: WandbOptions | None
    ) -> None:
        """Writes nothing, so a mistake leaves nothing to clean up."""
        self.config, self.ranks, run = config, ranks, config.run
        self.folder, self.progress = RunFolder(config), Progress(validation_due=run.pre_valid)
        self.workers = _default_workers(device) if run.num_workers is None else run.num_workers
        self.training_songs = ranks.together(lambda: index_songs(run.data_path, config.training.instruments))
        self.validation_songs = ranks.together(lambda: _validation_songs(config))
        self.examples = ranks.together(lambda: Examples(self.training_songs.songs, config))
        batch = global_batch(config, ranks.size)
        circumstances = Circumstances.of(config, batch, self.training_songs.songs, self.validation_songs.songs)
        _require_agreement(config, circumstances, ranks)

        seed_everything(run.seed)
        model = ranks.together(lambda: build_model(config, model_type=model_type))
        self.trainer = Trainer(model, config, device, ranks)
        self.wandb = WandbLog(wandb, config, self.folder.path)
        dashboards: list[Dashboard] = [self.wandb] if wandb else []
        dashboards += [TensorBoardLog(self.folder.path)] if run.tensorboard else []
        self.monitor = Monitor(self.trainer, self.folder.metrics_file, dashboards)
        self.cadence = Cadence(config, ranks, StopRequest())
        own_parts = {"progress": self.progress, "cadence": self.cadence, "monitor": self.monitor, "wandb": self.wandb}
        self.parts: dict[str, Any] = self.trainer.stateful_parts() | own_parts | {"circumstances": circumstances}

    def begin(self, resume: bool, held: ExitStack) -> None:
        """Only the main rank touches the run folder, so machines need not share one."""
        self.ranks.on_main(lambda: held.enter_context(self.folder.claimed()))
        last = self.ranks.on_main(lambda: self.folder.earlier_run(resume))
        beginning = self._resume(last) if last else self._start()
        self.ranks.on_main(lambda: self._open_folder(beginning, held))

    def _resume(self, last: Checkpoint) -> _Beginning:
        notes = restore(last, self.trainer, self.parts)
        if self.wandb.identity and self.wandb not in self.monitor.dashboards:
            notes.append("This run has used wandb. Give any --wandb_* flag to go on logging to it.")
        return _Beginning(f"resumed at step {self.progress.step} from {last.path}", notes, earlier_rows=None)

    def _start(self) -> _Beginning:
        start = self.config.run.start_check_point
        checkpoint = self.ranks.together(lambda: read_checkpoint(start) if start else None)
        notes = []
        if checkpoint:
            load_weights(self.trainer.model, checkpoint)
            if changes := changes_of_meaning(checkpoint, self.config):
                notes.append(f"The start checkpoint was trained with another config ({changes}).")
        rows = continue_msst(checkpoint, self.trainer, self.progress)
        epoch = f", going on with epoch {self.progress.epochs_done + 1}" if self.progress.epochs_done else ""
        return _Beginning(f"{checkpoint.path}{epoch}" if checkpoint else "new", notes, rows)

    def _open_folder(self, beginning: _Beginning, held: ExitStack) -> None:
        held.enter_context(self.folder.opened())
        weights, notes, earlier_rows = beginning
        first_to_write = self.progress.step + (not self.progress.validation_due)
        metrics_file.rewind(self.folder.metrics_file, first_to_write if earlier_rows is None else 0)
        for row in earlier_rows or []:
            if row["step"] != first_to_write:
                metrics_file.append(self.folder.metrics_file, row)
        log.info(summarise_run(self.trainer, weights, self.training_songs, self.validation_songs, self.workers))
        for note in [*data_notes(self.config, self.training_songs, self.validation_songs), *notes]:
            log.warning(note)

    def run(self) -> str | None:
        config, ranks, progress, stop = self.config, self.ranks, self.progress, self.cadence.stop
        size = config.training.batch_size
        batches = stream_batches(
            self.examples,
            size,
            first=progress.next_example + ranks.rank * size,
            stride=ranks.size * size,
            num_workers=self.workers,
            prefetch_factor=config.run.prefetch_factor if self.workers else None,
            pin_memory=config.run.pin_memory and self.trainer.device.type == "cuda",
        )
        judge = Judge(config, self.trainer, self.validation_songs.songs, self.examples, stop)
        loop = Loop(config, ranks, self.trainer, judge, self.folder, self.monitor, self.cadence, progress, self.parts)
        with on_stop_signal(stop), self.monitor.watching(progress.step, progress.total_steps(config)), closing(batches):
            return loop.run(batches)


def _own_device(run: ConfigDict) -> torch.device:
    place = local_rank()
    if place is None:
        return pick_device(run.device, run.device_ids)
    ids = run.device_ids or []
    return pick_device(run.device.partition(":")[0], [ids[place] if place < len(ids) else place])


def _validation_songs(config: ConfigDict) -> SongIndex:
    index = index_validation_songs(config.run.valid_path, config)
    count = min(len(index.songs), config.training.valid_max_songs or len(index.songs))
    spread_evenly = [index.songs[place * len(index.songs) // count] for place in range(count)]
    return SongIndex(spread_evenly, index.notes)


def _require_agreement(config: ConfigDict, circumstances: Circumstances, ranks: Ranks) -> None:
    """Paths and devices may differ between machines. Anything else would train nonsense, or hang."""
    own = plain(config) | {"songs": circumstances.state_dict()}
    own["run"] = {key: value for key, value in own["run"].items() if key not in RUN_KEYS_OF_ONE_MACHINE}
    everyone = ranks.gather(own)
    for rank, other in enumerate(everyone):
        if differing := [name for name in own if other[name] != everyone[0][name]]:
            raise UserError(
                f"Rank {rank} and rank 0 differ in: {', '.join(differing)}. "
                "Give every machine the same command, config and songs."
            )


def _default_workers(device: torch.device) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return 1 if device.type == "cpu" else max(1, min(8, cores // max(1, torch.cuda.device_count()) - 1))
