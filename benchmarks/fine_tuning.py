"""Fine-tunes the reference model in three ways, and distils a student from the best."""

import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile
import torch

from benchmarks.common import SHARED, case_parser, logged
from benchmarks.songs import SONGS, mixture_of, songs_in

BASE = SHARED / "reference/trained/weights.ckpt"
SETTINGS = ["training.loss=snr_loss", "training.num_epochs=1", "training.num_steps=150", "training.grad_clip=1"]
SETTINGS += ["training.scheduler=linear_scheduler", "training.num_warmup_steps=10"]
WAYS = {
    "in full": [],
    "trunk frozen": ["--freeze_layers", "band_split", "layers", "final_norm"],
    "LoRA": ["--train_lora_peft", "--set", "training.lr=5e-3"],
}


def train(folder, *flags):
    """In a process of its own, so that its peak memory is its own. Returns the last row of its log."""
    words = ["--valid_path", SONGS / "test", "--results_path", folder, *flags]
    subprocess.run([sys.executable, "train.py", *map(str, words)], check=True, stdout=sys.stderr)
    return logged(folder)[-1]


def fine_tune(folder, flags):
    row = train(folder, "--start_check_point", BASE, "--data_path", SONGS / "train", "--set", *SETTINGS, *flags)
    last = torch.load(next(folder.glob("last_*.ckpt")))
    state = last["training_state"]
    weights = last["model_state_dict"] | state.get("adapters", {}).get("base_weights", {})
    trained = state["optimizer"]["state"]
    unchanged = all(weights[name].equal(it.float()) for name, it in torch.load(BASE).items() if name not in trained)
    shared_file = next(folder.glob("model_*_lora_/*.safetensors"), None) or next(folder.glob("model_*.ckpt"))
    sizes = (f"{file.stat().st_size / 1e6:.1f} MB" for file in (shared_file, next(folder.glob("last_*.ckpt"))))
    count = sum(it["exp_avg"].numel() for it in trained.values())
    return f"{row['valid/sdr']:.2f} dB", f"{count:,}", f"{row['train/peak_memory_gib']:.2f} GiB", *sizes, unchanged


def distil(home, teacher):
    (home / "mixtures").mkdir()
    for song in songs_in(SONGS / "train"):
        mixture = mixture_of(song).T
        soundfile.write(home / f"mixtures/{song.name}.wav", mixture, 44100, "FLOAT")
    flags = ["--teacher", teacher, "--unlabelled_path", home / "mixtures", "--set", "training.num_epochs=1"]
    return train(home / "student", "--config_path", "bs_roformer_small", *flags)["valid_ema/sdr"]


def main(home):
    print("way | test SDR | trainable | peak memory | file to share | file to resume | the rest is bit-identical")
    for way, flags in WAYS.items():
        print(way, *fine_tune(home / way, flags), sep=" | ", flush=True)
    print(f"A student of the first, on mixtures alone: {distil(home, home / 'in full'):.2f} dB")


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("folder", nargs="?", help="keeps the runs (default: a temporary one)")
    kept = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(kept or scratch))
