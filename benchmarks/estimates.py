"""`check --vram` for every recipe, and its way of counting beside real steps on a CPU. Name a part to run only that."""

import ctypes
import multiprocessing
from pathlib import Path

import torch

import stemsmith
from benchmarks.common import chosen_parts
from stemsmith.config.loading import recipes
from stemsmith.config.stems import output_stems
from stemsmith.data.batches import Batch
from stemsmith.training.memory.advice import GIB, card_for
from stemsmith.training.memory.estimate import Estimator
from stemsmith.training.trainer import Trainer
from stemsmith.utils.distributed.ranks import Ranks

CUT = {"audio.chunk_size": 88_200, "training.batch_size": 1, "training.gradient_accumulation_steps": 1}
MEASURED = {"mel_band_roformer": CUT, "bs_roformer_small": {"training.batch_size": 16}, "conformer": {}}


def peak_of(config, **options):
    return sum(Estimator(config, **options).parts(config.training.batch_size).values())


def status(key):
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) * 1024


def steps(config):
    trainer = Trainer(stemsmith.build_model(config), config, torch.device("cpu"), Ranks())
    stems = 0.1 * torch.randn(config.training.batch_size, len(output_stems(config)), 2, config.audio.chunk_size)
    for _ in range(2):
        trainer.step([Batch(2 * stems[:, 0], stems)] * config.training.gradient_accumulation_steps)


def measured(name):
    """How far the process grows, with freed tensors handed back at once."""
    ctypes.CDLL(None).mallopt(-3, 2**16)
    steps(stemsmith.load_config("mel_band_roformer_small", {"audio.chunk_size": 4096}))  # loads the libraries
    before = status("VmRSS")
    steps(config := stemsmith.load_config(name, MEASURED[name]))
    return status("VmHWM") - before, peak_of(config, on_gpu=False)


if __name__ == "__main__":
    parts = chosen_parts(__doc__, ("recipes", "measured"))
    for name in recipes() if "recipes" in parts else ():
        peak = peak_of(stemsmith.load_config(name))
        print(f"{name}: {peak / GIB:.1f} GiB, a card of {card_for(peak):.1f}", flush=True)
    for name in MEASURED if "measured" in parts else ():
        with multiprocessing.get_context("spawn").Pool(1) as process:
            real, estimated = process.apply(measured, [name])
        print(f"{name} on a CPU: {real / GIB:.2f} GiB measured, {estimated / GIB:.2f} estimated", flush=True)
