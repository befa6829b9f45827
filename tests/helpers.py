import gc
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from torch import nn

import stemsmith
from stemsmith.checkpoints.files import write_checkpoint
from stemsmith.config.yaml_text import dump_yaml
from stemsmith.models.band_split import spec as band_split
from stemsmith.models.factory import MODEL_TYPES
from stemsmith.tasks.choice import task_for
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.fields import plain

ROOT = Path(__file__).parent.parent
RATE = 44100
STEMS = ["drums", "bass", "other", "vocals"]

every_type = pytest.mark.parametrize("model_type", MODEL_TYPES)
NETWORKS = [*MODEL_TYPES, *(f"{name}+{variant}" for name, spec in MODEL_TYPES.items() for variant in spec.variants)]
every_band_split_type = pytest.mark.parametrize("model_type", band_split.SPECS)


def freeze_heap():
    """Spares later collections the objects that exist now. With torch imported, each would take half a second."""
    gc.collect()
    gc.freeze()


def tiny_config(model_type="bs_roformer", channels=2, **sections):
    """A config that trains in moments. Each keyword updates one section. `type+variant` names a variant."""
    model_type, _, variant = model_type.partition("+")
    config = {
        "audio": {"chunk_size": 8192, "num_channels": 1 if channels == 1 else None},
        "model": MODEL_TYPES[model_type].tiny(channels) | MODEL_TYPES[model_type].variants.get(variant, {}),
        "training": {
            "model_type": model_type,
            "instruments": STEMS,
            "num_epochs": 1,
            "num_steps": 2,
            "batch_size": 2,
            "lr": 3e-3,
            "loss": "snr_loss",
            "mask_init": "even",
        },
        "inference": {"batch_size": 8, "num_overlap": 1},  # or validation takes most of a run's time
        "run": {"device": "cpu", "num_workers": 0},
    }
    return stemsmith.load_config({name: config.get(name, {}) | sections.get(name, {}) for name in config | sections})


def save_config(config, path):
    path.write_text(dump_yaml(plain(config)), encoding="utf-8")
    return path


class Gains(nn.Module):
    """A network whose stems are the mixture times one number each."""

    def __init__(self, gains=(1.0,)):
        super().__init__()
        self.gains = nn.Parameter(torch.tensor(gains))

    def forward(self, mixture):
        return mixture[:, None] * self.gains[:, None, None]


def gains_separator(gains, instruments=STEMS, **sections):
    training = {"model_type": "custom", "instruments": instruments} | sections.pop("training", {})
    audio = {"chunk_size": 4096} | sections.pop("audio", {})
    config = stemsmith.load_config({"training": training, "audio": audio, **sections})
    return stemsmith.Separator(Gains(gains), config, "cpu")


def noise(channels, samples, seed=0):
    return np.random.default_rng(seed).uniform(-0.2, 0.2, (channels, samples)).astype(np.float32)


def tone(channels, samples, rate):
    wave = 0.3 * np.sin(2 * np.pi * 440 * np.arange(samples) / rate)
    return np.tile(wave, (channels, 1)).astype(np.float32)


def write(path, audio, rate=RATE, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio.T, rate, subtype or ("FLOAT" if path.suffix.lower() == ".wav" else None))
    return path


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)[0].T


def agreement(expected, ours):
    """In dB."""
    expected, ours = (torch.as_tensor(it).detach().cpu().double() for it in (expected, ours))
    assert expected.shape == ours.shape
    return float(10 * torch.log10(expected.square().sum() / (expected - ours).square().sum()))


def flat(module):
    return torch.cat([tensor.detach().flatten().double() for tensor in module.state_dict().values()])


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def save_model(path, model_type="bs_roformer", **sections):
    """A checkpoint of ours with random weights, BatchNorm's statistics included. Returns the model."""
    config = tiny_config(model_type, **sections | {"training": {"mask_init": "random"} | sections.get("training", {})})
    model = stemsmith.build_model(config)
    with torch.no_grad():
        model(torch.randn(2, config.audio.num_channels, 2048))
    write_checkpoint(path, config, model.state_dict())
    return model.eval()


def output_of(model):
    with torch.no_grad():
        return model.eval()(torch.from_numpy(noise(2, 4096))[None])[0]


def datasets_of(config, folder, own=None, **run):
    """What a run on these songs would train on."""
    run = {"data_path": folder, "valid_path": folder} | run
    config = stemsmith.load_config(config, {f"run.{key}": value for key, value in run.items()})
    task = task_for(config, own)
    return task.datasets(task.index_songs(), torch.device("cpu"), Ranks())
