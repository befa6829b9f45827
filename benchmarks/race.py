"""A race between recipes at equal training time, over seeds and folds of the training songs.

An entry changes one thing about the baseline, or is another family. Run n of every entry has seed n, and holds out fold
n of the songs, so entries are compared run by run. No test song is read. With MUSDB18-HQ and a GPU:

    python -m benchmarks race --data_path musdb18hq/train --results_path runs/race --minutes 120 --width 4

Name entries to run only those, against the first. `gabor+adamw` joins the changes of two.
A race that is stopped goes on with the same command, and repeats only the runs that had not ended.
"""

import json
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean

import torch

import stemsmith
from benchmarks import needs
from benchmarks.common import case_parser, refuse_unknown, warn_if_given
from benchmarks.songs import SONGS
from stemsmith.utils.hardware import keep_freed_memory
from stemsmith.utils.log import muted

BASELINE = "bs_roformer_small"
TIE = 0.25  # dB, by which seeds differ
FINER = [2] * 16 + [4] * 8 + [8] * 8 + [16] * 8 + [32] * 8 + [128, 128, 257]
LONG_FRAMES = {
    "model.stft_n_fft": 4096,
    "model.stft_win_length": 4096,
    "model.stft_hop_length": 2048,
    "model.freqs_per_bands": [8] * 8 + [16] * 4 + [32] * 4 + [64] * 4 + [128] * 4 + [512, 513],
    "audio.chunk_size": 45056,
}
WIDTHS = {
    "bs_roformer": ("dim", "heads"),
    "sub_roformer": ("dim",),
    "moises_light": ("G",),
    "mdx23c": ("num_channels", "growth"),
    "conformer": ("embed_dim", "heads"),
    "bandit_v2": ("emb_dim", "rnn_dim", "mlp_dim"),
    "scnet": ("dims",),
}
"""The options that --width multiplies."""


def effects(**chances):
    return {f"augmentations.all.{name}": chance for name, chance in chances.items()}


ENTRIES = {
    "baseline": (BASELINE, {}),
    "gabor": (BASELINE, {"model.frontend": "gabor"}),
    "finer_bands": (BASELINE, {"model.freqs_per_bands": FINER}),
    "long_frames": (BASELINE, LONG_FRAMES),
    "merged_frames": (BASELINE, {"model.merge_frames": 2}),
    "adamw": (BASELINE, {"training.optimizer": "adamw", "training.lr": 1e-3}),
    "l1_loss": (BASELINE, {"training.loss": "l1_loss"}),
    "stft_l1_loss": (BASELINE, {"training.loss": ["l1_loss", "stft_l1_loss"]}),
    "long_chunks": (BASELINE, {"audio.chunk_size": 88064, "training.batch_size": 1}),
    "varispeed_eq": (BASELINE, effects(varispeed=0.7, random_eq=0.7)),
    **{family: (f"{family}_small", {}) for family in WIDTHS if family != "bs_roformer"},
    "conformer_long_frames": ("conformer_small", {"model.n_fft": 4096, "model.hop_length": 2048}),
}


def config_of(name, args):
    """Every entry has a constant rate and averaged weights, so it can be stopped by the clock."""
    recipes, parts = zip(*(ENTRIES[part] for part in name.split("+")), strict=True)
    recipe, changes = recipes[0], {key: value for part in parts for key, value in part.items()}
    endless = {"training.num_epochs": 1, "training.num_steps": 10**9, "training.max_minutes": args.minutes}
    scoring = {"training.valid_max_seconds": args.valid_seconds, "inference.num_overlap": 2}
    config = stemsmith.load_config(recipe, changes | endless | scoring)
    wider, width = {}, args.width
    for key in WIDTHS[config.training.model_type]:
        value = config.model[key]
        # SCNet's first width is that of its input.
        wider[f"model.{key}"] = [value[0], *(width * it for it in value[1:])] if key == "dims" else width * value
    return stemsmith.load_config(config, wider)


