"""How much training slows when a busy process shares each core.

It takes turns between our default and OpenMP's own, under which a waiting thread spins for about 300,000 rounds.
The idle times are medians over --rounds, and each time under load is taken once.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import ROOT, case_parser, logged, rounds_or
from benchmarks.songs import SONGS
from stemsmith.utils.devices import usable_cores

SETTINGS = {"ours": {}, "OpenMP's default": {"GOMP_SPINCOUNT": "300000"}}


def seconds_a_step(environment, busy_processes, steps):
    with tempfile.TemporaryDirectory() as scratch:
        paths = ["--data_path", SONGS / "train", "--valid_path", SONGS / "test", "--results_path", scratch]
        settings = [f"max_steps={steps}", "log_every=1", "valid_max_songs=1", "valid_max_seconds=0.1"]
        flags = ["--config_path", "bs_roformer_small", *paths, "--set", *(f"training.{it}" for it in settings)]
        load = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy_processes)]
        try:
            command = [sys.executable, ROOT / "train.py", *flags]
            subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
        finally:
            for process in load:
                process.kill()
                process.wait()
        times = [row["seconds"] for row in logged(Path(scratch))]
        return (times[-2] - times[1]) / (steps - 3)  # the first steps warm up, and the last validates


if __name__ == "__main__":
    case_parser(__doc__).parse_args()
    idle = {name: [] for name in SETTINGS}
    for _ in range(rounds_or(3)):
        for name, environment in SETTINGS.items():
            idle[name].append(seconds_a_step(environment, 0, 60))
    for name, environment in SETTINGS.items():
        alone, loaded = median(idle[name]), seconds_a_step(environment, usable_cores(), 8 if environment else 40)
        spread = f"{min(idle[name]):.3f} to {max(idle[name]):.3f}"
        print(f"{name}: {alone:.3f} s a step idle ({spread}), {loaded:.3f} s under load: {loaded / alone:.1f}x")
