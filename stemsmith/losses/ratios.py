"""Losses that set the error against the target, in dB."""

from collections.abc import Callable

from ml_collections import ConfigDict
from torch import Tensor

from stemsmith.losses.inputs import LossInputs
from stemsmith.metrics.l1_snr import Pool, l1_snr, l1_snr_db, multi_l1_snr_db, stft_l1_snr


def snr(it: LossInputs, config: ConfigDict) -> Tensor:
    """Negative SNR in dB. A floor of 1% of the mixture's power keeps silent stems from taking over."""
    floor = 0.01 * it.mixture.square().mean(dim=(1, 2))[:, None] + 1e-10
    error, signal = it.error.square().mean(dim=(2, 3)), it.target.square().mean(dim=(2, 3))
    return 10 * it.mean(((error + floor) / (signal + floor)).log10())


def _negated(score: Callable[[Tensor, Tensor, Pool], Tensor]) -> Callable[[LossInputs, ConfigDict], Tensor]:
    """A score of the L1-SNR family as a loss. As in MSST, an example's stems share one ratio."""
    return lambda it, config: -it.mean(score(it.estimate, it.target, it.pooled))


negative_l1_snr, negative_l1_snr_db = _negated(l1_snr), _negated(l1_snr_db)
negative_stft_l1_snr, negative_multi_l1_snr_db = _negated(stft_l1_snr), _negated(multi_l1_snr_db)
