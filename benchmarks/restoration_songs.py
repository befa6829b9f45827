"""Writes the folders that the walk-throughs in docs/restoration.md start from, out of the shared songs.

`pairs/` has each song's vocals and drums, dry and through pedalboard's reverb. `clean/` has each song's mix.
"""

import sys
from pathlib import Path

import numpy as np
import pedalboard
import soundfile

from benchmarks.common import SONGS


def write(path, audio, rate):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate, "FLOAT")


def main(home):
    rng = np.random.default_rng(0)
    for song in sorted(filter(Path.is_dir, SONGS.glob("*/*"))):
        split, rate = song.parent.name, soundfile.info(song / "vocals.flac").samplerate
        stems = {file.stem: soundfile.read(file, dtype="float32")[0] for file in sorted(song.glob("*.flac"))}
        write(home / "clean" / split / f"{song.name}.wav", sum(stems.values()), rate)
        for name in (it for it in ("vocals", "drums") if stems[it].any()):
            # A dry_level of 0.5 is a gain of 1.
            reverb = pedalboard.Reverb(rng.uniform(0.4, 0.9), rng.uniform(0.2, 0.8), rng.uniform(0.1, 0.25), 0.5)
            for half, audio in ("dry", stems[name]), ("wet", reverb(stems[name], rate)):
                write(home / "pairs" / split / half / f"{song.name} {name}.wav", audio, rate)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
