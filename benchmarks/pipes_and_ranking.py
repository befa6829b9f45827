"""`pipe`: the peak memory of a minute and of an hour between two FFmpegs, which must be on PATH.
`each`: the time of `valid.py --each` on three small models against that of their three validations.
"""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import stemsmith
from benchmarks import needs
from benchmarks.common import ROOT, alternate, chosen_parts, rounds_or, warn_if_given
from benchmarks.networks import smallest_config
from benchmarks.songs import SONGS
from stemsmith.checkpoints.files import write_checkpoint
from stemsmith.cli import main as cli

RECIPES = "bs_roformer_small", "mdx23c_small", "starter"


def saved(config, path):
    write_checkpoint(path, config, stemsmith.build_model(config).state_dict())
    return str(path)


def pipe(home):
    model = saved(smallest_config("conformer", {"audio.chunk_size": 65536}), home / "tiny.ckpt")
    flags = ["--start_check_point", model, "--input_folder", "-", "--store_dir", "-", "--stems", "no_vocals"]
    for seconds in 60, 3600:
        noise = f"ffmpeg -v error -f lavfi -i anoisesrc=d={seconds}:r=44100:a=0.1 -ac 2 -f wav -"
        source = subprocess.Popen(noise.split(), stdout=subprocess.PIPE)
        ours = subprocess.Popen(
            [sys.executable, "inference.py", *flags], cwd=ROOT, stdin=source.stdout, stdout=subprocess.PIPE
        )
        sink = subprocess.run(
            "ffmpeg -v error -i - -f s16le - | wc -c", shell=True, stdin=ours.stdout, capture_output=True
        )
        _, status, usage = os.wait4(ours.pid, 0)
        came_out = int(sink.stdout) / 4 / 44100
        print(f"{seconds} s in, {came_out:.3f} s out, status {status}, {usage.ru_maxrss / 1024:.0f} MiB", flush=True)


def each(home):
    """In one process, so that three start-ups do not favour `--each`."""
    models = [
        saved(stemsmith.load_config(name, {"inference.num_overlap": 2}), home / f"{name}.ckpt") for name in RECIPES
    ]

    def valid(*words):
        with contextlib.redirect_stdout(io.StringIO()):
            assert not cli(["valid", "--valid_path", str(SONGS / "test"), "--start_check_point", *words])

    contenders = {"apart": lambda: [valid(model) for model in models], "each": lambda: valid(*models, "--each")}
    seconds = alternate(contenders, rounds_or(2))
    print(seconds, f"{statistics.mean(seconds['each']) / statistics.mean(seconds['apart']):.2f} times")


if __name__ == "__main__":
    part_needs = {"pipe": needs.FFMPEG, "each": needs.SONGS}
    parts = chosen_parts(__doc__, part_needs)
    needs.require(*(part_needs[name] for name in parts))
    if "each" not in parts:
        warn_if_given("--songs", "--rounds", reason="only the part `each` takes it")
    for name in parts:
        with tempfile.TemporaryDirectory() as scratch:
            {"pipe": pipe, "each": each}[name](Path(scratch))
