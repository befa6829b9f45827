"""A teacher makes stems for songs that have none.

It separates each song once, whole, into a cache. So it may be of any type, size and sample rate, and costs a training
step neither time nor memory.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import torch
from ml_collections import ConfigDict
from tqdm import tqdm

from stemsmith.audio.arrays import gain_to_fit, resample
from stemsmith.audio.finding import is_recording
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.writing import write_audio
from stemsmith.checkpoints.migrations import former_song_digest, former_teacher_name, in_use
from stemsmith.checkpoints.weights import model_fingerprint
from stemsmith.config.checks import is_self_taught
from stemsmith.config.loading import separation_method
from stemsmith.config.stages import stage_folder
from stemsmith.config.stems import model_stems, output_stems
from stemsmith.data.index.file_index import Indexed, index_files
from stemsmith.data.index.layouts import Source
from stemsmith.data.index.songs import Song, SongIndex, Stem
from stemsmith.data.index.stem_names import MIXTURE, stem_key
from stemsmith.separation.base import NonFiniteOutput
from stemsmith.separation.ensemble import Ensemble
from stemsmith.separation.separator import Separator, load
from stemsmith.utils.cache import cache_folder
from stemsmith.utils.digest import digest
from stemsmith.utils.distributed.ranks import Ranks, own_share
from stemsmith.utils.errors import UnreadableAudio, UserError, counted, some_of
from stemsmith.utils.fields import plain
from stemsmith.utils.files import as_paths, make_output_folder, walk
from stemsmith.utils.log import log

REMAINDER = ".remainder"
"""What the student's stems leave of a song. It joins the mixture, and no stem can have this name."""


@dataclass(frozen=True, kw_only=True)
class TeacherSongs(SongIndex):
    parts: list[str]
    teacher: dict[str, Any]
    """All that shapes its stems, as plain data."""


def label_by_teacher(config: ConfigDict, device: torch.device, ranks: Ranks, most: int | None = None) -> TeacherSongs:
    songs = ranks.on_all(lambda: unlabelled_songs(config)[:most])
    teacher = ranks.on_all(lambda: _Teacher(config, device))
    missing = [song for song in songs if not teacher.has_split(song)]
    ranks.gather(None)  # all have looked before any writes, so their shares agree
    if missing:
        log.info(f"The teacher separates {counted(len(missing), 'song')} into {teacher.folder}")
    shown = tqdm(own_share(missing), desc="teacher", unit="song", disable=None if ranks.is_main and missing else True)
    problems = ranks.gather(ranks.on_all(lambda: [problem for song in shown if (problem := teacher.split(song))]))
    notes = [f"Left out. {problem}" for share in problems for problem in share]
    unlabelled = ranks.on_all(lambda: teacher.as_songs(songs, with_loudness=config.audio.min_mean_abs > 0))
    if not unlabelled:
        raise UserError(f"The teacher could separate none of the unlabelled songs. {some_of(notes, 1)}")
    return TeacherSongs(unlabelled, notes, parts=teacher.parts, teacher=teacher.traits)


def unlabelled_songs(config: ConfigDict) -> list[Path]:
    """Every audio file. Of a folder that holds a mixture, only that."""
    stems, songs = {stem_key(name) for name in config.training.instruments}, []
    for root in as_paths(config.run.unlabelled_path):
        for _, files in walk(root):
            audio = list(filter(is_recording, files))
            songs += [file for file in audio if stem_key(file.stem) == MIXTURE][:1] or audio
    if not songs:
        raise UserError(f"There is no audio in {some_of(config.run.unlabelled_path)}. Check --unlabelled_path.")
    if single := [file for file in songs if stem_key(file.stem) in stems]:
        raise UserError(
            f"--unlabelled_path is for whole songs, but holds stems: {some_of(single, 2)}. Use --data_path."
        )
    return list(dict.fromkeys(songs))


