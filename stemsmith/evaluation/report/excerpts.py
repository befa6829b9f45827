"""A few seconds of each song, as sound and as pictures, for the report's player.

A song's folder is named by a hash of its name and scores. So no name reaches the file system, processes never meet,
and an earlier page stays whole until the next one replaces it.
"""

import hashlib
import io
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, TypedDict

import numpy as np

from stemsmith.audio.arrays import Audio, gain_to_fit, resample
from stemsmith.audio.spectrogram import draw_bare_spectrogram
from stemsmith.audio.streams import Blocks, windows
from stemsmith.checkpoints.migrations import migrate_excerpt
from stemsmith.evaluation.scores import SongScores
from stemsmith.utils.files import make_output_folder
from stemsmith.utils.outputs import output_files, remove_output

SECONDS = 8
SAMPLE_RATE = 44100

_DIGITS = 16
_HEADROOM = 0.9  # MP3 overshoots
_SOUNDING = 0.1  # of the energy of a stem's loudest passage
_AUDIBLE = 1e-4  # likewise


class Cut(NamedTuple):
    """One stem's passage."""

    start: int
    """In seconds."""
    mixture: Audio
    reference: Audio | None
    estimate: Audio


class Passages(TypedDict):
    spans: dict[str, tuple[float, float]]
    """By stem, its start and end in seconds."""
    tracks: dict[str, dict[str, str]]
    """By stem, then by role: a path within the report, less `.mp3` or `.jpg`."""


class Excerpt(Passages):
    """Each stem's worst passage."""

    song: str
    leaks: Passages
    """Of the stems whose worst leak lies elsewhere."""
    sdr: dict[str, float | None]
    """Of the whole song. It tells which scores the excerpt belongs to."""


def write_excerpts(
    report_folder: Path,
    song_name: str,
    cuts: Mapping[str, Cut],
    sample_rate: int,
    sdrs: dict[str, float | None],
    leaks: Mapping[str, Cut] = MappingProxyType({}),
) -> None:
    """Every track gets the same gain."""
    folder = "excerpts/" + hashlib.sha256(json.dumps([song_name, sdrs, SECONDS]).encode()).hexdigest()[:_DIGITS]
    excerpt = Excerpt(song=song_name, spans={}, tracks={}, leaks=Passages(spans={}, tracks={}), sdr=sdrs)
    sounds: dict[str, Audio] = {}
    for passages, kind, own in ((excerpt, "", cuts), (excerpt["leaks"], "-leak", leaks)):
        for stem, (start, mixture, reference, estimate) in own.items():
            roles, prefix = {"estimate": estimate}, f"{folder}/{list(cuts).index(stem)}{kind}"
            if reference is not None:
                roles = {"reference": reference, **roles, "error": estimate - reference}
            tracks = {"mixture": f"{folder}/mixture-{start}"} | {role: f"{prefix}-{role}" for role in roles}
            sounds |= {tracks[role]: audio for role, audio in {"mixture": mixture, **roles}.items()}
            passages["tracks"][stem], passages["spans"][stem] = tracks, (start, start + mixture.shape[1] / sample_rate)

    make_output_folder(report_folder / folder)
    gain = np.float32(_HEADROOM * gain_to_fit(sounds.values()))
    for name, audio in sounds.items():
        audio = resample(audio * gain, sample_rate, SAMPLE_RATE)
        write_mp3(report_folder / f"{name}.mp3", audio)
        draw_bare_spectrogram(report_folder / f"{name}.jpg", audio, SAMPLE_RATE)
    with output_files([report_folder / folder / "excerpt.json"]) as [file]:
        file.write(json.dumps(excerpt).encode())


def find_excerpts(report_folder: Path, songs: SongScores) -> dict[Path, Excerpt]:
    """By folder, the excerpts of the very estimates that earned these scores."""
    found = {}
    for folder in sorted(_folders(report_folder), key=lambda it: it.stat().st_mtime_ns):
        with suppress(OSError, ValueError, KeyError):  # unfinished, an earlier release's, or of another song
            excerpt: Excerpt = migrate_excerpt(json.loads((folder / "excerpt.json").read_bytes()))
            scored = songs[excerpt["song"]]
            if all(_agree(excerpt["sdr"][stem], scored[stem]["sdr"]) for stem in excerpt["spans"]):
                found[excerpt["song"]] = folder, excerpt
    return dict(found.values())


def remove_excerpts(report_folder: Path, keep: Mapping[Path, Excerpt]) -> None:
    for folder in _folders(report_folder):
        if folder not in keep:
            with suppress(OSError):  # a file of the user's keeps its folder
                for file in list(folder.iterdir()):
                    remove_output(file)
                folder.rmdir()


def _folders(report_folder: Path) -> list[Path]:
    return list(report_folder.glob("excerpts/" + "[0-9a-f]" * _DIGITS))


def _agree(one: float | None, other: float | None) -> bool:
    return one is other if one is None or other is None else math.isclose(one, other, abs_tol=1e-4)


def worst_seconds(pairs: Blocks, sample_rate: int) -> list[tuple[int, int | None]]:
    """For each stem, where its worst passage starts, and where its worst leak does, unless the first holds half of it.

    The worst passage has the most error among those in which the reference sounds. A leak is error in the seconds in
    which the reference rests, beyond what losing the reference would explain.
    The blocks are `(2, stems, channels, samples)`: the references, then the errors.
    """
    seconds = np.array([np.square(it, dtype=float).sum(axis=(2, 3)) for it in windows(pairs, sample_rate, sample_rate)])
    length, starts = min(SECONDS, len(seconds)), []
    for reference, error in seconds.transpose(2, 1, 0):
        sounding, errors = (np.convolve(energy, np.ones(length), "valid") for energy in (reference, error))
        loudest = sounding.max()
        worst = int(np.where(sounding >= _SOUNDING * loudest, errors, -1).argmax())
        leaked = np.where(reference < _SOUNDING * loudest / length, np.maximum(error - reference, 0), 0)
        leaks = np.convolve(leaked, np.ones(length), "valid")
        leak = int(leaks.argmax())
        heard = leaked[max(worst, leak) : min(worst, leak) + length].sum()
        starts.append((worst, leak if leaks[leak] > max(_AUDIBLE * loudest, 2 * heard) else None))
    return starts


def write_mp3(path: Path, audio: Audio) -> None:
    import av  # slow to import; it encodes several times as fast as libsndfile

    if not audio.size:  # resampled to nothing
        audio = np.zeros((1, 1), np.float32)
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(audio), "fltp", "mono" if len(audio) == 1 else "stereo")
    frame.sample_rate = SAMPLE_RATE
    encoded = io.BytesIO()
    with av.open(encoded, "w", "mp3") as container:
        # At a constant bit rate, because browsers seek only roughly in a variable one.
        options = {"b": "192k", "compression_level": "7"}
        stream = container.add_stream("mp3", SAMPLE_RATE, options, layout=frame.layout.name)
        container.mux(stream.encode(frame) + stream.encode(None))
    with output_files([path]) as [file]:
        file.write(encoded.getbuffer())
