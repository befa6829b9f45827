"""Everything that a run checks and builds before its first step. `train` and `check` both come through here."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from ml_collections import ConfigDict
from torch import nn

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.config.loading import global_batch
from stemsmith.config.schema import RUN
from stemsmith.data.index.holdout import warnings_on_test_sets
from stemsmith.data.index.songs import SongIndex
from stemsmith.data.loader import require_picklable
from stemsmith.models.factory import build_network
from stemsmith.published.opening import open_checkpoint
from stemsmith.tasks.building import build_task, examples_of, set_up
from stemsmith.tasks.task import Task
from stemsmith.training.finetune.first_weights import from_last, from_start
from stemsmith.training.gradients.startup import check_gradients, needs_check
from stemsmith.training.logging.monitor import Dashboard, Monitor, Row
from stemsmith.training.logging.summary import summarise_run
from stemsmith.training.logging.tensorboard_log import TensorBoardLog
from stemsmith.training.logging.wandb_log import WandbLog
from stemsmith.training.memory.max_batch import settle_batch
from stemsmith.training.optim.optimizers import muon_modules
from stemsmith.training.progress import Progress, seed_everything
from stemsmith.training.run.branch import read_state
from stemsmith.training.run.folder import RunFolder
from stemsmith.training.run.low_rate import warnings_on_low_rate
from stemsmith.training.run.msst_state import continue_msst
from stemsmith.training.run.request import Request
from stemsmith.training.run.resume import require_resumable, restore, take_changes
from stemsmith.training.run.selection import ModelSelection
from stemsmith.training.run.signature import RunSignature
from stemsmith.training.run.triggers import Triggers
from stemsmith.training.run.unused_settings import unused_settings
from stemsmith.training.trainer import Trainer
from stemsmith.training.validation.alarm import Alarm
from stemsmith.training.validation.initial_masks import starting_at_doing_nothing
from stemsmith.training.validation.monitored_metric import MonitoredMetric
from stemsmith.training.validation.validator import Validator
from stemsmith.utils.devices import usable_cores
from stemsmith.utils.distributed.ranks import Ranks, local_rank
from stemsmith.utils.errors import UserError, no_effect
from stemsmith.utils.fields import plain
from stemsmith.utils.log import log
from stemsmith.utils.memory import is_out_of_memory, limit_memory, other_cause, release_garbage
from stemsmith.utils.signals import StopRequest


class Setup:
    """It writes nothing to the run folder.

    `last` is the folder's checkpoint to resume from. `audit` sees the songs before anything is built on them. For a
    rehearsal, `most_songs` limits any slow preparation of songs.
    """

    def __init__(
        self,
        request: Request,
        folder: RunFolder,
        last: Checkpoint | None,
        device: torch.device,
        ranks: Ranks,
        audit: Callable[[SongIndex, SongIndex], object] = lambda *_: None,
        most_songs: int | None = None,
    ) -> None:
        config, run = request.config, request.config.run
        processes = max(ranks.size, len(run.device_ids or ()))
        self.config, self.workers = config, count_workers(run.num_workers, device, processes)
        self._has_given_weights = request.own.model is not None
        limit_memory(device, run.set_per_process_memory_fraction)
        MonitoredMetric.of(config)  # a misspelt stem should not wait for a long index
        self.parent: Path | None = None
        """The folder of the run that this job branches from."""
        if run.resume_from and not last:
            last = ranks.on_main(lambda: read_state(run.resume_from))
            self.parent = last.path.parent
        if last:
            require_resumable(last, config)
        seed_everything(run.seed, 0, 0, 1)  # for the task's modules, apart from the network's and from any step's
        task = ranks.on_all(lambda: build_task(config, request.own, device))
        songs = ranks.on_all(task.index_songs)
        audit(*songs)

        location = None if last else run.start_check_point
        start = ranks.on_all(lambda: open_checkpoint(location) if location else None)
        seed_everything(run.seed)
        initial = config if last else ranks.on_all(lambda: starting_at_doing_nothing(config, songs[1].songs))
        model = ranks.on_all(lambda: build_network(initial, request.own))
        self.prepared = ranks.on_all(
            lambda: from_last(model, last, config) if last else from_start(model, start, config)
        )
        ranks.on_all(lambda: set_up(task, model, device))
        self._batch_choice = settle_batch(model, config, last, device, ranks, task)

        # Only now, as a teacher may take hours.
        self.datasets = task.datasets(songs, device, ranks, most_songs)
        self.examples = ranks.on_all(lambda: examples_of(task, self.datasets.examples))
        if run.own_task and self.workers:
            require_picklable(self.examples, "the task's dataset")
        signature = RunSignature.of(config, global_batch(config, ranks.size), self.datasets)
        _require_agreement(config, signature, ranks)
        saved = last.extras["training_state"] if last else {}
        ranks.on_all(lambda: self._check_gradients(model, device, task, saved.get("scaler")))
        self.trainer = Trainer(model, config, device, ranks, task, saved.get("fit"))
        self._add_parts(request, folder, signature)

        self.notes = [*self.datasets.notes, *self.trainer.notes, *warnings_on_test_sets(config)]
        self.earlier_rows: list[Row] | None = None
        """What `metrics.jsonl` starts with. None keeps what it holds."""
        with self.trainer.whole():
            weights = self._resume(last, signature) if last else self._start(start)
            self._summary = summarise_run(self.trainer, weights, self.datasets, self.workers, self.prepared.adapters)
        self.progress.scored_songs = self.progress.scored_songs or self.validator.all_songs
        if config.training.optimizer == "muon" and muon_modules(model, config) == []:
            self.notes.append("This network names no trunk for optimizer.muon_modules, so AdamW trains all of it.")
        self.notes += self.trainer.fit.notes(bool(self.trainer.replica.norms))
        self.notes += no_effect(unused_settings(config, request.given, self.prepared, device, processes, self.workers))

    def announce(self) -> None:
        if self.prepared.report:
            log.info(f"{self.prepared.report}\n")
        log.info(self._summary)
        song_choices = *self.datasets.training.choices, *self.datasets.validation.choices
        for finding in filter(None, (*song_choices, self._batch_choice, self._gradient_check)):
            log.info(finding)
        for note in self.notes:
            log.warning(note)

    def _check_gradients(
        self, model: nn.Module, device: torch.device, task: Task, saved_scaler: dict[str, float] | None
    ) -> None:
        """One GPU stands for its machine, whose ranks would otherwise share its CPU for the trusted gradient."""
        self._gradient_check = None
        if needs_check(self.config, device) and not self.config.run.skip_gradient_check and not local_rank():
            self._gradient_check = check_gradients(model, self.config, self.examples, device, task, saved_scaler)
            release_garbage(device)

    def _add_parts(self, request: Request, folder: RunFolder, signature: RunSignature) -> None:
        config, trainer, stop = self.config, self.trainer, StopRequest()
        self.progress = Progress(validation_due=config.run.pre_valid)
        songs, examples = self.datasets.validation.songs, self.datasets.examples
        self.validator = Validator(config, trainer, songs, examples, stop, request.own.metrics)
        self.wandb = WandbLog(request.wandb, config, folder.path)
        dashboards: list[Dashboard] = [self.wandb] if request.wandb else []
        dashboards += [TensorBoardLog(folder.path)] if config.run.tensorboard else []
        self.monitor = Monitor(trainer, folder.metrics_file, dashboards)
        self.triggers = Triggers(config, trainer.ranks, stop)
        own_parts = {"progress": self.progress, "cadence": self.triggers, "monitor": self.monitor, "wandb": self.wandb}
        alarm, adapters, scored = Alarm(), self.prepared.adapters, self.validator.all_songs
        self.selection = ModelSelection(trainer, folder, self.monitor, self.progress, alarm, adapters, scored)
        self.parts: dict[str, Any] = trainer.stateful_parts() | own_parts | {"alarm": alarm, "circumstances": signature}
        if adapters:
            self.parts["adapters"] = adapters

    def _resume(self, last: Checkpoint, signature: RunSignature) -> str:
        """Returns where the weights come from, as does `_start`."""
        signature.migrate(last, self.config, self.datasets, self.trainer.ranks)
        restore(last, self.parts)
        if ("task" in self.parts) != ("task" in last.extras["training_state"]):
            fate = "start anew, as the run has none saved" if "task" in self.parts else "are dropped at the next save"
            self.notes.append(f"The modules of the task and the loss, such as discriminators, {fate}.")
        self.notes += take_changes(last, self.selection, signature, bool(self.parent))
        if self.parent:
            self.wandb.branch(self.parent, self.progress.step)
        if "id" in self.wandb.identity and self.wandb not in self.monitor.dashboards:
            self.notes.append("This run has used wandb. Give any --wandb_* flag to continue logging to it.")
        return f"{'branched' if self.parent else 'resumed'} at step {self.progress.step} from {last.path}"

    def _start(self, start: Checkpoint | None) -> str:
        self.earlier_rows = continue_msst(start, self.trainer, self.progress, self.prepared.is_exact)
        self.notes += self.prepared.notes
        if start is None and not self._has_given_weights:
            self.notes += warnings_on_low_rate(self.config, self.trainer.optimization.base_lrs)
        # With a part that is new, the start's score means nothing.
        self.progress.start_is_due = not (self.prepared.has_new_heads or self.prepared.has_new_trunk)
        epoch = f", continuing with epoch {self.progress.epochs_done + 1}" if self.progress.epochs_done else ""
        return f"{start.path}{epoch}" if start else "new"


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            "Training ran out of memory. Unless training.micro_batch_size is set, it tries passes of one example and "
            "model.use_torch_checkpoint by itself. Lower that size or audio.chunk_size, or train less of the model, "
            "with --train_lora_peft or --freeze_layers. On several GPUs, training.shard_model=true helps. "
            "`stemsmith check --vram GB` says what fits. If it is rare, --safe_mode skips such steps."
            + other_cause(error)
        ) from error


def _require_agreement(config: ConfigDict, signature: RunSignature, ranks: Ranks) -> None:
    """Paths and devices may differ between machines. Anything else would train nonsense, or hang."""
    own = plain(config) | {"songs": signature.state_dict()}
    own["run"] = {key: value for key, value in own["run"].items() if not RUN.properties(key).per_machine}
    everyone = ranks.gather(own)
    for rank, other in enumerate(everyone):
        if differing := [name for name in own if other[name] != everyone[0][name]]:
            raise UserError(
                f"Rank {rank} and rank 0 differ in: {', '.join(differing)}. "
                "Give every machine the same command, config and songs."
            )


def count_workers(asked: int | None, device: torch.device, processes: int) -> int:
    """By default, this machine's ranks share its cores, and each keeps one for itself."""
    if asked is not None:
        return asked
    here = int(os.environ.get("LOCAL_WORLD_SIZE") or processes)
    return 1 if device.type == "cpu" else max(1, min(8, usable_cores() // here - 1))