def _location(config: ConfigDict) -> str | Path:
    """A round of self-training is taught by the weights that it starts from, also once its folder has been moved."""
    run = config.run
    if not is_self_taught(config):
        return run.teacher
    moved = as_paths(run.results_path)[0] / stage_folder(run.stage - 1) / Path(run.start_check_point).name
    return moved if moved.is_file() else run.start_check_point


class _Teacher:
    def __init__(self, config: ConfigDict, device: torch.device) -> None:
        try:
            self.separator = load(_location(config), config.run.teacher_config_path, device)
        except UserError as error:
            cause = str(error).replace("--config_path", "--teacher_config_path")
            if "edit_model" in cause:  # That flag and --model_type are the student's.
                cause = "It needs your own code, which only the student can be given. Use a plain built-in network."
            raise UserError(f"The teacher: {cause}") from error
        self.recipes = {name: _recipe(name, config, self.separator) for name in output_stems(config)}
        self.parts, self.rate = [*self.recipes, REMAINDER], config.audio.sample_rate
        own = self.separator.config
        self.traits = {
            "weights": model_fingerprint(self.separator.model),
            "network": plain(own.model),
            "sample_rate": own.audio.sample_rate,
            "method": separation_method(own),
            "blend": astuple(self.separator.blend) if isinstance(self.separator, Ensemble) else None,
            "stems": self.separator.stems,
            "recipes": self.recipes,
            "student_rate": self.rate,
        }
        self.folder = in_use(cache_folder("teachers"), digest(self.traits), former_teacher_name(self.traits))

    def has_split(self, song: Path) -> bool:
        return song.exists() and all(file.exists() for file in self._files(song).values())

    def split(self, song: Path) -> str | None:
        """Returns the reason, if it cannot."""
        try:
            file = AudioFile.probe(song).warn_of_flaw()
            mixture = resample(file.decode(), file.sample_rate, self.rate)
            estimates = self.separator.separate(mixture, self.rate)
        except (UnreadableAudio, NonFiniteOutput) as error:
            return f"{song.name}: {error}"
        stems = {}
        for name, (is_rest, theirs) in self.recipes.items():
            total = sum((estimates[it] for it in theirs), start=0 * mixture)
            stems[name] = mixture - total if is_rest else total
        stems[REMAINDER] = mixture - sum(stems.values(), start=0 * mixture)
        gain = gain_to_fit(stems.values())
        for name, path in self._files(song).items():
            make_output_folder(path.parent)
            write_audio(path, gain * stems[name], self.rate, "PCM_16")
        return None

    def as_songs(self, songs: Sequence[Path], with_loudness: bool) -> list[Song]:
        paths = {song: self._files(song) for song in songs if self.has_split(song)}
        files = index_files(self.folder, (Source(it) for own in paths.values() for it in own.values()), with_loudness)

        def stem(path: Path) -> Stem:
            if not isinstance(found := files[Source(path)], Indexed):
                raise UserError(f"{found} Delete {path.parent}, and the teacher makes it again.")
            return Stem([found])

        return [Song(song.name, {name: stem(it) for name, it in own.items()}) for song, own in paths.items()]

    def _files(self, song: Path) -> dict[str, Path]:
        status, path = song.stat(), song.resolve()
        stamp = status.st_size, status.st_mtime_ns
        keys = digest(str(path), *stamp), former_song_digest(path, *stamp)
        folder = in_use(self.folder, *(f"{song.stem[:40]}-{key}" for key in keys))
        return {name: folder / f"{name}.flac" for name in self.parts}


def _recipe(stem: str, config: ConfigDict, teacher: Separator) -> tuple[bool, list[str]]:
    """As plain data, since it is part of the cache's name."""
    if recipe := teacher.model_stems.find_like(stem, model_stems(config)):
        return recipe.is_remainder, list(recipe.stems)
    raise UserError(
        f"The teacher gives {', '.join(teacher.stems)}, from which the student's {stem} cannot be made. "
        "Change training.instruments or training.target_instrument, or use another teacher."
    )
