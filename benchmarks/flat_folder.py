"""CPU seconds to separate many short files into one flat folder, and into a subfolder each.

The network only scales its input into four stems, so that the files' own cost is all there is.
A round times both in turn, and the median counts.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch

import stemsmith
from benchmarks.common import STEMS, case_parser, rounds_or
from stemsmith.separation.naming import DEFAULT_TEMPLATE, Naming
from stemsmith.separation.to_files import SeparationOptions, separate_files

TEMPLATES = {"subfolders": DEFAULT_TEMPLATE, "flat": "{file_name}_{instr}"}


class Scaling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scales = torch.nn.Parameter(torch.tensor([0.1, 0.2, 0.3, 0.4]).view(4, 1, 1))

    def forward(self, mixture):
        return mixture.unsqueeze(1) * self.scales


def measure(songs: Path, template: str) -> float:
    config = {"training": {"model_type": "custom", "instruments": STEMS}, "audio": {"chunk_size": 4096}}
    separator = stemsmith.Separator(Scaling(), stemsmith.load_config(config), "cpu")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STEMSMITH_CACHE"] = str(Path(scratch, "cache"))
        started = time.process_time()
        plan = Naming(songs, Path(scratch, "stems"), template).plan(separator.stems)
        assert not separate_files(separator, plan, SeparationOptions())
        return time.process_time() - started


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("--files", type=int, default=2000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for number in range(args.files):
            noise = np.random.default_rng(number).uniform(-0.2, 0.2, (2, 1000))
            soundfile.write(Path(folder, f"song {number}.wav"), noise.T, 44100, "FLOAT")
        measure(Path(folder, "song 0.wav"), DEFAULT_TEMPLATE)  # for the imports
        rounds = [[measure(Path(folder), template) for template in TEMPLATES.values()] for _ in range(rounds_or(1))]
    subfolders, flat = map(statistics.median, zip(*rounds, strict=True))
    print(f"{args.files:,} files: subfolders {subfolders:.1f} s, flat {flat:.1f} s ({flat / subfolders - 1:+.0%})")
