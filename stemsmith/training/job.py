"""One rank's part in a run: claims the folder, sets the run up, and runs the loop."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import torch
from ml_collections import ConfigDict

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.data.loader import stream_batches
from stemsmith.training.callbacks import Callback
from stemsmith.training.logging import metrics_file
from stemsmith.training.loop import Loop
from stemsmith.training.run import branch
from stemsmith.training.run.folder import RunFolder
from stemsmith.training.run.handover import finish_handover, hand_over
from stemsmith.training.run.outcome import Run, conclude, continue_command, has_next_stage
from stemsmith.training.run.request import Request
from stemsmith.training.setup import Setup, explaining_memory
from stemsmith.utils.devices import pick_device
from stemsmith.utils.distributed.ranks import Ranks, join_ranks, local_rank
from stemsmith.utils.log import log
from stemsmith.utils.memory import release_garbage
from stemsmith.utils.signals import on_stop_signal


def run_job(request: Request, rendezvous: str = "env://") -> Run:
    """Only the main rank touches the run folder, so machines need not share one, unless the run has stages."""
    device, started = _own_device(request.config.run), None
    with explaining_memory(), join_ranks(device, rendezvous) as ranks:
        if not ranks.is_main:
            log.setLevel(logging.WARNING)
        if request.resume:
            ranks.on_main(partial(finish_handover, RunFolder(request.config).path))
        while True:
            run, started = _run_stage(request, device, ranks, ranks.size > 1 and rendezvous == "env://", started)
            if not has_next_stage(request.config, run.stopped_by):
                return run
            weights = run.best_checkpoint or run.last_checkpoint
            config = ranks.on_main(partial(hand_over, run.folder, request.config, weights))
            request = request._replace(config=config, resume=True, given=[])
            release_garbage(device)


def _run_stage(
    request: Request, device: torch.device, ranks: Ranks, by_torchrun: bool, started: float | None
) -> tuple[Run, float]:
    """`started` is when an earlier stage of this job began, from where `training.max_minutes` counts."""
    folder = RunFolder(request.config)
    with ExitStack() as held:

        def claim(resume: bool) -> Checkpoint | None:
            ranks.on_main(lambda: held.enter_context(folder.claimed()))
            return ranks.on_main(lambda: folder.earlier_run(resume))

        # A new folder is made last, so that a mistake leaves nothing to clean up.
        existed = ranks.on_main(folder.path.exists)
        setup = Setup(request, folder, claim(request.resume) if existed else None, device, ranks)
        if not existed:
            claim(resume=False)
        setup.triggers.started = started = started or setup.triggers.started
        ranks.on_main(lambda: _open(folder, setup, held))
        stopped_by = _train(setup, folder, ranks, request.callbacks)
        command = continue_command(request, setup.wandb if request.wandb else None, by_torchrun)
        return conclude(folder, setup.progress, setup.selection.alarm, stopped_by, command), started


def _open(folder: RunFolder, setup: Setup, held: ExitStack) -> None:
    held.enter_context(folder.opened())
    if setup.parent:
        branch.copy_curves(setup.parent, folder.metrics_file)
    first_to_write = setup.progress.step + (not setup.progress.validation_due)
    metrics_file.rewind(folder.metrics_file, first_to_write if setup.earlier_rows is None else 0)
    for row in setup.earlier_rows or []:
        if row["step"] != first_to_write:
            metrics_file.append(folder.metrics_file, row)
    setup.announce()


def _train(setup: Setup, folder: RunFolder, ranks: Ranks, callbacks: Sequence[Callback]) -> str | None:
    config, progress, monitor, size = setup.config, setup.progress, setup.monitor, setup.config.training.batch_size
    batches = stream_batches(
        setup.examples,
        size,
        first=progress.next_example + ranks.rank * size,
        stride=ranks.size * size,
        num_workers=setup.workers,
        prefetch_factor=config.run.prefetch_factor if setup.workers else None,
        pin_memory=setup.trainer.device.type == "cuda",
    )
    parts = setup.trainer, setup.validator, folder, monitor, setup.triggers, progress, setup.parts, setup.selection
    loop = Loop(config, ranks, *parts, callbacks)
    watching = monitor.watching(progress.step, progress.total_steps(config), setup.triggers.started)
    with on_stop_signal(setup.triggers.stop), watching, closing(batches):
        if setup.parent:
            _start_branch(setup.parent, loop)
        return loop.run(batches)


def _start_branch(parent: Path, loop: Loop) -> None:
    """It is saved at once, and from then on needs nothing of its parent."""
    best = loop.ranks.on_main(lambda: branch.best_still_there(parent, loop.progress, loop.config.training.keep_best))
    loop.progress.forget_files(but=best)
    with loop.trainer.whole():
        loop.save()
    loop.ranks.on_main(lambda: branch.copy_best(parent, best, loop.folder.path))


def _own_device(run: ConfigDict) -> torch.device:
    place = local_rank()
    if place is None:
        return pick_device(run.device, run.device_ids)
    ids = run.device_ids or []
    return pick_device(run.device.partition(":")[0], [ids[place] if place < len(ids) else place])
