"""Losses that set the error against the target, in dB."""

from collections.abc import Callable

from torch import Tensor

from stemsmith.losses.inputs import LossInputs, Term
from stemsmith.metrics.l1_snr import Pool


def snr(it: LossInputs) -> Tensor:
    """Negative SNR in dB. A floor of 1% of the mixture's power keeps silent stems from taking over."""
    floor = 0.01 * it.mixture.square().mean(dim=(1, 2))[:, None] + 1e-10
    error, signal = it.error.square().mean(dim=(2, 3)), it.target.square().mean(dim=(2, 3))
    return 10 * it.mean(((error + floor) / (signal + floor)).log10())


def negated(score: Callable[[Tensor, Tensor, Pool], Tensor]) -> Term:
    """A score of the L1-SNR family as a loss. As in MSST, an example's stems share one ratio."""
    return lambda it: -it.mean(score(it.estimate, it.target, it.pooled))
