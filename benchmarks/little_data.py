"""What dirty data costs, and what mending, self-training and mastering give back.

Every run takes the same steps of `starter`, less its costly effects, on one core. Three of the training songs choose
its checkpoint, and the test songs score it. Name rows to run only those. Results in `--results_path` are reused.
"""

import json
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

import stemsmith
from benchmarks.common import case_parser, refuse_unknown, train_uninterrupted
from benchmarks.planting import dirty, read_songs, write_songs
from benchmarks.songs import RATE, SONGS, pick_training_names, tie_to_songs
from stemsmith.cli import main as cli
from stemsmith.data.effects.mastering import gain_curve
from stemsmith.utils.hardware import keep_freed_memory
from stemsmith.utils.log import muted

STEPS, SEEDS, SWAPS, BLEEDS = 600, 3, 4, 4
LABELLED = ("MusicDelta_80sRock", "MusicDelta_Beatles", "Lithium")
SELF = {"training.num_steps": STEPS // 3, "run.teacher": "self"}
ROWS = {
    "dirty": ("dirty", {}),
    "clean": ("clean", {}),
    "masked_loss": ("dirty", {"training.loss": "masked_loss"}),
    "mastering": ("clean", {"augmentations.mastering": 0.5}),
    "three_songs": ("three", {}),
    "self": ("three", SELF),
    "self_sure": ("three", SELF | {"run.drop_doubtful": 0.5}),
    "mended": ("mended", {}),
}


def prepare(home):
    labelled = pick_training_names(LABELLED)
    training, test = read_songs(SONGS / "train"), read_songs(SONGS / "test")
    write_songs(training, home / "clean")
    write_songs({name: training[name] for name in labelled}, home / "three")
    unlabelled = {name: {"mixture": sum(stems.values())} for name, stems in training.items() if name not in labelled}
    write_songs(unlabelled, home / "unlabelled")
    for seed in range(SEEDS):
        songs, faults = dirty(training, np.random.default_rng(seed), SWAPS, BLEEDS)
        (write_songs(songs, home / f"dirty{seed}") / "faults.json").write_text(json.dumps(faults))
    limited, ranges = {}, {"lufs": (-8, -8), "release_ms": (100, 100)}
    for name, stems in test.items():
        gain = gain_curve(sum(stems.values()), RATE, ranges, np.random.default_rng(0))
        limited[name] = {stem: gain * audio for stem, audio in stems.items()}
    write_songs(limited, home / "limited")


def train(songs, settings, seed, folder, home):
    shutil.rmtree(folder, ignore_errors=True)
    short = {"training.num_epochs": 1, "training.num_steps": STEPS, "training.valid_max_seconds": 8}
    short |= {"augmentations.all.varispeed": 0, "augmentations.all.random_eq": 0, "inference.num_overlap": 2}
    short |= {"run.unlabelled_path": home / "unlabelled"} if "run.teacher" in settings else {}
    config = stemsmith.load_config("starter", short | settings)
    return train_uninterrupted(config, songs, home / "three", folder, seed=seed, device="cpu", num_workers=0)


def run(row, seed, home):
    """The mean SDR on the test songs, and for some rows on their limited copies."""
    torch.set_num_threads(1)
    keep_freed_memory()  # as the commands do
    (data, settings), folder = ROWS[row], home / f"run_{row}{seed}"
    songs = home / (f"{data}{seed}" if data in ("dirty", "mended") else data)
    if not (result := folder / "result.json").exists():
        with muted():
            if data == "mended":  # By the dirty run's model, and with every remedy that the audit proposes.
                for earlier in songs, home / f"audit{seed}":
                    shutil.rmtree(earlier, ignore_errors=True)
                paths = {"data_path": "dirty", "start_check_point": "run_dirty", "report": "audit", "fix": "mended"}
                if cli(["audit", *(f"--{flag}={home / name}{seed}" for flag, name in paths.items())]):
                    raise RuntimeError("The audit failed. Run the row `dirty` first.")
            separator = stemsmith.load(train(songs, settings, seed, folder, home).folder, device="cpu")
            tests = [SONGS / "test", *[home / "limited"] * (data == "clean")]
            result.write_text(json.dumps([stemsmith.validate(separator, test)["mean"]["sdr"] for test in tests]))
    return json.loads(result.read_text())


def main(rows, home, jobs):
    tie_to_songs(home)
    if not (home / "limited").exists():
        prepare(home)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {}
        for row in (row for row in ROWS if row in rows):
            if row == "mended":  # It is made by the dirty run's model.
                wait(runs.get("dirty", ()))
            runs[row] = [pool.submit(run, row, seed, home) for seed in range(SEEDS)]
        for row, futures in runs.items():
            columns = zip(*(future.result() for future in futures), strict=True)
            cells = (f"{fmean(scores):.2f} ({', '.join(f'{score:.2f}' for score in scores)})" for scores in columns)
            print(f"| {row} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=f"of {', '.join(ROWS)}; mended needs dirty first")
    parser.add_argument("--results_path", type=Path, default=Path("runs/little_data"))
    parser.add_argument("--jobs", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    refuse_unknown(parser, arguments.rows, ROWS)
    main(arguments.rows, arguments.results_path, arguments.jobs)
