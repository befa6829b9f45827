"""Writes the folders that the walk-throughs in docs/how-to/restoration.md start from, out of the songs.

`pairs/` has each song's vocals and drums, dry and through pedalboard's reverb. `clean/` has each song's mix.
"""

from pathlib import Path

import numpy as np
import pedalboard
import soundfile

from benchmarks.common import case_parser
from benchmarks.songs import RATE, SONGS, read_song, songs_in


def write(path, audio):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, RATE, "FLOAT")


def main(home):
    rng = np.random.default_rng(0)
    for song in (*songs_in(SONGS / "test"), *songs_in(SONGS / "train")):
        split, stems = song.parent.name, read_song(song)
        write(home / "clean" / split / f"{song.name}.wav", sum(stems.values()))
        for name in (it for it in ("vocals", "drums") if stems[it].any()):
            # A dry_level of 0.5 is a gain of 1.
            reverb = pedalboard.Reverb(rng.uniform(0.4, 0.9), rng.uniform(0.2, 0.8), rng.uniform(0.1, 0.25), 0.5)
            for half, audio in ("dry", stems[name]), ("wet", reverb(stems[name], RATE)):
                write(home / "pairs" / split / half / f"{song.name} {name}.wav", audio)


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
