"""Separates whole songs and scores each stem against its reference."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from stemsmith.data.songs import Song, SongIndex, index_songs, probe_all
from stemsmith.evaluation.metrics import is_silent, sdr
from stemsmith.evaluation.scores import Metrics, Scores, SongScores, summarise
from stemsmith.separation.separator import Separator, rest_name
from stemsmith.utils.audio import Audio, AudioFile, UnreadableAudio
from stemsmith.utils.config import output_stems
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike, as_paths
from stemsmith.utils.log import log


class Recording(NamedTuple):
    mixture: Audio
    references: dict[str, Audio]
    sample_rate: int


def validate(
    separator: Separator, valid_path: PathLike | Sequence[PathLike], *, use_tta: bool = False, extension: str = "wav"
) -> Scores:
    """Score the songs in one or more folders. Returns a dict in the shape of `scores.json`.

    `extension` is the format to prefer where a stem has two files.
    """
    index = index_validation_songs(valid_path, separator.config, f".{extension.lstrip('.')}")
    for note in index.notes:
        log.warning(note)
    return score_songs(separator, progress_over(index.songs), use_tta=use_tta)


def index_validation_songs(
    valid_path: PathLike | Sequence[PathLike], config: ConfigDict, prefer_suffix: str = ".wav"
) -> SongIndex:
    index = index_songs(valid_path, config.training.instruments, prefer_suffix)
    stems = output_stems(config)
    if not any(name in song.stems or _is_all_but_vocals(name, config) for song in index.songs for name in stems):
        folders = ", ".join(map(str, as_paths(valid_path)))
        raise UserError(f"No song in {folders} has a file for {', '.join(stems)}, so there is nothing to score.")
    probe_all(path for song in index.songs for path in _others_in_mixture(song))
    if any(song.unused and not song.mixture for song in index.songs):
        advice = "Unused files are summed into a song's mixture. If one of them is the mix itself, name it mixture."
        return SongIndex(index.songs, [*index.notes, advice])
    return index


def progress_over(songs: Sequence[Song], show: bool = True) -> Iterable[Song]:
    return tqdm(songs, desc="validating", unit="song", leave=False, disable=None if show else True)


def score_songs(
    separator: Separator, songs: Iterable[Song], *, use_tta: bool = False, max_seconds: float | None = None
) -> Scores:
    stems = separator.stems
    rest = [rest_name(stems)] if len(stems) == 1 else []
    achieved: SongScores = {}
    baseline: SongScores = {}
    skipped = {}
    for song in songs:
        try:
            recording = read_recording(song, separator.config, max_seconds)
        except UnreadableAudio as error:
            log.warning(f"Not scored: {error}")
            skipped[song.name] = str(error)
            continue
        estimates = separator.separate(recording.mixture, recording.sample_rate, use_tta=use_tta)
        equal_share = recording.mixture / np.float32(len(separator.config.training.instruments))
        achieved[song.name] = _score(recording, estimates, rest)
        baseline[song.name] = _score(recording, dict.fromkeys(stems, equal_share), rest)
    return summarise(achieved, baseline, stems, rest, skipped)


def read_recording(song: Song, config: ConfigDict, max_seconds: float | None = None) -> Recording:
    """A song, or its middle, at the highest rate and channel count among its files."""
    others = [AudioFile.probe(path) for path in _others_in_mixture(song)]
    files = [*song.stems.values(), *others]
    rate, channels = max(file.sample_rate for file in files), max(file.channels for file in files)
    whole = max(file.length_at(rate) for file in files)
    length = min(whole, math.ceil(max_seconds * rate)) if max_seconds else whole

    def read(file: AudioFile) -> Audio:
        return file.read(rate, channels, (whole - length) // 2, length)

    references = {name: read(file) for name, file in song.stems.items()}
    mixture = np.sum([*([] if song.mixture else references.values()), *map(read, others)], axis=0)
    vocals = next((audio for name, audio in references.items() if name.casefold() == "vocals"), None)
    for name in config.training.instruments:
        if vocals is not None and _is_all_but_vocals(name, config):
            references[name] = mixture - vocals
    return Recording(mixture, references, rate)


def _others_in_mixture(song: Song) -> list[Path]:
    return [song.mixture] if song.mixture else list(song.unused.values())


def _is_all_but_vocals(name: str, config: ConfigDict) -> bool:
    return config.training.other_fix and name.casefold() == "other"


def _score(recording: Recording, estimates: dict[str, Audio], rest: Sequence[str]) -> dict[str, Metrics]:
    mixture = recording.mixture
    pairs = {name: (recording.references.get(name), estimate) for name, estimate in estimates.items()}
    for name in rest:
        [(reference, estimate)] = pairs.values()
        pairs[name] = (None if reference is None else mixture - reference, mixture - estimate)
    return {
        name: {"sdr": None if reference is None or is_silent(reference) else sdr(reference, estimate)}
        for name, (reference, estimate) in pairs.items()
    }
