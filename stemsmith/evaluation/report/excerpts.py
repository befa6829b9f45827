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
from typing import TypedDict

import numpy as np

from stemsmith.audio.arrays import Audio, gain_to_fit, resample
from stemsmith.audio.spectrogram import draw_bare_spectrogram
from stemsmith.audio.streams import Blocks, windows
from stemsmith.evaluation.recording import Recording
from stemsmith.evaluation.scores import SongScores
from stemsmith.utils.files import make_output_folder
from stemsmith.utils.outputs import output_files, remove_output

SECONDS = 8
SAMPLE_RATE = 44100

_DIGITS = 16
_HEADROOM = 0.9  # MP3 overshoots


class Excerpt(TypedDict):
    song: str
    start: float
    seconds: float
    tracks: dict[str, dict[str, str]]
    """By stem, then by role: a path within the report, less `.mp3` or `.jpg`."""
    sdr: dict[str, float | None]
    """Of the whole song. It tells which scores the excerpt belongs to."""


def write_excerpts(
    report_folder: Path,
    song_name: str,
    recording: Recording,
    estimates: Mapping[str, Audio],
    start: int,
    sdrs: dict[str, float | None],
) -> None:
    """Takes the cut that begins `start` seconds into the song. Every track gets the same gain."""
    mixture, references, sample_rate = recording
    folder = "excerpts/" + hashlib.sha256(json.dumps([song_name, sdrs]).encode()).hexdigest()[:_DIGITS]
    sounds, tracks = {f"{folder}/mixture": mixture}, {}
    for number, (stem, estimate) in enumerate(estimates.items()):
        roles = {"estimate": estimate}
        if (reference := references.get(stem)) is not None:
            roles = {"reference": reference, **roles, "error": estimate - reference}
        tracks[stem] = {"mixture": f"{folder}/mixture"} | {role: f"{folder}/{number}-{role}" for role in roles}
        sounds |= {tracks[stem][role]: audio for role, audio in roles.items()}

    make_output_folder(report_folder / folder)
    gain = np.float32(_HEADROOM * gain_to_fit(sounds.values()))
    for name, audio in sounds.items():
        audio = resample(audio * gain, sample_rate, SAMPLE_RATE)
        _write_mp3(report_folder / f"{name}.mp3", audio)
        draw_bare_spectrogram(report_folder / f"{name}.jpg", audio, SAMPLE_RATE)
    excerpt = Excerpt(song=song_name, start=start, seconds=mixture.shape[1] / sample_rate, tracks=tracks, sdr=sdrs)
    with output_files([report_folder / folder / "excerpt.json"]) as [file]:
        file.write(json.dumps(excerpt).encode())


def find_excerpts(report_folder: Path, songs: SongScores) -> dict[Path, Excerpt]:
    """By folder, the excerpts of the very estimates that earned these scores."""
    found = {}
    for folder in sorted(_folders(report_folder), key=lambda it: it.stat().st_mtime_ns):
        with suppress(OSError, ValueError, KeyError):  # unfinished, or of another song or stem
            excerpt: Excerpt = json.loads((folder / "excerpt.json").read_bytes())
            scored = songs[excerpt["song"]]
            if all(_agree(value, scored[stem]["sdr"]) for stem, value in excerpt["sdr"].items()):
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


def fullest_second(stems: Blocks, sample_rate: int) -> int:
    """Where to start. The root favours a passage in which every stem plays over one in which a few are loud."""
    seconds = (it for it in windows(stems, sample_rate, sample_rate) if it.shape[-1] == sample_rate)
    energies = np.transpose([np.square(it).sum(axis=(1, 2)) for it in seconds])
    if energies.shape[-1] <= SECONDS:
        return 0
    passages = [np.convolve(it, np.ones(SECONDS), "valid") for it in energies]
    return int(np.argmax(sum(np.sqrt(it / (it.max() + 1e-12)) for it in passages)))


def _write_mp3(path: Path, audio: Audio) -> None:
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
