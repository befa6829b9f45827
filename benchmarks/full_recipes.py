"""What two cores can show of the `musdb_` recipes. Name a part to run only that.

steps:  each network, at full size, takes steps in each of its stages on a mock MUSDB18-HQ, with one short chunk a step
narrow: each recipe beside the older one of its family, on one narrow network, for as many steps of as much music
"""

import math
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import soundfile
import torch

import stemsmith
from benchmarks.common import chosen_parts, logged, train_uninterrupted
from benchmarks.songs import SONGS, read_song, songs_in
from stemsmith.data.index.holdout import MUSDB18_VALIDATION
from stemsmith.utils.fields import plain
from stemsmith.utils.hardware import keep_freed_memory
from stemsmith.utils.log import muted

OLDER = {
    "musdb_bs_roformer": "bs_roformer",
    "musdb_scnet": "scnet",
    "musdb_sub_roformer": "sub_roformer",
    "musdb_gaborformer": "bs_roformer",  # Gaborformer has no older recipe.
    "musdb_week": "bs_roformer",
}
NARROW_STEPS = 400


def mock_musdb(home):
    """Real songs as WAV files with a mixture. Up to three have names from the usual validation set."""
    for split in "train", "test":
        for number, song in enumerate(songs_in(SONGS / split)):
            is_held_out = split == "train" and number in (1, 5, 9)
            own_name = f"{song.name} trained on" if song.name in MUSDB18_VALIDATION else song.name
            (folder := home / split / (MUSDB18_VALIDATION[number] if is_held_out else own_name)).mkdir(parents=True)
            stems = read_song(song)
            for name, audio in (stems | {"mixture": sum(stems.values())}).items():
                soundfile.write(folder / f"{name}.wav", audio, 44100, "FLOAT")
    return home


def shortened(steps, batch, chunk, seconds):
    training = {"num_epochs": 1, "num_steps": steps, "batch_size": batch, "gradient_accumulation_steps": 1}
    training |= {"valid_max_seconds": seconds, "micro_batch_size": None}
    chunks = {"audio.chunk_size": chunk, "inference.chunk_size": chunk, "inference.num_overlap": 1}
    return {f"training.{key}": value for key, value in training.items()} | chunks


def full_size(recipe, songs):
    stages = plain(stemsmith.load_config(recipe).training.stages)
    settings = shortened(2, 1, 5632, 0.1) | {"training.valid_max_songs": 1}
    settings["training.stages"] = stages and [stage | {"training.num_epochs": 1} for stage in stages]
    with tempfile.TemporaryDirectory() as folder, muted():
        train_uninterrupted(stemsmith.load_config(recipe, settings), songs, None, folder, device="cpu", num_workers=0)
        rows = [logged(it)[-1] for it in (*sorted(Path(folder).glob("stage_*")), Path(folder))]
    assert all(math.isfinite(row["train/loss"]) and not row["train/skipped_steps"] for row in rows)
    return f"{recipe}: the loss of each stage is " + ", ".join(f"{row['train/loss']:.3g}" for row in rows)


def narrow(recipe, songs):
    """The first stage alone, with a warm-up cut to a twentieth of the run. Returns the test songs' mean SDR."""
    torch.set_num_threads(1)
    keep_freed_memory()  # as the commands do
    config = plain(stemsmith.load_config(recipe))
    small = stemsmith.load_config(f"{config['training']['model_type']}_small")
    config["model"], config["training"]["target_instrument"] = plain(small.model), None
    settings = shortened(NARROW_STEPS, 1, small.audio.chunk_size, None) | {"training.stages": None}
    settings["training.num_warmup_steps"] = min(config["training"]["num_warmup_steps"], NARROW_STEPS // 20)
    with tempfile.TemporaryDirectory() as folder, muted():
        config = stemsmith.load_config(config, settings)
        return train_uninterrupted(config, songs, songs, folder, device="cpu", num_workers=0).best_sdr


if __name__ == "__main__":
    keep_freed_memory()
    parts = chosen_parts(__doc__, ("steps", "narrow"))
    with tempfile.TemporaryDirectory() as scratch:
        mock = mock_musdb(Path(scratch))
        for name in OLDER if "steps" in parts else ():
            print(full_size(name, mock), flush=True)
        if "narrow" in parts:
            with ProcessPoolExecutor(torch.get_num_threads(), multiprocessing.get_context("spawn")) as pool:
                runs = {name: pool.submit(narrow, name, mock) for name in dict.fromkeys([*OLDER.values(), *OLDER])}
                for name, older in OLDER.items():
                    print(f"{name}: {runs[name].result():.2f} dB, {older}: {runs[older].result():.2f} dB", flush=True)
