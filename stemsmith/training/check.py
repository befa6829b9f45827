"""`stemsmith check`: will this run work? It takes the run's own path up to its first steps, and saves nothing."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from stemsmith.audio.writing import write_audio
from stemsmith.config.checks import SELF
from stemsmith.config.loading import planned_ranks, separation_chunk
from stemsmith.config.stages import stages_left
from stemsmith.config.stems import output_stems
from stemsmith.data import audit
from stemsmith.data.batches import collate
from stemsmith.data.index.songs import SongIndex
from stemsmith.data.leaks import leaks
from stemsmith.separation.separator import Separator
from stemsmith.tasks.building import late_step
from stemsmith.tasks.choice import task_for
from stemsmith.tasks.separation import Separation
from stemsmith.training.cost import describe_cost
from stemsmith.training.progress import steps_per_epoch
from stemsmith.training.run.folder import RunFolder
from stemsmith.training.run.request import Request
from stemsmith.training.setup import Setup, explaining_memory
from stemsmith.utils.devices import pick_devices
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.errors import UserError, counted, duration, some_of
from stemsmith.utils.files import make_output_folder
from stemsmith.utils.log import log
from stemsmith.utils.memory import peak_memory_gib

T = TypeVar("T")

EXAMPLES_WRITTEN = 6
_PATIENCE_SECONDS = 20


def check(request: Request, examples_folder: Path | None) -> None:
    """Raises what the run would. With several GPUs, the first stands for all."""
    config, run, folder = request.config, request.config.run, RunFolder(request.config)
    device, last = pick_devices(run.device, run.device_ids)[0], None
    if run.results_path:
        folder.require_claimable()
        last = folder.earlier_run(request.resume)
    findings: list[str] = []
    silent_stems: list[str] = []
    listen = partial(_audit, task_for(config, request.own), findings, silent_stems)
    with explaining_memory():
        setup = Setup(request, folder, last, device, Ranks(), listen, most_songs=1)
        setup.notes += [finding for finding in findings if finding not in setup.notes]
        setup.announce()
        if examples_folder:
            _write_examples(setup, make_output_folder(examples_folder))
        log.info(f"\n{_trial(setup)}")
    if not (task_for(config, request.own).dataset_type.every_chunk and run.data_path):  # which counts its own steps
        with suppress(UserError):  # A network that cannot be counted can still be trained.
            log.info(describe_cost(config, request.own, None))
    log.info(f"\n{_verdict(len(setup.notes), silent_stems)}")


def _verdict(warning_count: int, silent_stems: list[str]) -> str:
    warnings = f"the {counted(warning_count, 'warning')} above"
    if silent_stems:
        names = " or ".join(silent_stems)
        return f"The run will start, but cannot learn {names}, which is silent in every training song. See {warnings}."
    return f"The run will work, but see {warnings}." if warning_count else "The run will work."


def _audit(task: Separation, findings: list[str], silent_stems: list[str], *of_the_run: SongIndex) -> None:
    """Listens to every file, also those that the run would never open. Prints tables, and adds to both lists."""
    instruments, silence = task.file_matcher().instruments, task.config.audio.min_mean_abs or audit.SILENCE
    training, validation = task.index_songs(thorough=True)
    for title, index, unit in ("Training", training, task.dataset_type.unit), ("Validation", validation, "song"):
        if index.songs:
            log.info(f"{title}\n{audit.stem_table(index.songs, instruments, silence, unit)}\n")
        found = [*index.unreadable, *index.damaged, *audit.findings(index.songs, silence)]
        found += task.input_findings(index.songs)
        findings += [f"{title} songs: {finding}" for finding in found]
    if task.config.run.teacher in (None, SELF):  # Another teacher may supply what the songs lack.
        silent_stems += audit.silent_everywhere(training.songs, output_stems(task.config))
    if leaked := leaks(training.songs, validation.songs, instruments):
        listed = some_of((f"{name} ({evidence})" for name, evidence in leaked.items()), 20)
        findings.append(
            "These validation songs sound the same as training songs, so their scores will be too optimistic: "
            f"{listed}."
        )
    if problems := [problem for index in of_the_run for problem in index.unreadable]:
        raise UserError(
            "\n".join([f"The run will not start, as {counted(len(problems), 'file')} cannot be read.", *problems])
        )


def _write_examples(setup: Setup, folder: Path) -> None:
    places = [folder / f"example{index}" for index in range(EXAMPLES_WRITTEN)]
    if any(place.exists() for place in places):
        raise UserError(f"{folder} already holds examples. Delete them, or choose another --write_examples.")
    config = setup.config
    names = [setup.trainer.task.input_name, *output_stems(config)]
    for index, place in enumerate(places):
        example = setup.datasets.examples[index]
        for name, audio in zip(names, [example.mixture, *example.target], strict=True):
            write_audio(make_output_folder(place) / f"{name}.wav", audio, config.audio.sample_rate)
    log.info(f"\nWrote the first {EXAMPLES_WRITTEN} examples, as the network gets them, to {folder}")


def _trial(setup: Setup) -> str:
    trainer, datasets, workers = setup.trainer, setup.datasets, setup.workers
    config, settings = trainer.config, trainer.config.training
    firsts = range(0, settings.batch_size * settings.gradient_accumulation_steps, settings.batch_size)
    group, loading = _timed(lambda: [collate(setup.examples, range(at, at + settings.batch_size)) for at in firsts])
    trainer.task.step = late_step(config)  # so that all terms are timed
    step, stepping = _timed(lambda: trainer.step(group))
    # The first step also allocates or compiles, and lacks the optimizer's state in its peak.
    if stepping < _PATIENCE_SECONDS or config.run.compile:
        step, stepping = _timed(lambda: trainer.step(group))
    if step.fault:
        raise UserError(f"The first steps fail: {step.fault}. Lower training.lr, or use another training.precision.")

    separator, chunk = Separator(trainer.model, config, trainer.device), separation_chunk(config)
    # Shorter than two chunks, so unpadded: about as many forward passes as num_overlap.
    _, per_chunk = _timed(lambda: separator.separate(np.full((config.audio.num_channels, chunk), 0.1, np.float32)))
    heard = sum(min(song.seconds, settings.valid_max_seconds or math.inf) for song in datasets.validation.songs)
    ranks = planned_ranks(config)
    validating = per_chunk * heard * config.audio.sample_rate / chunk * (2 if trainer.ema else 1) / ranks

    each = max(stepping, loading / workers) if workers else stepping + loading
    epoch = steps_per_epoch(config) / (ranks if trainer.task.dataset_type.every_chunk else 1)
    steps = min(math.ceil(settings.num_epochs * epoch), settings.max_steps or math.inf)
    between = settings.valid_every_steps or (
        60 * settings.valid_every_minutes / each if settings.valid_every_minutes else epoch
    )
    total = steps * each + math.ceil(steps / between) * validating
    memory = peak_memory_gib(trainer.device)
    lines = [
        f"A step takes {stepping:.2f} s, with a loss of {step.loss:.4g}"
        + (f" and a peak of {memory:.2f} GiB." if memory else "."),
        f"One worker needs {loading:.2f} s to load a step's examples"
        + (", so raise --num_workers." if each > 1.1 * stepping else "."),
        f"A validation takes about {duration(validating)}.",
        ("This stage" if stages_left(config) else "The whole run")
        + f", of {steps:,.0f} steps, takes about {duration(total)}.",
    ]
    return "\n".join(lines)


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    started, result = time.perf_counter(), work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result, time.perf_counter() - started
