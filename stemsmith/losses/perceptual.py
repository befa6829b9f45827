"""Losses that weigh the error as a listener might."""

from ml_collections import ConfigDict
from torch import Tensor

from stemsmith.losses.inputs import LossInputs
from stemsmith.metrics.log_wmse import log_wmse
from stemsmith.metrics.spectra import mel_db


def negative_log_wmse(it: LossInputs, config: ConfigDict) -> Tensor:
    weighted = not config.training.bypass_filter
    return -it.mean(log_wmse(it.error, it.mixture[:, None], config.audio.sample_rate, weighted))


def fullness_penalty(it: LossInputs, config: ConfigDict) -> Tensor:
    return _mean_excess(it, it.target, it.estimate, config.audio.sample_rate)


def bleedless_penalty(it: LossInputs, config: ConfigDict) -> Tensor:
    return _mean_excess(it, it.estimate, it.target, config.audio.sample_rate)


def _mean_excess(it: LossInputs, audio: Tensor, other: Tensor, sample_rate: int) -> Tensor:
    """By how many dB `audio` is the louder, over the batch's mel cells in which it is."""
    excess = (mel_db(audio, sample_rate) - mel_db(other, sample_rate)).relu()
    share = it.mean((excess > 0).float())
    return it.mean(excess) / share.where(share > 0, 1)
