"""What each choice in `bs_roformer_small` is worth, on songs held out of the training set."""

import contextlib
import multiprocessing
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

import stemsmith
from benchmarks.common import chosen_parts, logged, train_uninterrupted
from benchmarks.songs import SONGS, pick_training_names, songs_in
from stemsmith.utils.hardware import keep_freed_memory

RECIPE = "bs_roformer_small"
HELD_OUT = ("MusicDelta_Beatles", "MusicDelta_Country1", "Potassium")
STEPS = 400

# Each undoes one choice of the recipe, towards what a config written for MSST means.
UNDONE = {
    "random features": {"training.feature_init": "random"},
    "random masks": {"training.mask_init": "random"},
    "L1 loss": {"training.loss": "l1_loss"},
    "Adam at 1e-3": {"training.optimizer": "adam", "training.lr": 1e-3},
    "one chunk of 2 s": {"audio.chunk_size": 88064, "training.batch_size": 1},
    "silent chunks kept": {"audio.min_mean_abs": 0},
}
BASELINE = {key: value for settings in UNDONE.values() for key, value in settings.items()}
BASELINE |= {"training.grad_clip": 0, "training.ema_momentum": 0}
OTHERS = {
    "twice the rate": {"training.lr": 6e-3},
    "a rate that falls to 0": {"training.scheduler": "linear_scheduler", "training.num_warmup_steps": 15},
}
ROWS = {
    "the recipe": ({}, 3),
    "the baseline": (BASELINE, 3),
    **{name: (it, 1) for name, it in (UNDONE | OTHERS).items()},
}


def train(settings, steps, seed, training, validation, recipe=RECIPE, **run):
    """The mean SDR of the last weights and of their average, and the seconds up to the last step."""
    keep_freed_memory()  # as the commands do
    short = {"training.num_epochs": 1, "training.num_steps": steps, "training.log_every": 1}
    short["inference.num_overlap"] = 2  # as MSST's configs have it
    config = stemsmith.load_config(recipe, short | settings)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        train_uninterrupted(config, training, validation, folder, seed=seed, **run)
        *_, before_last, last = logged(Path(folder))
    seconds = before_last["seconds"] * steps / (steps - 1)  # the last row's time includes the validation
    return last["valid/sdr"], last.get("valid_ema/sdr"), seconds


def on_one_core(settings, seed):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as home:
        halves = {False: Path(home, "train"), True: Path(home, "valid")}
        held_out = pick_training_names(HELD_OUT)
        for song in songs_in(SONGS / "train"):
            (half := halves[song.name in held_out]).mkdir(exist_ok=True)
            (half / song.name).symlink_to(song.resolve())
        return train(settings, STEPS, seed, halves[False], halves[True], num_workers=0, device="cpu")


def cell(scores):
    if None in scores:
        return "none"
    return f"{statistics.mean(scores):.2f}" + (f" ({', '.join(f'{it:.2f}' for it in scores)})" if scores[1:] else "")


def main(names):
    print(f"Held out: {', '.join(pick_training_names(HELD_OUT))}", file=sys.stderr)
    with ProcessPoolExecutor(torch.get_num_threads(), multiprocessing.get_context("spawn")) as pool:
        runs = {it: [pool.submit(on_one_core, ROWS[it][0], seed) for seed in range(ROWS[it][1])] for it in names}
        for name, futures in runs.items():
            raw, averaged, seconds = zip(*(it.result() for it in futures), strict=True)
            print(f"| {name} | {cell(raw)} | {cell(averaged)} | {statistics.mean(seconds):.0f} s |", flush=True)


if __name__ == "__main__":
    main(chosen_parts(__doc__, ROWS))
