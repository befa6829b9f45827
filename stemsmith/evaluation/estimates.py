"""Stems that another tool made, matched to validation songs by name."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from stemsmith.audio.arrays import Audio
from stemsmith.audio.finding import best_first, is_audio
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.streams import Blocks, converted
from stemsmith.config.loading import ConfigSource, load_config, read_config
from stemsmith.config.stems import output_stems
from stemsmith.data.index.mixtures import with_mixtures
from stemsmith.data.index.stem_names import MIXTURE, OTHER, stem_key
from stemsmith.evaluation.outputs import song_folders
from stemsmith.evaluation.recording import SongReader
from stemsmith.metrics.measures import SILENT_PEAK
from stemsmith.models.factory import CUSTOM
from stemsmith.tasks.choice import task_for
from stemsmith.utils.errors import UnreadableAudio, UserError, some_of
from stemsmith.utils.files import walk
from stemsmith.utils.log import log

# What lies between a song's name and a stem's: nothing, or the name of the file that was separated.
_INFIXES = ("", f"_{MIXTURE}", ".stem")
_ABOUT_SCORING = ("instruments", "target_instrument", "input", "stem_files", "other_fix", "k_sdr")


class Estimates:
    """An `Estimator` that reads `<song>/<stem>`, `<song>/mixture/<stem>`, or those with `_` for any `/`.

    Where only one stem is scored, as for a restorer, its file may also be just `<song>`.
    """

    def __init__(
        self, folder: Path, roots: Sequence[Path], config: ConfigSource | None, overrides: Mapping[str, Any]
    ) -> None:
        self.folder = folder
        found = [file for _, files in walk(folder) for file in files if is_audio(file)]
        self._files: dict[str, list[Path]] = {}
        for file in found:
            namesakes = self._files.setdefault(_flat(file.relative_to(folder).with_suffix("")), [])
            if any(it.suffix.lower() == file.suffix.lower() for it in namesakes):
                raise UserError(
                    f"Another file's path differs from {file} only in letter case or slashes. Remove the stale one."
                )
            namesakes.append(file)

        stated = _stated_config(config, overrides)
        any_stem = {"instruments": ["stem"], "stem_files": {"stem": ["?*"]}}
        self.config = stated or _config(any_stem)
        self._task = task_for(self.config)
        listing = self._task.list_validation(roots)
        songs = (listing if stated else with_mixtures(listing, self._task.file_matcher())).entries
        self._folders = song_folders([song.name for song in songs])
        self._last_names = Counter(it.name for it in self._folders.values())
        if stated is not None:
            stems = [it for it in output_stems(self.config) if any(self._find(song.name, it) for song in songs)]
        else:
            stems = sorted({it for song in songs for it in song.parts if it != MIXTURE and self._find(song.name, it)})
        if not stems:
            seen = some_of(file.relative_to(folder) for file in found) or "no audio"
            raise UserError(
                f"No file in {folder} is named after a validation song and one of its stems: it holds {seen}. "
                f"Name them like {self._folders[songs[0].name] / 'vocals.wav'}."
            )
        if stated is None:
            self.config = _config(_as_a_model(stems), overrides)
            self._task = task_for(self.config)

    def __call__(self, song: SongReader) -> Iterator[dict[str, Audio]]:
        stems, streams = output_stems(self.config), {}
        for name in [*stems, *self._task.remainder]:
            if files := self._find(song.name, name):
                streams[name] = _read(best_first(files)[0], song)
            elif name in stems:
                if _sounds(song, name):  # scoring the other stems alone would flatter a tool that failed
                    raise UnreadableAudio(f"{self.folder} has no {name} for {song.name}. Add it.")
                streams[name] = map(np.zeros_like, song.mixture())
        return (dict(zip(streams, blocks, strict=True)) for blocks in zip(*streams.values(), strict=True))

    def _find(self, song: str, stem: str) -> list[Path]:
        path = self._folders.get(song, PurePath(song))
        names = [path, PurePath(path.name)] if self._last_names[path.name] == 1 else [path]
        names.append(PurePath(song))  # other tools keep a dot or a space at the end
        infixes = dict.fromkeys([*_INFIXES, f"_{stem_key(self._task.input_name)}"])
        keys = [f"{_flat(name)}{infix}_{stem_key(stem)}" for name in names for infix in infixes]
        if len(output_stems(self.config)) == 1 and not self._task.remainder:
            keys += map(_flat, names)
        return next((self._files[key] for key in keys if key in self._files), [])


def _sounds(song: SongReader, stem: str) -> bool:
    return any(stem in it.references and np.abs(it.references[stem]).max() >= SILENT_PEAK for it in song.blocks())


def _flat(path: PurePath) -> str:
    return "_".join(map(stem_key, path.parts))


def _stated_config(source: ConfigSource | None, overrides: Mapping[str, Any]) -> ConfigDict | None:
    """What bears on scoring, if the user has named the stems."""
    if not source and "training.instruments" not in overrides:
        if "training.input" in overrides:
            raise UserError('training.input needs its partner\'s name too, as in --set "training.instruments=[dry]".')
        return None
    written = read_config(source) if source else {}
    training = {key: (written.get("training") or {}).get(key) for key in _ABOUT_SCORING}
    return _config(training, overrides, degradations=written.get("degradations"), reverb=written.get("reverb"))


def _config(training: Mapping[str, Any], overrides: Mapping[str, Any] | None = None, **sections: Any) -> ConfigDict:
    return load_config({"training": {"model_type": CUSTOM, **training}, **sections}, overrides)


def _as_a_model(stems: list[str]) -> dict[str, Any]:
    """A lone stem is scored as a single-target model's is, so that doing nothing scores the same for both."""
    if len(stems) > 1:
        return {"instruments": stems, "other_fix": stems == [OTHER, "vocals"]}
    if stems == [OTHER]:
        return {"instruments": [OTHER, "no_other"], "target_instrument": OTHER}
    return {"instruments": [*stems, OTHER], "target_instrument": stems[0], "other_fix": True}


def _read(path: Path, song: SongReader) -> Blocks:
    """At the reference's rate, channels and length. Cutting the reference instead would hide what is missing."""
    file = AudioFile.probe(path).warn_of_flaw()
    if abs(gap := file.seconds - song.length / song.sample_rate) > 1:
        fate = "longer than its song, and is cut" if gap > 0 else "shorter than its song, and is padded with silence"
        log.warning(f"{path} is {abs(gap):.1f} s {fate}.")
    return converted(file, song.sample_rate, song.channels, 0, song.length)
