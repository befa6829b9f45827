"""The time of `stemsmith check` at ten times the songs, and that of its search for leaks on a large index."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import ROOT, case_parser
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.writing import write_audio
from stemsmith.data import leaks
from stemsmith.data.index.file_index import Indexed
from stemsmith.data.index.loudness import Loudness
from stemsmith.data.index.songs import Song, Stem

RATE = 8000
rng = np.random.default_rng(0)


def decibels(seconds):
    """A level for each quarter of a second, which wanders as music's does."""
    return np.convolve(rng.normal(0, 10, 4 * seconds), np.ones(4) / 4, "same") - 30


def whole_command(songs):
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(songs):
            (folder := Path(scratch, "songs", str(number))).mkdir(parents=True)
            for stem in ("drums", "bass", "other", "vocals"):
                audio = rng.normal(size=30 * RATE) * np.repeat(10 ** (decibels(30) / 20), RATE // 4)
                write_audio(folder / f"{stem}.wav", audio[None].astype(np.float32), RATE, "PCM_16")
        flags = ["check", "--config_path", "bs_roformer_small", "--data_path", Path(scratch, "songs")]
        environment, started = {"STEMSMITH_CACHE": scratch, "HOME": scratch}, time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "stemsmith", *flags], cwd=ROOT, env=environment, capture_output=True, check=True
        )
        return time.perf_counter() - started


def search_alone(songs):
    """Songs of four minutes, a tenth of them for validation. They have levels but no files, so none is heard."""
    file = AudioFile(Path("absent.wav"), RATE, 1, 240 * RATE)
    codes = ((2 * (decibels(240) + 120)).astype(np.uint8).tobytes() for _ in range(songs))
    index = [Song(str(n), {"a": Stem([Indexed(file, Loudness(it, 0, None))])}) for n, it in enumerate(codes)]
    started = time.perf_counter()
    leaks.leaks(index[songs // 10 :], index[: songs // 10], ["a"])
    return time.perf_counter() - started


if __name__ == "__main__":
    case_parser(__doc__).parse_args()
    for measure, songs in (whole_command, 100), (search_alone, 500):
        few, many = measure(songs), measure(10 * songs)
        print(f"{measure.__name__}: {songs} songs {few:.2f} s, {10 * songs} songs {many:.2f} s: {many / few:.1f}x")
