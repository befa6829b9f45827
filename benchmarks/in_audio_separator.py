"""Runs exports in audio-separator 0.47, and compares its stems with ours.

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
import soundfile
import torch

import stemsmith
from benchmarks.common import case_parser
from benchmarks.networks import agreement
from benchmarks.songs import mixture_of, pick_test_song
from stemsmith.checkpoints.files import write_checkpoint
from stemsmith.cli import main as cli


def compare(checkpoint, home):
    """For each stem that it writes: the agreement over the middle halves of the chunks, which overlap in neither."""
    from audio_separator.separator import Separator

    ours = stemsmith.load(checkpoint, device="cpu", overrides={"inference.num_overlap": 1})
    cli(["export", "--start_check_point", str(checkpoint), "--output", str(home / "model")])
    chunk = ours.config.audio.chunk_size
    chunks = -(-12 * 44100 // chunk)  # it changes its chunk for audio under 10 s
    mixture = 0.5 * mixture_of(pick_test_song("MusicDelta_Rockabilly", chunks * chunk), chunks * chunk)
    soundfile.write(home / "song.wav", mixture.T, 44100, "FLOAT")
    expected = ours.separate(mixture)
    expected.setdefault("instrumental", mixture - expected["vocals"])

    options = {"segment_size": 256, "override_model_segment_size": False, "batch_size": 1, "overlap": 1}
    folders = {"output_dir": home, "model_file_dir": home / "model"}
    theirs = Separator(logging.ERROR, **folders, use_soundfile=True, mdxc_params=options)
    theirs.load_model("model.ckpt")
    middles = np.abs(np.arange(mixture.shape[1]) % chunk - chunk / 2) < chunk / 4
    for name in theirs.separate(str(home / "song.wav")):
        stem = name.partition("(")[2].partition(")")[0]
        written = soundfile.read(home / name, dtype="float32")[0].T
        yield f"{stem} {agreement(expected[stem][:, middles], written[:, middles]):.0f} dB"


def with_random_weights(recipe, path):
    settings = {"training.target_instrument": "vocals", "training.mask_init": "random"}
    fixed_there = {"model.mlp_expansion_factor": 4} if recipe.startswith("mel") else {}
    config = stemsmith.load_config(recipe, settings | fixed_there)
    write_checkpoint(path, config, stemsmith.build_model(config).state_dict())
    return path


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("folder", type=Path, help="where audio-separator is installed")
    parser.add_argument("checkpoints", nargs="*", default=[])
    args = parser.parse_args()
    if not (args.folder / "audio_separator").is_dir():
        sys.exit(f"This case needs audio-separator in {args.folder}. Its --help gives the command that installs it.")
    sys.path.append(str(args.folder))
    logging.getLogger("stemsmith").disabled = True
    torch.manual_seed(0)
    for source in "bs_roformer_small", "mel_band_roformer_small", "mdx23c_small", *args.checkpoints:
        with tempfile.TemporaryDirectory() as folder:
            path = source if Path(source).exists() else with_random_weights(source, Path(folder, "a.ckpt"))
            print(source, *compare(path, Path(folder)), sep=" | ")
