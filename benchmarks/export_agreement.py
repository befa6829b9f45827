"""Trains LoRA, exports it, and runs the export and the adapter in msst 0.1.0."""

import logging
import tempfile
from pathlib import Path

import peft
import torch

import stemsmith
from benchmarks.common import SHARED, case_parser, train_uninterrupted, use_peers
from benchmarks.networks import agreement
from benchmarks.songs import SONGS
from stemsmith.cli import main as cli

TYPES = ("bs_roformer", "mel_band_roformer", "bs_conformer", "mel_band_conformer")
SHORT = {"training.num_epochs": 1, "training.num_steps": 3, "training.lr": 1e-2, "training.valid_max_seconds": 1}


def compare(model_type, home):
    from msst.utils.settings import get_model_from_config

    case = SHARED / "reference/models" / model_type
    config = stemsmith.load_config(case / "config.yaml", SHORT, model_type=model_type)
    options = {"start_check_point": case / "weights.ckpt", "train_lora_peft": True, "device": "cpu"}
    run = train_uninterrupted(config, SONGS / "train", SONGS / "test", home / "run", **options)
    cli(["export", "--start_check_point", str(run.folder), "--output", str(home / "out")])

    def in_msst(weights):
        model, _ = get_model_from_config(model_type, str(home / "out/config.yaml"))
        model.load_state_dict(torch.load(weights))
        return model

    mixture = 0.1 * torch.randn(1, config.audio.num_channels, 32 * config.model.stft_hop_length)
    with torch.no_grad():
        ours = stemsmith.load(run.folder, device="cpu").model(mixture)
        adapted = peft.PeftModel.from_pretrained(in_msst(case / "weights.ckpt"), f"{run.best_checkpoint}_lora_")
        models = in_msst(home / "out/model.ckpt"), adapted, in_msst(case / "weights.ckpt")
        return [agreement(ours, model.eval()(mixture).view_as(ours)) for model in models]


if __name__ == "__main__":
    case_parser(__doc__).parse_args()
    use_peers()
    logging.disable()
    print("agreement with our run, in msst, of: the export | the base with the adapter | the base alone")
    for name in TYPES:
        with tempfile.TemporaryDirectory() as folder:
            print(name, *(f"{it:.0f} dB" for it in compare(name, Path(folder))), sep=" | ")
