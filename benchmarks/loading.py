"""Examples a second on one core beside msst 0.1.0, and the index's cost by number of songs.

With --degradations it times those alone, in under a minute and without the peers.
"""

import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile
import torch
import yaml
from ml_collections import ConfigDict

import stemsmith
from benchmarks import needs
from benchmarks.common import STEMS, alternate, case_parser, rounds_or, use_peers
from benchmarks.songs import RATE, SONGS, read_song, songs_in, stem_files
from stemsmith.data.batches import collate
from stemsmith.data.effects.table import DEGRADATION_EFFECTS
from stemsmith.tasks.choice import task_for
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.hardware import keep_freed_memory

CONFIG = {
    "audio": {"chunk_size": 352800, "min_mean_abs": 0.001, "sample_rate": 44100},
    "model": {"dim": 8, "depth": 1, "stereo": True},
    "training": {"instruments": STEMS, "target_instrument": None, "batch_size": 2, "num_steps": 1000},
    "augmentations": {
        **{"enable": True, "loudness": True, "loudness_min": 0.5, "loudness_max": 1.5},
        "all": {"channel_shuffle": 0.5, "random_polarity": 0.5},
    },
}
SECOND_START = """
import json, resource, sys, time, stemsmith
from stemsmith.tasks.choice import task_for
from stemsmith.utils.distributed.ranks import Ranks
config = stemsmith.load_config(json.loads(sys.argv[1]))
started, before = time.perf_counter(), int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
task = task_for(config)
task.datasets(task.index_songs(), None, Ranks())
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) * 1024
print(f"{time.perf_counter() - started:.2f} s, {(peak - before) / 2**20:.0f} MiB")
"""


def examples_of(config):
    task = task_for(config)
    return task.datasets(task.index_songs(), torch.device("cpu"), Ranks()).examples


def compare(folder, least, decode_once):
    from msst.utils.dataset import MSSDataset

    settings = CONFIG | {"audio": CONFIG["audio"] | {"min_mean_abs": least}}
    config = stemsmith.load_config(settings, {"run.data_path": folder, "run.valid_path": SONGS / "test"})
    config.run.decode_once = decode_once
    ours = examples_of(config)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        own_copy = ConfigDict(yaml.safe_load(yaml.safe_dump(settings)))
        theirs = MSSDataset(own_copy, str(folder), f"{scratch}/metadata.pkl", verbose=False)
    pairs = [range(first, first + 2) for first in range(0, 40, 2)]
    seconds = alternate(
        {
            "ours": lambda: [collate(ours, pair).target.shape for pair in pairs],
            "msst": lambda: [torch.utils.data.default_collate([theirs[at] for at in it])[0].shape for it in pairs],
        },
        rounds_or(5),
    )
    ratios = [theirs / ours for ours, theirs in zip(seconds["ours"], seconds["msst"], strict=True)]
    rates = ", ".join(f"{name} {40 / statistics.median(it):.0f}" for name, it in seconds.items())
    return f"{rates} a second: {statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def start_twice(home, count):
    originals = songs_in(SONGS / "train")
    for number in range(count):
        (song := home / f"song{number}").mkdir(parents=True)
        for file in stem_files(originals[number % len(originals)]).values():
            (song / file.name).symlink_to(file)
    settings = json.dumps(CONFIG | {"run": {"data_path": str(home), "valid_path": str(SONGS / "test")}})
    starts = (subprocess.check_output([sys.executable, "-c", SECOND_START, settings], text=True) for _ in range(2))
    return "; then ".join(it.strip() for it in starts)


def time_degradations(folder, count, rounds):
    """Of the drums alone, as a restorer has one instrument. Type 8 sums all four stems."""

    def cutting(settings):
        run = {"run.data_path": folder, "run.valid_path": folder, "training.instruments": ["drums"]}
        config = stemsmith.load_config(CONFIG, run | settings)
        examples = examples_of(config)
        return lambda: [collate(examples, [index]).target.shape for index in range(count)]

    each = {name: {f"degradations.{name}": 1} for name in DEGRADATION_EFFECTS}
    every = {key: 1 for settings in each.values() for key in settings}
    cases = {"none": {}, **each, "all five": every, "type 8": {"run.dataset_type": 8}}
    for name, seconds in alternate({name: cutting(it) for name, it in cases.items()}, rounds).items():
        print(f"{name}: {count / statistics.median(seconds):.1f} a second")


def use_one_core():
    torch.set_num_threads(1)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    keep_freed_memory()  # as in our loader's workers; here msst gains by it too


def training_songs_as(suffix, folder):
    """Copies in 16 bits."""
    for song in songs_in(SONGS / "train"):
        (folder / song.name).mkdir(parents=True)
        for stem, audio in read_song(song).items():
            soundfile.write(folder / song.name / f"{stem}{suffix}", audio, RATE, "PCM_16")
    return folder


def main(home, args):
    if not args.degradations:
        needs.require(needs.PEERS)
    os.environ["STEMSMITH_CACHE"] = str(home / "cache")
    wav = training_songs_as(".wav", home / "wav")
    if args.degradations:
        use_one_core()
        return time_degradations(wav, args.examples, rounds_or(3))
    use_peers()
    for count in 1000, 10_000:
        print(f"starting with {count:,} songs: {start_twice(home / str(count), count)}", flush=True)
    suffixes = {file.suffix for song in songs_in(SONGS / "train") for file in stem_files(song).values()}
    flac = SONGS / "train" if suffixes == {".flac"} else training_songs_as(".flac", home / "flac")
    use_one_core()
    for name, folder in ("WAV", wav), ("FLAC", flac), ("FLAC with --decode_once", flac):
        for least in 0.001, 0:
            print(f"{name}, min_mean_abs {least}: {compare(folder, least, 'once' in name)}", flush=True)


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("--degradations", action="store_true")
    parser.add_argument("--examples", type=int, default=6, help="in a round of --degradations")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args())
