"""The songs of a run, and the examples that are cut from them."""

from dataclasses import dataclass

import torch
from ml_collections import ConfigDict

from stemsmith.data.augment import unsupported
from stemsmith.data.examples import Blend, Examples, ExampleSource
from stemsmith.data.songs import SongIndex, index_songs
from stemsmith.evaluation.validation import index_validation_songs
from stemsmith.training.distillation import TaughtSongs, teach
from stemsmith.utils.ranks import Ranks


@dataclass(frozen=True)
class Corpus:
    training: SongIndex
    validation: SongIndex
    taught: TaughtSongs | None
    taught_share: float
    examples: ExampleSource
    notes: list[str]


def gather_corpus(config: ConfigDict, device: torch.device, ranks: Ranks) -> Corpus:
    run = config.run
    training = ranks.together(lambda: index_songs(run.data_path or [], config.training.instruments))
    validation = ranks.together(lambda: _validation_songs(config))
    sources: list[ExampleSource] = ranks.together(lambda: [Examples(training.songs, config)] if run.data_path else [])
    notes = [f"Training songs: {it}" for it in training.notes] + [f"Validation songs: {it}" for it in validation.notes]
    if names := unsupported(config.augmentations):
        notes.append(f"These augmentations are not supported yet, and are left out: {', '.join(names)}.")

    taught, share = None, 0.0
    if run.teacher:
        taught = teach(config, device, ranks)
        share = 1 / (len(sources) + 1) if run.unlabelled_share is None else run.unlabelled_share
        sources.append(Examples(taught.songs, config, taught.parts))
        notes += [f"Unlabelled songs: {it}" for it in taught.notes]
    examples = Blend(sources[0], sources[1], share) if len(sources) > 1 else sources[0]
    return Corpus(training, validation, taught, share, examples, notes)


def _validation_songs(config: ConfigDict) -> SongIndex:
    index = index_validation_songs(config.run.valid_path, config)
    count = min(len(index.songs), config.training.valid_max_songs or len(index.songs))
    spread_evenly = [index.songs[place * len(index.songs) // count] for place in range(count)]
    return SongIndex(spread_evenly, index.notes)
