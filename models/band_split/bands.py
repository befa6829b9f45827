"""Band layouts as data: each band is a range of STFT bins."""

import warnings
from collections.abc import Sequence
from itertools import accumulate, pairwise

from stemsmith.utils.errors import UserError


def fixed_bands(widths: Sequence[int]) -> list[range]:
    """Bands side by side."""
    return [range(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


def mel_bands(count: int, sample_rate: int, n_fft: int) -> list[range]:
    """Overlapping bands: the bins under each filter of a mel bank."""
    from librosa.filters import mel  # slow to import

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Empty filters")  # reported below, with the fix
        members = mel(sr=sample_rate, n_fft=n_fft, n_mels=count) > 0
    members[0, 0] = members[-1, -1] = True  # the triangles are zero at both ends of the spectrum
    if not (members.any(axis=0).all() and members.any(axis=1).all()):
        raise UserError(
            f"model.num_bands ({count}) leaves a band empty at model.stft_n_fft {n_fft}. "
            "Use fewer bands or a larger FFT."
        )
    return [range(bins[0], bins[-1] + 1) for bins in (row.nonzero()[0] for row in members)]
