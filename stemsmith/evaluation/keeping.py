"""What validation leaves on request: stems, their spectrograms, and the report's excerpts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from threading import Lock

from stemsmith.data.songs import Song
from stemsmith.evaluation.excerpts import write_excerpts
from stemsmith.evaluation.scoring import Recording
from stemsmith.utils.audio import Audio, write_audio
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import make_output_folder
from stemsmith.utils.spectrogram import draw_spectrogram


def song_folder(name: str) -> Path:
    """Songs that share a name are called by their paths, which must not lead out of the folder they are joined to."""
    path = PurePath(name)
    return Path(*(part for part in path.parts if part not in (path.anchor, "..")))


def require_apart(store_dir: Path, inputs: Sequence[Path], songs: Sequence[Song]) -> None:
    """Stored stems are named like references, so they could replace them, or pass for songs the next time."""
    sources = {file.path.parent.resolve() for song in songs for part in song.parts for file in part.files}
    roots = [root.resolve() for root in inputs]
    for folder in ((store_dir / song_folder(song.name)).resolve() for song in songs):
        if folder in sources or any(map(folder.is_relative_to, roots)):
            raise UserError(f"--store_dir would write to {folder}, among the files being scored. Choose another.")


@dataclass(frozen=True)
class Keeping:
    store_dir: Path | None
    spectrogram_seconds: float
    report: Path | None
    _drawing: Lock = field(default_factory=Lock)  # matplotlib is not thread-safe

    def __call__(self, song: str, recording: Recording, estimates: dict[str, Audio]) -> None:
        mixture, references, rate = recording
        if self.store_dir:
            folder = make_output_folder(self.store_dir / song_folder(song))
            for name, audio in estimates.items():
                write_audio(folder / f"{name}.wav", audio, rate)
            if self.spectrogram_seconds:
                self._draw(folder, estimates | {f"{name}_reference": it for name, it in references.items()}, rate)
        if self.report:
            with self._drawing:
                write_excerpts(self.report, song, mixture, references, estimates, rate)

    def _draw(self, folder: Path, stems: dict[str, Audio], rate: int) -> None:
        samples = max(1, round(self.spectrogram_seconds * rate))
        with self._drawing:
            for name, audio in stems.items():
                draw_spectrogram(folder / f"{name}.jpg", audio[:, :samples], rate, f"{folder.name}: {name}")
