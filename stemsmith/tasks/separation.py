"""Separation: the input is a sum of stems. Every other task derives from this, and overrides what differs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from ml_collections import ConfigDict

from stemsmith.config.loading import global_batch
from stemsmith.config.stem_meanings import INSTRUMENTAL, VOCALS, usual_name
from stemsmith.config.stems import output_stems, remainder_name
from stemsmith.data.audit import mixture_findings
from stemsmith.data.dataset_types import DATASET_TYPES, DatasetType
from stemsmith.data.decoded import decode_once
from stemsmith.data.index.holdout import hold_out
from stemsmith.data.index.layouts import Listing, list_by_stem, list_songs, list_tables
from stemsmith.data.index.songs import Needs, Song, SongIndex, combined, index_songs
from stemsmith.data.index.stem_names import MIXTURE, StemNames
from stemsmith.data.mixer import Mixer
from stemsmith.data.song_examples import SongExamples
from stemsmith.data.versions import versions_among
from stemsmith.metrics.table import EQUAL_SHARE, INPUT
from stemsmith.tasks.datasets import Datasets
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.files import as_paths
from stemsmith.utils.hardware import without_collector
from stemsmith.utils.log import log
from stemsmith.utils.own_code import OwnCode

_HALF_OF_A_PAIR = re.compile(r"reverb|echo|\b(dry|wet)\b", re.IGNORECASE)


class Separation:
    """Says where the examples come from, and what validation hears and against what.

    Examples go to the loader's workers without their task, so what differs in them lies in the three classes below.
    """

    _names_class = StemNames
    _mixer_class = Mixer
    _examples_class = SongExamples
    _validation_needs: Needs = "everything"

    def __init__(self, config: ConfigDict) -> None:
        super().__init__()
        self.config = config
        self.own = OwnCode()

    @property
    def dataset_type(self) -> DatasetType:
        return DATASET_TYPES[self.config.run.dataset_type]

    @property
    def input_name(self) -> str:
        """The name of a song's file that holds the network's input."""
        return MIXTURE

    @property
    def remainder(self) -> list[str]:
        """A single target is also scored on what it leaves."""
        return [remainder_name(self.config)] if len(output_stems(self.config)) == 1 else []

    def baselines(self) -> dict[str, dict[str, float]]:
        """For each way of doing nothing, every scored stem's multiple of the input."""
        share = 1 / len(self.config.training.instruments)
        shares = dict.fromkeys(output_stems(self.config), share) | dict.fromkeys(self.remainder, 1 - share)
        return {EQUAL_SHARE: shares, INPUT: dict.fromkeys(shares, 1.0)}

    def input_changes(self, songs: Sequence[Song]) -> list[str]:
        """What has been done to these validation songs' inputs. Scores compare only where this is equal."""
        return []

    def input_findings(self, songs: Sequence[Song]) -> Iterator[str]:
        """What `stemsmith check` hears to be wrong between these songs' inputs and their stems."""
        return mixture_findings(songs)

    def file_matcher(self) -> StemNames:
        return self._names_class(self.config)

    def list_validation(self, roots: Sequence[Path], prefer_suffix: str = ".wav") -> Listing:
        return list_songs(roots, self.file_matcher(), "test", prefer_suffix)

    @without_collector()
    def index_songs(self, thorough: bool = False) -> tuple[SongIndex, SongIndex]:
        """The training and the validation songs. `thorough` listens to every file, mixtures too."""
        config, run = self.config, self.config.run
        self._require_fitting_flags()
        self._make_mixer()  # A missing extra or folder should not wait for a long index.
        training = self._list_training()
        if run.valid_path:
            validation = self.list_validation(as_paths(run.valid_path))
        else:
            training, validation = hold_out(training, self.file_matcher(), config)
        places = {entry.place.absolute() for entry in validation.entries}
        if both := [entry.name for entry in training.entries if entry.place.absolute() in places]:
            validation.notes.append(
                f"The scores will be too optimistic, because the run also trains on {len(both)} of these songs: "
                f"{some_of(both)}."
            )

        entries = validation.entries
        count = min(len(entries), config.training.valid_max_songs or len(entries))
        validation = replace(validation, entries=[entries[place * len(entries) // count] for place in range(count)])
        needs: Needs = "mixture" if thorough or self.dataset_type.mixture else "stems"
        with_loudness = thorough or config.audio.min_mean_abs > 0
        return self._index_listing(training, needs, with_loudness), self.index_validation(validation, thorough)

    def index_validation(self, listing: Listing, with_loudness: bool = False) -> SongIndex:
        stems, index = output_stems(self.config), self._index_listing(listing, self._validation_needs, with_loudness)
        index = replace(index, songs=self._with_inputs(list(map(self._with_instrumental, index.songs))))
        scorable = any(name in song.stems for song in index.songs for name in stems)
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

    def datasets(
        self, songs: tuple[SongIndex, SongIndex], device: torch.device, ranks: Ranks, most_songs: int | None = None
    ) -> Datasets:
        """For a rehearsal, `most_songs` limits any slow preparation.

        Under dataset type 5 this sets `training.num_steps`, which follows from the songs.
        """
        training, validation = songs
        ranks.on_all(lambda: [index.require_readable() for index in songs])
        if self.config.run.decode_once:
            training = ranks.on_all(partial(decode_once, training))
        datasets = Datasets(training, validation, [f"Training songs: {note}" for note in training.notes])
        ranks.on_all(partial(self._add_examples, datasets, ranks.size))
        datasets.notes += [f"Validation songs: {note}" for note in validation.notes]
        return datasets

    def _require_fitting_flags(self) -> None:
        """Raises where the run's flags contradict the task. Any dataset type suits separation."""

    def _make_mixer(self) -> Mixer:
        return self._mixer_class(self.config, self.own.effects)

    def _list_training(self) -> Listing:
        roots, layout = as_paths(self.config.run.data_path or []), self.dataset_type.layout
        if layout == "songs":
            return list_songs(roots, self.file_matcher(), "train")
        return list_tables(roots) if layout == "table" else list_by_stem(roots)

    def _index_listing(self, listing: Listing, needs: Needs, with_loudness: bool) -> SongIndex:
        return index_songs(listing, self.file_matcher(), needs, with_loudness)

    def _with_instrumental(self, song: Song) -> Song:
        """Few datasets have a file for it, so a model's instrumental is scored against the song less its vocals."""
        names = {usual_name(name): name for name in self.config.training.instruments}
        wanted, vocals = names.get(INSTRUMENTAL), song.stems.get(names.get(VOCALS, ""))
        if len(names) > 2 or not vocals or wanted not in output_stems(self.config) or wanted in song.stems:
            return song
        if not (song.mixture or song.rest):
            return song
        mixture = song.mixture or combined(song.parts)
        return replace(song, stems=song.stems | {wanted: combined([mixture], [vocals])}, mixture=mixture, rest=None)

    def _with_inputs(self, songs: list[Song]) -> list[Song]:
        """The validation songs, each with the input that the network is to hear."""
        return songs

    def _add_examples(self, datasets: Datasets, ranks: int) -> None:
        """Adds those of `--data_path`, with their notes and their line of the summary."""
        config, kind, weights = self.config, self.dataset_type, self.config.run.data_weights
        if not config.run.data_path:
            return
        songs, batch = self._usable_songs(datasets.training), global_batch(config, ranks)
        examples = self._examples_class(songs, config.training.instruments, kind, self._make_mixer(), batch, weights)
        if examples.every_chunk:
            config.training.num_steps = examples.every_chunk.epoch // (config.training.batch_size * ranks)
        datasets.examples = examples
        datasets.notes += self._advice_on_mixing(datasets.training.songs)
        datasets.notes += [f"Training songs: {note}" for note in examples.notes()]
        weighted = f", folders weighted {weights}" if weights else ""
        datasets.summary["training"] = f"{datasets.training.amount(kind.unit)}, {kind.description}{weighted}"

    def _usable_songs(self, training: SongIndex) -> list[Song]:
        def lacked_by(songs: Sequence[Song], names: Sequence[str]) -> list[str]:
            return [name for name in names if not any(name in song.stems for song in songs)]

        songs, needed = training.songs, self.file_matcher().instruments
        mixed = [song for song in songs if song.mixture] if self.dataset_type.mixture else []
        if mixed and lacked_by(songs, needed):  # A mixture file holds the stems that are not put out.
            if others := [song.name for song in songs if not song.mixture]:
                log.warning(
                    "These songs are left out, because they have neither a mixture file nor every stem: "
                    f"{some_of(others)}."
                )
            songs, needed = mixed, output_stems(self.config)
        if absent := lacked_by(songs, needed):
            unused = f" (unused: {some_of(sorted(training.unused), 8)})" if training.unused else ""
            raise UserError(
                f"No training song has a file for {some_of(absent)}. Change training.instruments, list its files in "
                f"training.stem_files, or rename them{unused}."
            )
        return songs

    def _advice_on_mixing(self, songs: Sequence[Song]) -> Iterator[str]:
        names, is_summed = self.file_matcher(), not self.dataset_type.mixture
        if pair := versions_among([song for song in songs if is_summed or not song.mixture]):
            yield names.advice_on_versions(pair)
        elif is_summed and (advice := names.advice_on_pairs()):
            yield advice
        if is_summed and len(names.instruments) == 1 and self.remainder:
            yield "With one instrument, the input is the target itself. Set training.input, or turn on a degradation."
        has_halves = any(_HALF_OF_A_PAIR.search(name.replace("_", " ")) for name in names.instruments)
        if has_halves and len(names.instruments) > 1 and self.dataset_type.remixes:
            yield (
                f"--dataset_type {self.config.run.dataset_type} remixes stems across songs, which breaks the pairs of "
                "a dry sound and its own reverb. Use --dataset_type 4."
            )
