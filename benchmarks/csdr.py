"""Does `csdr` match museval 0.4.1 on the test songs, and how much faster is it?

Each estimate is `0.7 * stem + 0.15 * mixture`.
"""

import runpy
import time

import numpy as np

from benchmarks.common import ROOT, case_parser, use_peers
from benchmarks.songs import RATE, SONGS, read_song, songs_in
from stemsmith.metrics.measures import SILENT_PEAK, csdr, sounding_seconds


def ours(references, estimates, rate):
    counted = sounding_seconds(references, rate)
    return np.array([csdr(*pair, rate, counted) for pair in zip(references, estimates, strict=True)])


def museval():
    # This module alone: the package imports stempeg, which wants ffmpeg.
    bss_eval = runpy.run_path(str(ROOT / ".peers/museval/metrics.py"))["bss_eval"]

    def theirs(references, estimates, rate):
        """With the arguments that `museval.evaluate` passes."""
        audio = (it.transpose(0, 2, 1).astype(np.float64) for it in (references, estimates))
        options = {"compute_permutation": False, "framewise_filters": False, "bsseval_sources_version": False}
        return np.nanmedian(bss_eval(*audio, window=rate, hop=rate, **options)[0], axis=1)

    return theirs


def main() -> None:
    use_peers()
    tools, seconds, gaps = {"ours": ours, "museval": museval()}, {"ours": 0.0, "museval": 0.0}, []
    for song in songs_in(SONGS / "test"):
        stems = np.stack([stem.T.copy() for stem in read_song(song).values()])
        # museval refuses a silent stem.
        references = np.stack([stem for stem in stems if np.abs(stem).max() >= SILENT_PEAK])
        estimates, scores = 0.7 * references + 0.15 * stems.sum(axis=0), {}
        for name, tool in tools.items():
            started = time.perf_counter()
            scores[name] = tool(references, estimates, RATE)
            seconds[name] += time.perf_counter() - started
        gaps.append(np.abs(scores["ours"] - scores["museval"]).max())
        print(f"{song.name}: {scores['ours'].round(3)} dB, within {gaps[-1]:.1e} dB of museval")
    print(f"Largest gap {max(gaps):.1e} dB. Ours {seconds['ours']:.2f} s, museval {seconds['museval']:.1f} s:", end=" ")
    print(f"{seconds['museval'] / seconds['ours']:.0f} times as fast.")


if __name__ == "__main__":
    case_parser(__doc__).parse_args()
    main()
