"""`stemsmith check`: will this run work? It takes the run's own path up to its first steps, and saves nothing."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from ml_collections import ConfigDict

from stemsmith.data import audit
from stemsmith.data.batches import collate
from stemsmith.data.leaks import leaks
from stemsmith.data.songs import SongIndex
from stemsmith.models.factory import build_model
from stemsmith.separation.loading import open_checkpoint
from stemsmith.separation.separator import Separator
from stemsmith.training.corpus import Corpus, gather_corpus, index_run, notes_on
from stemsmith.training.criterion import Criterion
from stemsmith.training.fine_tuning import from_last, from_start
from stemsmith.training.job import count_workers, explaining_memory
from stemsmith.training.msst_state import continue_msst
from stemsmith.training.resume import require_resumable
from stemsmith.training.run_folder import RunFolder
from stemsmith.training.state import Progress, seed_everything, steps_per_epoch
from stemsmith.training.summary import summarise_run
from stemsmith.training.trainer import Trainer
from stemsmith.utils.audio import write_audio
from stemsmith.utils.config import output_stems, separation_chunk
from stemsmith.utils.dataset_types import DATASET_TYPES
from stemsmith.utils.devices import limit_memory, peak_memory_gib, pick_device
from stemsmith.utils.errors import UserError, counted, some_of
from stemsmith.utils.files import make_output_folder
from stemsmith.utils.log import log
from stemsmith.utils.ranks import Ranks

T = TypeVar("T")

EXAMPLES_WRITTEN = 6
_PATIENCE_SECONDS = 20


def check(config: ConfigDict, model_type: str | None, resume: bool, examples_folder: Path | None) -> None:
    """Raises what the run would. With several GPUs, the first stands for all."""
    run = config.run
    device = pick_device(run.device, [max(run.device_ids)] if run.device_ids else None)
    limit_memory(device, run.set_per_process_memory_fraction)
    Criterion.of(config)
    last = RunFolder(config).earlier_run(resume) if run.results_path else None
    if last:
        require_resumable(last, config)
    training, validation = index_run(config, thorough=True)
    # The run itself may never open a mixture file.
    fatal = index_run(config)[0].unreadable if training.unreadable else []
    training = replace(
        training, notes=training.notes + [it for it in training.unreadable if it not in fatal], unreadable=fatal
    )
    warnings = _audit(config, training, validation)

    corpus = gather_corpus(config, (training, validation), device, Ranks(), most_taught=1)
    if examples_folder:
        _write_examples(corpus, config, make_output_folder(examples_folder))
    start = open_checkpoint(run.start_check_point) if run.start_check_point and not last else None
    with explaining_memory():
        seed_everything(run.seed)
        model = build_model(config, model_type=model_type)
        prepared = from_last(model, last, config) if last else from_start(model, start, config)
        trainer = Trainer(model, config, device, Ranks())
        if not last:
            continue_msst(start, trainer, Progress(), prepared.is_exact)
        workers = count_workers(run.num_workers, device)
        weights = str(origin.path) if (origin := last or start) else "new"
        log.info(
            "\n".join(
                filter(None, [prepared.report, summarise_run(trainer, weights, corpus, workers, prepared.adapters)])
            )
        )
        for note in prepared.notes:
            log.warning(note)
        log.info(f"\n{_trial(trainer, corpus, workers)}")
    count = warnings + len(prepared.notes)
    log.info("\nThe run will work" + (f", but see the {counted(count, 'warning')} above." if count else "."))


def _audit(config: ConfigDict, training: SongIndex, validation: SongIndex) -> int:
    """Prints what it finds, and returns the number of warnings."""
    instruments, silence = config.training.instruments, config.audio.min_mean_abs or audit.SILENCE
    noun = DATASET_TYPES[config.run.dataset_type].unit
    warnings = list(notes_on(training, validation, config))
    for title, index, unit in ("Training", training, noun), ("Validation", validation, "song"):
        if index.songs:
            log.info(f"{title}\n{audit.stem_table(index.songs, instruments, silence, unit)}\n")
        warnings += [f"{title} songs: {finding}" for finding in audit.findings(index.songs, silence)]
    if found := leaks(training.songs, validation.songs, instruments):
        listed = some_of((f"{name} ({evidence})" for name, evidence in found.items()), 20)
        warnings.append(f"In both training and validation, by their sound: {listed}.")
    for warning in warnings:
        log.warning(warning)
    if problems := training.unreadable + validation.unreadable:
        raise UserError(
            "\n".join([f"The run will not start, as {counted(len(problems), 'file')} cannot be read.", *problems])
        )
    return len(warnings)


def _write_examples(corpus: Corpus, config: ConfigDict, folder: Path) -> None:
    places = [folder / f"example{index}" for index in range(EXAMPLES_WRITTEN)]
    if any(place.exists() for place in places):
        raise UserError(f"{folder} already holds examples. Delete them, or choose another --write_examples.")
    for index, place in enumerate(places):
        example = corpus.examples[index]
        for name, audio in zip(["mixture", *output_stems(config)], [example.mixture, *example.target], strict=True):
            write_audio(make_output_folder(place) / f"{name}.wav", audio, config.audio.sample_rate)
    log.info(f"Wrote the first {EXAMPLES_WRITTEN} examples, as the network gets them, to {folder}\n")


def _trial(trainer: Trainer, corpus: Corpus, workers: int) -> str:
    config, settings = trainer.config, trainer.config.training
    firsts = range(0, settings.batch_size * settings.gradient_accumulation_steps, settings.batch_size)
    group, loading = _timed(lambda: [collate(corpus.examples, range(at, at + settings.batch_size)) for at in firsts])
    step, stepping = _timed(lambda: trainer.step(group))
    # The first step also allocates or compiles, and lacks the optimizer's state in its peak.
    if stepping < _PATIENCE_SECONDS or config.run.compile:
        step, stepping = _timed(lambda: trainer.step(group))
    if step.fault:
        raise UserError(f"The first steps fail: {step.fault}. Lower training.lr, or use another training.precision.")

    separator, chunk = Separator(trainer.model, config, trainer.device), separation_chunk(config)
    # Shorter than two chunks, so unpadded: about as many forward passes as num_overlap.
    _, per_chunk = _timed(lambda: separator.separate(np.full((config.audio.num_channels, chunk), 0.1, np.float32)))
    heard = sum(min(song.seconds, settings.valid_max_seconds or math.inf) for song in corpus.validation.songs)
    ranks = len(config.run.device_ids or [0])
    validating = per_chunk * heard * config.audio.sample_rate / chunk * (2 if trainer.ema else 1) / ranks

    each = max(stepping, loading / workers) if workers else stepping + loading
    epoch = steps_per_epoch(config) / (ranks if DATASET_TYPES[config.run.dataset_type].every_chunk else 1)
    steps = min(math.ceil(settings.num_epochs * epoch), settings.max_steps or math.inf)
    between = settings.valid_every_steps or (
        60 * settings.valid_every_minutes / each if settings.valid_every_minutes else epoch
    )
    total = steps * each + math.ceil(steps / between) * validating
    memory = peak_memory_gib(trainer.device)
    lines = [
        f"A step takes {stepping:.2f} s, with a loss of {step.loss:.4g}"
        + (f" and a peak of {memory:.2f} GiB." if memory else "."),
        f"Its examples take one worker {loading:.2f} s"
        + (", so raise --num_workers." if each > 1.1 * stepping else "."),
        f"A validation takes about {_duration(validating)}.",
        f"The whole run, of {steps:,.0f} steps, takes about {_duration(total)}.",
    ]
    return "\n".join(lines)


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    started, result = time.perf_counter(), work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result, time.perf_counter() - started


def _duration(seconds: float) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    return next((f"{seconds / size:.1f} {name}" for name, size in units if seconds >= 2 * size), f"{seconds:.0f} s")
