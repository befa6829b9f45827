"""Separates files into files, as streams."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from stemsmith.audio.reading import AudioFile
from stemsmith.audio.spectrogram import draw_spectrogram
from stemsmith.audio.stem_files import write_stems
from stemsmith.audio.streams import BLOCK, Blocks, even, read_ahead
from stemsmith.config.stems import lead_stem, remainder_name
from stemsmith.separation.naming import Plan
from stemsmith.separation.provenance import origin_for, recipe_of
from stemsmith.separation.separator import Method, NonFiniteOutput, Separator, progress_bar
from stemsmith.utils.devices import as_current
from stemsmith.utils.errors import UnreadableAudio, counted
from stemsmith.utils.files import make_output_folder
from stemsmith.utils.log import log
from stemsmith.utils.outputs import Origin, PlaceTaken, origin_of, require_free
from stemsmith.utils.threads import spread, stop_if_abandoned

_LONGEST_NAME = 235  # bytes: 255, less what a temporary name adds


@dataclass(frozen=True)
class Options:
    subtype: str = "FLOAT"
    extract_instrumental: bool = False
    use_tta: bool = False
    bigshifts: int = 1

    def stems_of(self, separator: Separator) -> list[str]:
        return [*separator.stems, remainder_name(separator.config)] if self.extract_instrumental else separator.stems


def separate_files(
    separator: Separator | Sequence[Separator],
    plan: Plan,
    options: Options,
    *,
    picture_seconds: float = 0,
    detailed_progress: bool = False,
) -> list[Path]:
    """Returns the files that had to be skipped. Stems that an earlier call made in the same way are kept.

    Of one model on several devices, whichever is free takes the next file.
    """
    separators = [separator] if isinstance(separator, Separator) else separator
    recipe = recipe_of(separators[0], options)
    work = partial(_settle_file, plan, options, recipe, detailed_progress and len(separators) == 1)
    skipped, kept = [], 0
    with closing(spread(work, separators, plan)) as fates:
        for source, fate in zip(plan, tqdm(fates, total=len(plan), unit="file", disable=None), strict=True):
            kept += fate == "kept"
            if fate == "skipped":
                skipped.append(source)
            elif picture_seconds:  # here, as matplotlib is not thread-safe
                for name, path in plan[source].items():
                    _draw_start(path, picture_seconds, f"{source.name}: {name}")
    for folder in {path.parent for source in skipped for path in plan[source].values()}:
        with suppress(OSError):
            folder.rmdir()  # if it is empty
    if kept:
        log.info(f"Kept the stems of {counted(kept, 'file')}, made earlier with the same model and options.")
    return skipped


def _settle_file(
    plan: Plan, options: Options, recipe: str | None, progress: bool, separator: Separator, source: Path
) -> Literal["made", "kept", "skipped"]:
    paths = [plan[source][name] for name in options.stems_of(separator)]
    if any(len(os.fsencode(path.name)) > _LONGEST_NAME for path in paths):
        log.warning(f"Skipped {source.name}. Its stems' names would be too long: shorten --filename_template.")
        return "skipped"
    origin = origin_for(source, recipe)
    try:
        require_free(paths, origin)
        if origin.recipe and all(origin_of(path) == origin for path in paths):
            return "kept"
        with as_current(separator.device):
            _separate_file(separator, AudioFile.probe(source).warn_of_flaw(), paths, options, origin, progress)
    except (UnreadableAudio, NonFiniteOutput, PlaceTaken) as error:
        log.warning(f"Skipped {source.name}. {error}")
        return "skipped"
    return "made"


def _separate_file(
    separator: Separator, file: AudioFile, paths: Sequence[Path], options: Options, origin: Origin, progress: bool
) -> None:
    def mixture() -> Blocks:
        return read_ahead(file.blocks(BLOCK))

    folders = [make_output_folder(path.parent) for path in paths]
    with progress_bar(file.seconds, progress) as bar:

        def advance(seconds: float) -> None:
            stop_if_abandoned()
            bar.update(seconds)

        method = Method(options.use_tta, options.bigshifts, folders[0], advance)
        stems = separator.stream(mixture, file.sample_rate, method)
        if options.extract_instrumental:
            stems = _with_rest(stems, mixture(), separator.stems.index(lead_stem(separator.config)))
        write_stems(stems, paths, file, options.subtype, origin)


def _with_rest(stems: Blocks, mixture: Blocks, lead: int) -> Blocks:
    for block, mixed in zip(even(stems), even(mixture), strict=True):
        yield np.concatenate([block, [mixed - block[lead]]])


def _draw_start(path: Path, seconds: float, title: str) -> None:
    stem = AudioFile.probe(path)
    start = stem.decode(0, round(min(seconds, stem.seconds) * stem.sample_rate))
    draw_spectrogram(path.with_suffix(".jpg"), start, stem.sample_rate, title)
