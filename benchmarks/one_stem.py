"""The time of `separate_file` for one stem beside all four, with random weights, on one chunk of a real song."""

import os
import statistics
import tempfile
from functools import partial
from pathlib import Path

import stemsmith
from benchmarks.common import alternate, case_parser, rounds_or
from benchmarks.songs import mixture_of, pick_test_song
from stemsmith.audio.writing import write_audio


def main() -> None:
    parser = case_parser(__doc__)
    parser.add_argument("--recipes", nargs="+", default=["bs_roformer_small", "bs_roformer"])
    parser.add_argument("--seconds", type=float, default=1, help="the length of the chunk")
    args = parser.parse_args()
    length = round(args.seconds * 44100)
    mixture = mixture_of(pick_test_song("MusicDelta_Punk", length), length)
    overrides = {"inference.chunk_size": length, "inference.num_overlap": 1}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STEMSMITH_CACHE"] = scratch
        write_audio(song := Path(scratch, "song.wav"), mixture, 44100)
        for recipe in args.recipes:
            config = stemsmith.load_config(recipe, overrides)
            separate = partial(stemsmith.Separator(stemsmith.build_model(config), config).separate_file, song, scratch)
            seconds = alternate({"four": separate, "one": partial(separate, stems=["drums"])}, rounds_or(5))
            four, one = map(statistics.median, seconds.values())
            print(f"{recipe}: one stem {one:.2f} s, all four {four:.2f} s, ratio {one / four:.2f}")


if __name__ == "__main__":
    main()
