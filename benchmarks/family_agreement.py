"""Exports SCNets of several sizes and options, and runs them in msst 0.1.0. Needs `make peers`."""

import logging
import tempfile
from pathlib import Path

import torch

import stemsmith
from benchmarks.common import use_peers
from stemsmith.checkpoints.export import export
from tests.helpers import STEMS, agreement

SMALL = {"dims": [4, 16, 24], "nfft": 1024, "win_size": 1024, "hop_size": 256, "num_dplayer": 2}
CASES = {
    "scnet": [
        {},
        {"audio_channels": 1, "dims": [2, 8, 12, 16], "expand": 2, "normalized": False, "win_size": 800},
        {"band_SR": [0.23, 0.37, 0.4], "band_stride": [1, 4, 4], "band_kernel": [5, 4, 4], "compress": 2.5},
    ],
    "scnet_masked": [{}, {"hop_size": 441, "conv_depths": [0, 2, 1], "conv_kernel": 5, "num_dplayer": 4}],
    "scnet_tran": [{}, {"tran_rotary_embedding_dim": 8, "tran_dim_head": 24, "tran_heads": 2, "tran_depth": 2}],
}


@torch.no_grad()
def compare(model_type, options, folder):
    from msst.utils.settings import get_model_from_config

    config = stemsmith.load_config(
        {"model": SMALL | options, "training": {"instruments": STEMS[:3]}}, model_type=model_type
    )
    ours = stemsmith.build_model(config).eval()
    theirs, _ = get_model_from_config(model_type, str(export([(ours, config)], folder).with_name("config.yaml")))
    theirs.load_state_dict(torch.load(folder / "model.ckpt"))
    assert list(theirs.state_dict()) == list(ours.state_dict())  # MSST's optimizer state goes by this order
    mixtures = [0.1 * torch.randn(2, config.audio.num_channels, samples) for samples in (4096, 5000, 5400)]
    return min(agreement(theirs.eval()(it), ours(it)) for it in mixtures)


if __name__ == "__main__":
    use_peers()
    logging.disable()
    torch.manual_seed(0)
    for name, variants in CASES.items():
        for options in variants:
            with tempfile.TemporaryDirectory() as folder:
                print(f"{compare(name, options, Path(folder)):.0f} dB", name, options)
