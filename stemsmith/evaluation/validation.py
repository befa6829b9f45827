"""Separates whole songs and scores each stem against its reference."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from stemsmith.data.layouts import Listing, list_songs
from stemsmith.data.songs import Song, SongIndex, Stem, index_songs
from stemsmith.data.stem_names import StemNames
from stemsmith.evaluation.metrics import is_silent, sdr
from stemsmith.evaluation.scores import Metrics, Scores, SongScores, summarise
from stemsmith.separation.separator import Separator, rest_name
from stemsmith.utils.audio import Audio
from stemsmith.utils.config import output_stems
from stemsmith.utils.errors import UnreadableAudio, UserError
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
    listing = list_songs(as_paths(valid_path), StemNames(separator.config), "test", f".{extension.lstrip('.')}")
    index = index_validation_songs(listing, separator.config).require_readable()
    for note in index.notes:
        log.warning(note)
    return score_songs(separator, progress_over(index.songs), use_tta=use_tta)


def index_validation_songs(listing: Listing, config: ConfigDict, with_loudness: bool = False) -> SongIndex:
    index, stems = index_songs(listing, StemNames(config), "everything", with_loudness), output_stems(config)
    scorable = any(name in song.stems or _is_all_but_vocals(name, config) for song in index.songs for name in stems)
    if not scorable and not index.unreadable:
        folders = ", ".join(map(str, listing.roots))
        raise UserError(
            f"No validation song in {folders} has a file for {', '.join(stems)}, so there is nothing to score."
        )
    if any(song.rest for song in index.songs):
        index.notes.append(
            "Unused files are summed into a song's mixture. If one of them is the mix itself, name it mixture."
        )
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
    files = [file for part in song.parts for file in part.files]
    rate, channels = max(file.sample_rate for file in files), max(file.channels for file in files)
    whole = max(file.length_at(rate) for file in files)
    length = min(whole, math.ceil(max_seconds * rate)) if max_seconds else whole

    def read(stem: Stem) -> Audio:
        return stem.read(rate, channels, (whole - length) // 2, length)

    references = {name: read(stem) for name, stem in song.stems.items()}
    unnamed = [read(song.rest)] if song.rest else []
    mixture = read(song.mixture) if song.mixture else np.sum([*references.values(), *unnamed], axis=0)
    vocals = next((audio for name, audio in references.items() if name.casefold() == "vocals"), None)
    for name in config.training.instruments:
        if vocals is not None and _is_all_but_vocals(name, config):
            references[name] = mixture - vocals
    return Recording(mixture, references, rate)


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
