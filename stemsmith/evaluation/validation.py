"""Has validation songs scored, on one device or several. Training and `valid.py` both come through `score_songs`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from ml_collections import ConfigDict
from tqdm import tqdm

from stemsmith.audio.spool import spool
from stemsmith.config.stems import output_stems, remainder_name
from stemsmith.data.index.songs import Song
from stemsmith.evaluation.outputs import ValidationOutputs
from stemsmith.evaluation.recording import SongReader
from stemsmith.evaluation.scores import Scores, SongResult, pool
from stemsmith.evaluation.scoring import Estimator, Scorer, separating
from stemsmith.separation.base import NonFiniteOutput
from stemsmith.separation.chain import with_exact_sum
from stemsmith.separation.ensemble import Ensemble, giving
from stemsmith.separation.separator import Separator
from stemsmith.tasks.choice import task_for
from stemsmith.utils.devices import as_current
from stemsmith.utils.errors import UnreadableAudio, UserError
from stemsmith.utils.files import PathLike, as_paths
from stemsmith.utils.log import log
from stemsmith.utils.own_code import Code, as_list
from stemsmith.utils.threads import allowed_at_once, spread

SONGS_IN_HAND = 2
"""For each device but MPS: while one is separated, the last is scored and the next read."""


class Failure(NamedTuple):
    reason: str
    is_the_songs: bool
    """True where the song could not be read, and False where the estimator or a metric failed on it."""


Outcomes = dict[str, SongResult | Failure]
"""By song."""


class Worker(NamedTuple):
    estimator: Estimator
    device: torch.device


def validate(
    separator: Separator,
    valid_path: PathLike | Sequence[PathLike],
    *,
    use_tta: bool = False,
    exact_sum: bool = False,
    extension: str = "wav",
    metrics: Code = (),
) -> Scores:
    """Score a separator on the songs in one or more folders, and return a dict laid out like `scores.json`.

    SDR is always scored, and `metrics` adds others. Each is a built-in metric's name, or your own
    `function(estimate, reference, mixture, sample_rate)`, or that function's import path. `use_tta` and `exact_sum`
    work as in `Separator.separate`. `extension` is the format to prefer where a stem has two files.
    Of a folder that is divided into `train` and `test`, only `test` is scored.
    """
    config, roots = separator.config, as_paths(valid_path)
    worker = worker_for(separator, use_tta, exact_sum)
    return evaluate(config, [worker], find_songs(roots, config, extension), roots, as_list(metrics))


def worker_for(
    separator: Separator, use_tta: bool = False, exact_sum: bool = False, stems: Sequence[str] | None = None
) -> Worker:
    summed = with_exact_sum(separator) if exact_sum else separator
    if not stems and isinstance(summed, Ensemble) and len(summed.stems) == 1:  # It blends its remainder too.
        stems = [*summed.stems, remainder_name(summed.config)]
    return Worker(separating(giving(summed, stems) if stems else summed, use_tta), separator.device)


def evaluate(
    config: ConfigDict,
    workers: Sequence[Worker],
    songs: Sequence[Song],
    roots: Sequence[Path],
    metrics: Sequence[Code],
    keep: ValidationOutputs | None = None,
) -> Scores:
    """Scores one estimator, of which each worker has a copy. A song for which it puts out NaN is skipped."""
    scorers = [(Scorer(config, metrics, device), {"model": estimator}) for estimator, device in workers]
    outcomes = score_songs(scorers, songs, partial(SongReader, config=config), keep=keep)["model"]
    faults = {song: it.reason for song, it in outcomes.items() if isinstance(it, Failure) and not it.is_the_songs}
    if faults and len(faults) == len(songs):
        raise NonFiniteOutput(f"No song could be scored. {faults[songs[0].name]}")
    for song, reason in faults.items():
        log.warning(f"{song} is not scored. {reason}")
    return scores_of(outcomes, config, songs, roots)


def score_songs(
    scorers: Sequence[tuple[Scorer, Mapping[str, Estimator]]],
    songs: Sequence[Song],
    open_song: Callable[[Song], SongReader],
    is_survivable: Callable[[Exception], bool] = lambda _: False,
    keep: ValidationOutputs | None = None,
    show_progress: bool = True,
) -> dict[str, Outcomes]:
    """Returns the outcomes under each estimator's name. The estimators of a device share one reading of a song.

    Each song goes to whichever device is free. Threads will do, as torch and NumPy compute without the GIL. An
    unreadable song and a non-finite output become a `Failure`, and so does any error that `is_survivable`.
    """

    def score(hand: tuple[Scorer, Mapping[str, Estimator]], song: Song) -> Mapping[str, SongResult | Failure]:
        (scorer, estimators), reader, result = hand, open_song(song), None
        found: dict[str, SongResult | Failure] = {}
        for name, estimator in estimators.items():
            try:
                with as_current(scorer.device):
                    found[name] = result = _score(scorer, reader, estimator, keep, result)
            except UnreadableAudio as error:
                log.warning(f"{song.name} is not scored. {error}")
                return dict.fromkeys(estimators, Failure(str(error), is_the_songs=True))
            except Exception as error:
                if not (isinstance(error, NonFiniteOutput) or is_survivable(error)):
                    raise
                found[name] = Failure(describe(error), is_the_songs=False)
        return found

    hands = allowed_at_once([*scorers] * SONGS_IN_HAND, (scorer.device for scorer, _ in scorers))
    with closing(spread(score, hands[: len(songs)], songs)) as scored:
        hidden = None if show_progress else True
        found = list(tqdm(scored, "validating", len(songs), unit="song", leave=False, disable=hidden))
    return {name: {song.name: own[name] for song, own in zip(songs, found, strict=True)} for name in scorers[0][1]}


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def scores_of(outcomes: Outcomes, config: ConfigDict, songs: Sequence[Song], roots: Sequence[Path] = ()) -> Scores:
    """Pools the outcomes in the order of `songs`, which were found in `roots`."""
    task, in_order = task_for(config), {song.name: outcomes[song.name] for song in songs}
    results = {song: outcome.reason if isinstance(outcome, Failure) else outcome for song, outcome in in_order.items()}
    return pool(results, output_stems(config), task.remainder, _by_folder(songs, roots), task.input_changes(songs))


def _score(
    scorer: Scorer, song: SongReader, estimator: Estimator, keep: ValidationOutputs | None, earlier: SongResult | None
) -> SongResult:
    if not (keep and (folder := keep.scratch_folder(song.name))):
        return scorer.score_song(song, estimator, earlier=earlier)
    with spool(folder) as estimates:
        result = scorer.score_song(song, estimator, estimates)
        keep(song, estimates, result)
    return result


def find_songs(roots: Sequence[Path], config: ConfigDict, extension: str) -> list[Song]:
    task = task_for(config)
    index = task.index_validation(task.list_validation(roots, f".{extension.lstrip('.')}")).require_readable()
    for choice in index.choices:
        log.info(choice)
    for note in index.notes:
        log.warning(note)
    return index.songs


def _by_folder(songs: Sequence[Song], roots: Sequence[Path]) -> dict[str, list[str]]:
    """Under each folder's name, or its path where two share a name. Empty for a single folder."""
    names = [root.resolve().name for root in roots]
    labels = [name if names.count(name) == 1 else root.as_posix() for name, root in zip(names, roots, strict=True)]
    folders: dict[str, list[str]] = {}
    for song in songs if len(roots) > 1 else ():
        folders.setdefault(labels[song.root], []).append(song.name)
    return folders
