"""Runs exports in audio-separator 0.47, and compares its stems with ours. Needs ../shared, and FFmpeg on PATH.

It takes three small recipes for vocals, with random weights, and any checkpoints that follow the first argument.

Its pins clash with those of the other peers, so it gets a folder of its own, which is the first argument:
pip install --no-deps --target DIR audio-separator==0.47.0 "beartype<0.19" einops "rotary-embedding-torch<0.7" \\
    pydub onnxruntime resampy julius six
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import stemsmith
from benchmarks.common import SONGS
from stemsmith.checkpoints.files import write_checkpoint
from stemsmith.cli import main as cli
from tests.helpers import STEMS, agreement, read, write


def compare(checkpoint, home):
    """For each stem that it writes: the agreement over the middle halves of the chunks, which overlap in neither."""
    from audio_separator.separator import Separator

    ours = stemsmith.load(checkpoint, device="cpu", overrides={"inference.num_overlap": 1})
    cli(["export", "--start_check_point", str(checkpoint), "--output", str(home / "model")])
    chunk = ours.config.audio.chunk_size
    chunks = -(-12 * 44100 // chunk)  # it changes its chunk for audio under 10 s
    mixture = 0.5 * sum(read(SONGS / f"test/MusicDelta_Rockabilly/{it}.flac")[:, : chunks * chunk] for it in STEMS)
    expected = ours.separate(mixture)
    expected.setdefault("instrumental", mixture - expected["vocals"])

    options = {"segment_size": 256, "override_model_segment_size": False, "batch_size": 1, "overlap": 1}
    folders = {"output_dir": home, "model_file_dir": home / "model"}
    theirs = Separator(logging.ERROR, **folders, use_soundfile=True, mdxc_params=options)
    theirs.load_model("model.ckpt")
    middles = np.abs(np.arange(mixture.shape[1]) % chunk - chunk / 2) < chunk / 4
    for name in theirs.separate(str(write(home / "song.wav", mixture))):
        stem = name.partition("(")[2].partition(")")[0]
        yield f"{stem} {agreement(expected[stem][:, middles], read(home / name)[:, middles]):.0f} dB"


def with_random_weights(recipe, path):
    settings = {"training.target_instrument": "vocals", "training.mask_init": "random"}
    fixed_there = {"model.mlp_expansion_factor": 4} if recipe.startswith("mel") else {}
    config = stemsmith.load_config(recipe, settings | fixed_there)
    write_checkpoint(path, config, stemsmith.build_model(config).state_dict())
    return path


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    logging.getLogger("stemsmith").disabled = True
    torch.manual_seed(0)
    for source in "bs_roformer_small", "mel_band_roformer_small", "mdx23c_small", *sys.argv[2:]:
        with tempfile.TemporaryDirectory() as folder:
            path = source if Path(source).exists() else with_random_weights(source, Path(folder, "a.ckpt"))
            print(source, *compare(path, Path(folder)), sep=" | ")