def run(name, seed, args):
    """The better of the raw and the averaged weights' mean SDR on the fold, and the steps that were taken."""
    folder = args.results_path / f"{name}_seed{seed}"
    settings = {key: str(vars(args)[key]) for key in ("minutes", "width", "seeds", "valid_seconds", "data_path")}
    if not (result := folder / "result.json").exists():
        keep_freed_memory()  # as the commands do
        shutil.rmtree(folder, ignore_errors=True)  # A resumed run would get its whole time again.
        songs = sorted(song.name for song in args.data_path.iterdir() if song.is_dir())
        options = {"seed": seed, "held_out": songs[seed :: args.seeds], "device": args.device}
        if args.jobs > 1:
            torch.set_num_threads(1)
            options["num_workers"] = 0  # so that augmentation counts towards the time
        with muted():
            ended = stemsmith.train(config_of(name, args), args.data_path, None, folder, **options)
        if ended.stopped_by != "training.max_minutes":
            raise SystemExit(f"{folder} was stopped by {ended.stopped_by}.")
        result.write_text(json.dumps({"settings": settings, "sdr": ended.best_sdr, "steps": ended.step}))
    found = json.loads(result.read_text())
    if found["settings"] != settings:
        raise SystemExit(f"{folder} is from a race with {found['settings']}. Choose another --results_path.")
    return found["sdr"], found["steps"]


def verdict(gains):
    """A win must be larger than the seeds' noise, and hold in every fold."""
    if abs(fmean(gains)) < TIE or min(gains) < 0 < max(gains):
        return "tie"
    return "better" if fmean(gains) > 0 else "worse"


def main(args):
    names = list(dict.fromkeys(args.entries))
    print("| entry | steps | mean SDR | by fold | against the first | verdict |\n|---|---|---|---|---|---|")
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {name: [] for name in names}
        for seed, name in product(range(args.seeds), names):  # so that a drift in the machine's speed meets all alike
            runs[name].append(pool.submit(run, name, seed, args))
        for name, futures in runs.items():
            scores, steps = zip(*(future.result() for future in futures), strict=True)
            gains = [score - base.result()[0] for score, base in zip(scores, runs[names[0]], strict=True)]
            tested = ["", ""] if name == names[0] else [f"{fmean(gains):+.2f}", verdict(gains)]
            by_fold = ", ".join(f"{score:.2f}" for score in scores)
            cells = [f"`{name}`", f"{fmean(steps):,.0f}", f"{fmean(scores):.2f}", by_fold, *tested]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("entries", nargs="*", default=list(ENTRIES), help=f"default: all of {', '.join(ENTRIES)}")
    parser.add_argument("--data_path", type=Path, help="training songs, a folder for each (default: those of --songs)")
    parser.add_argument("--results_path", type=Path, default=Path("runs/race"))
    parser.add_argument("--minutes", type=float, default=1, help="of training, for each run")
    parser.add_argument("--valid_seconds", type=float, default=20, help="that are scored of each held-out song")
    parser.add_argument("--seeds", type=int, default=3, help="also the number of folds")
    parser.add_argument("--width", type=int, default=1, help="multiplies each network's width")
    parser.add_argument("--device", default="auto")
    default_jobs = 1 if torch.cuda.is_available() else torch.get_num_threads()
    parser.add_argument("--jobs", type=int, default=default_jobs, help="runs at once, then each on one thread")
    arguments = parser.parse_args()
    refuse_unknown(parser, [part for name in arguments.entries for part in name.split("+")], ENTRIES)
    if arguments.seeds < 2:
        parser.error("--seeds must be at least 2, because a single fold would hold out every song")
    if arguments.data_path:
        warn_if_given("--songs", reason="--data_path names the songs")
    else:
        needs.require(needs.SONGS)
        arguments.data_path = SONGS / "train"
    main(arguments)
