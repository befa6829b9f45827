"""Scores estimates of whole songs against their references, wherever the estimates come from."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from ml_collections import ConfigDict

from stemsmith.data.songs import Song, Stem
from stemsmith.evaluation.metrics import MEASURES, Pair, is_silent, sounding_seconds
from stemsmith.evaluation.scores import Metrics, Scores, SongScores, summarise
from stemsmith.separation.separator import rest_name
from stemsmith.utils.audio import Audio
from stemsmith.utils.config import output_stems
from stemsmith.utils.errors import UnreadableAudio
from stemsmith.utils.log import log


class Recording(NamedTuple):
    mixture: Audio
    references: dict[str, Audio]
    sample_rate: int


Estimator = Callable[[str, Recording], dict[str, Audio] | None]
"""From a song's name and recording to its stems. None passes over the song."""
Keeper = Callable[[str, Recording, dict[str, Audio]], None]
"""Is shown a song's name, its recording with the references that were scored, and the estimates."""


@dataclass(frozen=True)
class Scorer:
    config: ConfigDict
    metrics: Sequence[str]
    device: torch.device

    @property
    def rest(self) -> list[str]:
        """A single target is also scored on what it leaves."""
        stems = output_stems(self.config)
        return [rest_name(stems)] if len(stems) == 1 else []

    def read(self, song: Song, max_seconds: float | None) -> Recording:
        """With only the references that get a score."""
        mixture, found, rate = read_recording(song, self.config, max_seconds)
        references = {name: found[name] for name in output_stems(self.config) if name in found}
        references |= {name: mixture - target for name in self.rest for target in references.values()}
        return Recording(mixture, {name: it for name, it in references.items() if not is_silent(it)}, rate)

    def completed(self, recording: Recording, estimates: dict[str, Audio]) -> dict[str, Audio]:
        target = estimates[output_stems(self.config)[0]]
        return estimates | {name: recording.mixture - target for name in self.rest if name not in estimates}

    def doing_nothing(self, recording: Recording) -> dict[str, Audio]:
        equal_share = recording.mixture / np.float32(len(self.config.training.instruments))
        return self.completed(recording, dict.fromkeys(output_stems(self.config), equal_share))

    def score(self, recording: Recording, estimates: dict[str, Audio]) -> dict[str, Metrics]:
        mixture, references, rate = recording
        seconds, limit = sounding_seconds(references.values(), rate), self.config.training.k_sdr
        scores: dict[str, Metrics] = {name: dict.fromkeys(self.metrics) for name in estimates}
        for name, reference in references.items():
            pair = Pair(reference, estimates[name], mixture, rate, seconds, limit, self.device)
            scores[name] = {metric: MEASURES[metric](pair) for metric in self.metrics}
        return scores


def score_songs(
    scorer: Scorer,
    estimators: Mapping[str, Estimator],
    songs: Iterable[Song],
    *,
    max_seconds: float | None = None,
    keep: Keeper | None = None,
) -> dict[str, Scores]:
    """Scores for each estimator. However many there are, a song is decoded and doing nothing is scored once."""
    achieved: dict[str, SongScores] = {name: {} for name in estimators}
    baseline: SongScores = {}
    skipped, levels = {}, {}
    for song in songs:
        try:
            recording = scorer.read(song, max_seconds)
            for name, estimator in estimators.items():
                if estimates := estimator(song.name, recording):
                    estimates = scorer.completed(recording, estimates)
                    achieved[name][song.name] = scorer.score(recording, estimates)
                    if keep:
                        keep(song.name, recording, estimates)
                del estimates  # before the next are made
        except UnreadableAudio as error:
            log.warning(f"Not scored: {error}")
            skipped[song.name] = str(error)
        else:
            baseline[song.name] = scorer.score(recording, scorer.doing_nothing(recording))
            levels[song.name] = {
                name: 10 * math.log10(np.square(it).mean()) for name, it in recording.references.items()
            }
    stems = output_stems(scorer.config)
    return {
        name: summarise(table, baseline, stems, scorer.rest, skipped, None, levels) for name, table in achieved.items()
    }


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
    return Recording(mixture, references, rate)
