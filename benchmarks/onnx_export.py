"""Each type's ONNX export beside torch, at a small and a published size: agreement, and seconds for one chunk.

The weights are seeded and random, and the chunk is from a test song. Exporting takes most of the time, so
--keep DIR stores the files and uses them again. Empty that folder after a change to the networks or the export.
Three rounds are timed, after one to warm up. --rounds 0 gives only the agreement.
"""

import logging
import statistics
import tempfile
from pathlib import Path

import onnxruntime
import torch

import stemsmith
from benchmarks import needs
from benchmarks.common import SHARED, alternate, case_parser, refuse_unknown, rounds_or
from benchmarks.family_agreement import HEADS, stirred
from benchmarks.networks import NETWORKS, agreement, smallest_config
from benchmarks.songs import mixture_of, pick_test_song
from stemsmith.export.writing import export
from stemsmith.utils.errors import UserError

REFERENCE = SHARED / "reference"
VALUE_RESIDUALS = {"model.use_value_residual_learning": True}
BS_ROFORMER = "community/model_bs_roformer_ep_317_sdr_12.9755.yaml"
PUBLISHED = {
    "bs_roformer": (BS_ROFORMER, {}),
    "mel_band_roformer": ("community/config_vocals_mel_band_roformer_kj.yaml", {}),
    "scnet": ("families/scnet/config.yaml", {}),
    "scnet_masked": ("families/scnet_masked/config.yaml", {}),
    "scnet_tran": ("family_configs/config_musdb18_scnet_tran.yaml", {}),
    "mdx23c": ("family_configs/model_2_stem_full_band_8k.yaml", {}),
    "htdemucs": ("family_configs/config_musdb18_htdemucs.yaml", {}),
    "conformer": ("family_configs/config_musdb_conformers.yaml", {}),
    "gaborformer": ("family_configs/next/gaborformer.yaml", {}),
    "sub_roformer": ("family_configs/next/subroformer_small_4stem.yaml", {}),
    "moises_light": ("family_configs/next/config_musdb18_moises_light.yaml", {}),
    "apollo": ("family_configs/next/config_apollo.yaml", {}),
    "bandit": ("family_configs/next/config_dnr_bandit_bsrnn_multi_mus64.yaml", {}),
    "bandit_v2": ("family_configs/next/config_dnr_bandit_v2_mus64.yaml", {}),
    "bs_conformer": ("community/config_vocals_bs_conformer.yaml", {}),
    "mel_band_conformer": ("community/config_musdb18_mel_band_conformer_all_stems.yaml", {}),
    "bs_mamba2": ("community/config_bs_mamba2_vocals.yaml", {}),
    "bs_roformer_experimental": (BS_ROFORMER, VALUE_RESIDUALS),
    "mel_band_roformer_experimental": ("community/config_vocals_mel_band_roformer_kj.yaml", VALUE_RESIDUALS),
    **{f"bs_roformer+{it}": (BS_ROFORMER, {"model.mask_head": it, "model.dim": 256, "model.depth": 2}) for it in HEADS},
}


def config_of(name, size):
    if size == "small":
        return smallest_config(name, {"training.mask_init": "random", "inference.chunk_size": 44100})
    file, own = PUBLISHED[name]
    return stemsmith.load_config(REFERENCE / file, own, model_type=name.partition("+")[0])


def music(batch, samples):
    frames, start = batch * samples, 441000
    song = mixture_of(pick_test_song("Francium", start + frames), frames, start).T
    return torch.from_numpy(song).unflatten(0, (batch, samples)).mT.contiguous()


@torch.no_grad()
def measure(name, size, folder, args):
    if not (folder / "config.yaml").exists():
        torch.manual_seed(0)
        config = config_of(name, size)
        export([(stirred(config), config)], folder, onnx=True)
    model = stemsmith.load(folder, device="cpu", model_type=name.partition("+")[0]).model
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its idle threads slow torch's turn
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])

    samples = session.get_inputs()[0].shape[-1]
    mixture, outputs = music(3 if size == "small" else 1, samples), {}
    contenders = {
        "torch": lambda: outputs.update(expected=model(mixture)),
        "onnxruntime": lambda: outputs.update(ours=session.run(None, {"mixture": mixture.numpy()})[0]),
    }
    seconds = alternate(contenders, rounds_or(3))
    times = [f"{who} {statistics.median(its) / len(mixture):.3f} s" for who, its in seconds.items() if its]
    weights = sum(it.numel() for it in model.parameters()) / 1e6
    return ", ".join([f"{weights:.2f} M", f"{samples:,} samples", f"{agreement(**outputs):.0f} dB", *times])


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("types", nargs="*", default=NETWORKS, help="default: every type and variant")
    parser.add_argument("--sizes", nargs="+", choices=["small", "published"], default=["small", "published"])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for both")
    parser.add_argument("--keep", type=Path, metavar="DIR")
    args = parser.parse_args()
    refuse_unknown(parser, args.types, NETWORKS)
    if "published" in args.sizes:
        needs.require(needs.REFERENCE)
    logging.disable()
    torch.set_num_threads(args.threads)
    for size in args.sizes:
        for name in args.types:
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    result = measure(name, size, (args.keep or Path(scratch)) / f"{name}-{size}", args)
                except UserError as error:
                    result = str(error)
            print(f"{name}, {size}: {result}", flush=True)
