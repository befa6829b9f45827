"""Time and peak memory of `stemsmith prepare` at ten times the songs, and at ten times a song's length.

Needs Linux or macOS, and 1 GB of temporary space.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.common import ROOT
from stemsmith.audio.writing import audio_writer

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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--songs", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=20)
    args = parser.parse_args()
    print("| songs | seconds each | time | peak memory | with `--align` | peak memory |")
    for songs, seconds in (args.songs, args.seconds), (10 * args.songs, args.seconds), (args.songs, 10 * args.seconds):
        with tempfile.TemporaryDirectory() as source:
            write_song(Path(source, "0"), seconds)
            for number in range(1, songs):
                Path(source, str(number)).symlink_to("0")
            cells = ("{:.1f} s | {:.0f} MiB".format(*measure(source, flags)) for flags in ([], ["--align"]))
            print(f"| {songs} | {seconds} |", " | ".join(cells), "|", flush=True)
