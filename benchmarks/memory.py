"""Is memory flat over a long run? Prints the peak RAM as 2,000 steps of a tiny conformer go by."""

import tempfile
from pathlib import Path

from benchmarks.common import case_parser, logged, train_uninterrupted
from stemsmith.data.synthetic import write_song

CONFIG = {
    "audio": {"chunk_size": 8192},
    "model": {
        **{"dim": 16, "depth": 1, "heads": 2, "dim_head": 8, "stereo": True, "ff_dropout": 0.1},
        **{"time_conformer_depth": 1, "freq_conformer_depth": 1, "freqs_per_bands": [16, 48, 193]},
        **{"stft_n_fft": 512, "stft_win_length": 512, "stft_hop_length": 256},
    },
    "training": {
        **{"instruments": ["drums", "bass", "other", "vocals"], "loss": "snr_loss"},
        **{"num_epochs": 10, "num_steps": 200, "ema_momentum": 0.99},
    },
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        songs = Path(scratch, "songs")
        write_song(songs / "one", seed=0, seconds=2)
        run = train_uninterrupted(CONFIG, songs, songs, Path(scratch, "run"), device="cpu")
        rows = logged(run.folder)
    for row in rows:
        if row["step"] % 400 == 0:
            print(f"step {row['step']:5}: peak {1024 * row['train/peak_memory_gib']:.1f} MiB")


if __name__ == "__main__":
    case_parser(__doc__).parse_args()
    main()
