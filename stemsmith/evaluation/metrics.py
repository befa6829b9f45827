"""How close an estimate is to its reference."""

import numpy as np

from stemsmith.utils.audio import Audio

SILENT_PEAK = 1e-4  # -80 dBFS: above 16-bit dither, below anything played


def is_silent(reference: Audio) -> bool:
    return bool(np.abs(reference).max(initial=0) < SILENT_PEAK)


def sdr(reference: Audio, estimate: Audio) -> float:
    """The whole-song SDR of the MDX challenges, in dB."""
    signal = np.square(reference, dtype=np.float64).sum()
    error = np.square(reference - estimate, dtype=np.float64).sum()
    return float(10 * np.log10((signal + 1e-8) / (error + 1e-8)))
