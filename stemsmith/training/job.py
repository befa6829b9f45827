"""One rank's part in a run: checks what it needs, puts the parts together, and runs the loop."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

import torch
from ml_collections import ConfigDict

from stemsmith.data.batches import stream_batches
from stemsmith.models.factory import build_model
from stemsmith.separation.loading import open_checkpoint
from stemsmith.training import metrics_file
from stemsmith.training.cadence import Cadence
from stemsmith.training.corpus import gather_corpus, index_run
from stemsmith.training.fine_tuning import Prepared, from_last, from_start
from stemsmith.training.judging import Judge
from stemsmith.training.loop import Loop
from stemsmith.training.monitor import Dashboard, Monitor, Row
from stemsmith.training.msst_state import continue_msst
from stemsmith.training.outcome import Run, conclude, continue_command
from stemsmith.training.resume import Circumstances, require_resumable, restore
from stemsmith.training.run_folder import RunFolder
from stemsmith.training.state import Progress, global_batch, seed_everything
from stemsmith.training.summary import summarise_run
from stemsmith.training.tensorboard_log import TensorBoardLog
from stemsmith.training.trainer import Trainer
from stemsmith.training.wandb_log import WandbLog, WandbOptions
from stemsmith.utils.checkpoint import Checkpoint
from stemsmith.utils.config import plain
from stemsmith.utils.devices import is_out_of_memory, limit_memory, pick_device, usable_cores
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log
from stemsmith.utils.ranks import Ranks, join_ranks, local_rank
from stemsmith.utils.schema import RUN_KEYS_OF_ONE_MACHINE
from stemsmith.utils.signals import StopRequest, on_stop_signal


def run_job(
    config: ConfigDict, model_type: str | None, wandb: WandbOptions | None, resume: bool, rendezvous: str = "env://"
) -> Run:
    device = _own_device(config.run)
    limit_memory(device, config.run.set_per_process_memory_fraction)
    with explaining_memory(), join_ranks(device, rendezvous) as ranks, ExitStack() as held:
        if not ranks.is_main:
            log.setLevel(logging.WARNING)
        job = _Job(config, ranks, held)
        job.assemble(device, model_type, wandb, resume)
        stopped_by = job.run()
        command = continue_command(
            config, model_type, job.wandb if wandb else None, ranks.size > 1 and rendezvous == "env://"
        )
        return conclude(job.folder, job.progress, stopped_by, command)


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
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
    """Only the main rank touches the run folder, so machines need not share one."""

    def __init__(self, config: ConfigDict, ranks: Ranks, held: ExitStack) -> None:
        self.config, self.ranks, self.held = config, ranks, held
        self.folder, self.progress = RunFolder(config), Progress(validation_due=config.run.pre_valid)

    def assemble(self, device: torch.device, model_type: str | None, wandb: WandbOptions | None, resume: bool) -> None:
        """A new folder is made last, so that a mistake leaves nothing to clean up."""
        config, ranks, run = self.config, self.ranks, self.config.run
        existed = ranks.on_main(self.folder.path.exists)
        last = self._claim(resume) if existed else None
        if last:
            require_resumable(last, config)
        self.workers = count_workers(run.num_workers, device)
        songs = ranks.together(lambda: index_run(config))

        location = None if last else run.start_check_point
        start = ranks.together(lambda: open_checkpoint(location) if location else None)
        seed_everything(run.seed)
        model = ranks.together(lambda: build_model(config, model_type=model_type))
        prepared = ranks.together(lambda: from_last(model, last, config) if last else from_start(model, start, config))

        # Only now, as a teacher may take hours.
        self.corpus = gather_corpus(config, songs, device, ranks)
        circumstances = Circumstances.of(config, global_batch(config, ranks.size), self.corpus)
        _require_agreement(config, circumstances, ranks)
        self.trainer = Trainer(model, config, device, ranks)
        self._add_parts(wandb, circumstances, prepared)

        beginning = self._resume(last) if last else self._start(start, prepared)
        if not existed:
            self._claim(resume=False)
        ranks.on_main(lambda: self._open_folder(beginning, prepared))

    def _claim(self, resume: bool) -> Checkpoint | None:
        self.ranks.on_main(lambda: self.held.enter_context(self.folder.claimed()))
        return self.ranks.on_main(lambda: self.folder.earlier_run(resume))

    def _add_parts(self, wandb: WandbOptions | None, circumstances: Circumstances, prepared: Prepared) -> None:
        self.wandb = WandbLog(wandb, self.config, self.folder.path)
        dashboards: list[Dashboard] = [self.wandb] if wandb else []
        dashboards += [TensorBoardLog(self.folder.path)] if self.config.run.tensorboard else []
        self.monitor = Monitor(self.trainer, self.folder.metrics_file, dashboards)
        self.cadence = Cadence(self.config, self.ranks, StopRequest())
        own_parts = {"progress": self.progress, "cadence": self.cadence, "monitor": self.monitor, "wandb": self.wandb}
        self.parts: dict[str, Any] = self.trainer.stateful_parts() | own_parts | {"circumstances": circumstances}
        if prepared.adapters:
            self.parts["adapters"] = prepared.adapters

    def _resume(self, last: Checkpoint) -> _Beginning:
        notes = restore(last, self.trainer, self.parts)
        if self.wandb.identity and self.wandb not in self.monitor.dashboards:
            notes.append("This run has used wandb. Give any --wandb_* flag to go on logging to it.")
        return _Beginning(f"resumed at step {self.progress.step} from {last.path}", notes, earlier_rows=None)

    def _start(self, start: Checkpoint | None, prepared: Prepared) -> _Beginning:
        rows = continue_msst(start, self.trainer, self.progress, prepared.is_exact)
        epoch = f", going on with epoch {self.progress.epochs_done + 1}" if self.progress.epochs_done else ""
        return _Beginning(f"{start.path}{epoch}" if start else "new", prepared.notes, rows)

    def _open_folder(self, beginning: _Beginning, prepared: Prepared) -> None:
        self.held.enter_context(self.folder.opened())
        weights, notes, earlier_rows = beginning
        first_to_write = self.progress.step + (not self.progress.validation_due)
        metrics_file.rewind(self.folder.metrics_file, first_to_write if earlier_rows is None else 0)
        for row in earlier_rows or []:
            if row["step"] != first_to_write:
                metrics_file.append(self.folder.metrics_file, row)
        if prepared.report:
            log.info(f"{prepared.report}\n")
        log.info(summarise_run(self.trainer, weights, self.corpus, self.workers, prepared.adapters))
        for note in [*self.corpus.notes, *notes]:
            log.warning(note)

    def run(self) -> str | None:
        config, ranks, progress, stop = self.config, self.ranks, self.progress, self.cadence.stop
        size = config.training.batch_size
        batches = stream_batches(
            self.corpus.examples,
            size,
            first=progress.next_example + ranks.rank * size,
            stride=ranks.size * size,
            num_workers=self.workers,
            prefetch_factor=config.run.prefetch_factor if self.workers else None,
            pin_memory=self.trainer.device.type == "cuda",
        )
        judge = Judge(config, self.trainer, self.corpus.validation.songs, self.corpus.examples, stop)
        loop = Loop(config, ranks, self.trainer, judge, self.folder, self.monitor, self.cadence, progress, self.parts)
        with on_stop_signal(stop), self.monitor.watching(progress.step, progress.total_steps(config)), closing(batches):
            return loop.run(batches)


def _own_device(run: ConfigDict) -> torch.device:
    place = local_rank()
    if place is None:
        return pick_device(run.device, run.device_ids)
    ids = run.device_ids or []
    return pick_device(run.device.partition(":")[0], [ids[place] if place < len(ids) else place])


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


def count_workers(asked: int | None, device: torch.device) -> int:
    if asked is not None:
        return asked
    return 1 if device.type == "cpu" else max(1, min(8, usable_cores() // max(1, torch.cuda.device_count()) - 1))
