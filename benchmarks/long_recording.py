"""Peak memory and time of `inference.py` or `valid.py` on a short and a long song at 48 kHz, with a tiny network.

Needs Linux or macOS, and 35 MB of temporary space for each minute, or 80 MB for a chain.
Other flags go to the command.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import stemsmith
from benchmarks.common import ROOT, case_parser
from stemsmith.audio.writing import audio_writer

RATE = 48000
CONFIG = {
    "audio": {"chunk_size": 131072, "sample_rate": 44100},
    "model": {
        **{"dim": 16, "depth": 1, "heads": 2, "dim_head": 8, "stereo": True, "freqs_per_bands": [32, 96, 897]},
        **{"time_transformer_depth": 1, "freq_transformer_depth": 1, "mlp_expansion_factor": 1},
    },
    "training": {"model_type": "bs_roformer", "instruments": ["vocals", "other"], "target_instrument": "vocals"},
}
# A quarter of the work for each model.
CHAINED = {"model.stft_hop_length": 1024, "inference.num_overlap": 1}


def write_model(path: Path, overrides: dict[str, int]) -> None:
    import torch

    from stemsmith.checkpoints.files import write_checkpoint

    torch.manual_seed(0)
    config = stemsmith.load_config(CONFIG, overrides)
    write_checkpoint(path, config, stemsmith.build_model(config).state_dict())


def measure(model: Path, minutes: float, scores: bool, flags: list[str]) -> tuple[float, float]:
    """MiB and seconds, of the whole command."""
    with tempfile.TemporaryDirectory() as scratch:
        song, seconds, generator = Path(scratch, "song"), round(60 * minutes), np.random.default_rng(0)
        song.mkdir()
        for stem in ("vocals", "other") if scores else ("song",):
            with audio_writer(song / f"{stem}.wav", RATE, 2, seconds * RATE, "PCM_16") as write:
                for _ in range(seconds):
                    write(generator.random((2, RATE), np.float32) - 0.5)
        script = "valid.py" if scores else "inference.py"
        paths = ["--valid_path", song] if scores else ["--input_folder", song, "--store_dir", Path(scratch, "stems")]
        started = time.perf_counter()
        command = subprocess.Popen(
            [sys.executable, ROOT / script, "--start_check_point", model, *paths, *flags],
            stdout=subprocess.DEVNULL,
            env=os.environ | {"STEMSMITH_CACHE": scratch},
        )
        _, status, usage = os.wait4(command.pid, 0)
        if status:
            sys.exit(f"{script} failed.")
        return usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10), time.perf_counter() - started


def main() -> None:
    parser = case_parser(__doc__)
    parser.add_argument("--minutes", nargs=2, type=float, default=[6, 60], metavar=("SHORT", "LONG"))
    parser.add_argument("--valid", action="store_true", help="measure valid.py")
    parser.add_argument("--chain", action="store_true", help="separate the vocals again, with --then")
    args, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.ckpt")
        # A child's peak starts at its parent's, so torch must stay out of this process.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_model, [model, CHAINED if args.chain else {}])
        flags += ["--then", "vocals", str(model)] if args.chain else []
        short, long = (measure(model, minutes, args.valid, flags) for minutes in args.minutes)
    for minutes, (peak, seconds) in zip(args.minutes, (short, long), strict=True):
        print(f"{minutes:4g} minutes: peak {peak:.0f} MiB, {seconds:.1f} s")
    print(f"long / short: memory {long[0] / short[0]:.3f}, time {long[1] / short[1]:.2f}")


if __name__ == "__main__":
    main()
