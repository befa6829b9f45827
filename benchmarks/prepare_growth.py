"""Time and peak memory of `stemsmith prepare` at ten times the songs, a song's length and a song's tracks.

Needs Linux or macOS, and 2 GB of temporary space.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.common import ROOT, case_parser
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.writing import audio_writer, write_audio

RATE = 44100
TRACKS = {"Kick": 1, "Snare": 1, "OH": 2, "Bass DI": 1, "Gtr": 1, "Piano": 2, "LeadVox": 1, "BV": 1}


def write_song(folder, seconds):
    """Noise, with the snare inverted in the master, so that --align has something to correct."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    with ExitStack() as stack:
        *writers, write_master = (
            stack.enter_context(audio_writer(folder / f"{name}.wav", RATE, channels, seconds * RATE, "PCM_24"))
            for name, channels in (TRACKS | {"Master": 2}).items()
        )
        for _ in range(seconds):
            blocks = [(rng.random((channels, RATE), np.float32) - 0.5) / 8 for channels in TRACKS.values()]
            for write, block in zip(writers, blocks, strict=True):
                write(block)
            write_master(sum(blocks) - 2 * blocks[1])


def add_tracks(folder, tracks):
    """Up to `tracks`, each with noise of its own, in stereo and as long as the song."""
    frames, rng = AudioFile.probe(folder / "Master.wav").frames, np.random.default_rng(1)
    for number in range(len(TRACKS), tracks):
        write_audio(folder / f"Synth {number}.wav", (rng.random((2, frames), np.float32) - 0.5) / 800, RATE, "PCM_16")


def measure(source, flags):
    """Seconds and MiB, of the whole command."""
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        command = subprocess.Popen(
            [sys.executable, "-m", "stemsmith", "prepare", source, "--output", Path(scratch, "stems"), *flags],
            cwd=ROOT,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"STEMSMITH_CACHE": scratch},
        )
        _, status, usage = os.wait4(command.pid, 0)
        if status:
            sys.exit("prepare failed.")
        return time.perf_counter() - started, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("--song_count", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--tracks", type=int, default=40, help="of the one song that has many")
    args = parser.parse_args()
    sizes = [
        (args.song_count, len(TRACKS), args.seconds),
        (10 * args.song_count, len(TRACKS), args.seconds),
        (args.song_count, len(TRACKS), 10 * args.seconds),
        (1, args.tracks, args.seconds),
        (1, 10 * args.tracks, args.seconds),
    ]
    print("| songs | tracks each | seconds each | time | peak memory | with `--align` | peak memory |")
    for songs, tracks, seconds in sizes:
        with tempfile.TemporaryDirectory() as source:
            write_song(Path(source, "0"), seconds)
            add_tracks(Path(source, "0"), tracks)
            for number in range(1, songs):
                Path(source, str(number)).symlink_to("0")
            cells = ("{:.1f} s | {:.0f} MiB".format(*measure(source, flags)) for flags in ([], ["--align"]))
            print(f"| {songs} | {tracks} | {seconds} |", " | ".join(cells), "|", flush=True)
