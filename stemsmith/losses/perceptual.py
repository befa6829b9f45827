"""Losses that weigh the error as a listener might."""

from ml_collections import ConfigDict
from torch import Tensor

from stemsmith.losses.inputs import LossInputs
from stemsmith.losses.table import loss_stft
from stemsmith.metrics.log_wmse import log_wmse
from stemsmith.metrics.spectra import mel_db


def negative_log_wmse(it: LossInputs, config: ConfigDict) -> Tensor:
    weighted = not config.training.bypass_filter
    return -it.mean(log_wmse(it.error, it.mixture[:, None], config.audio.sample_rate, weighted))


def fullness_penalty(it: LossInputs, config: ConfigDict) -> Tensor:
    return _mean_excess(it, it.target, it.estimate, config)


def bleedless_penalty(it: LossInputs, config: ConfigDict) -> Tensor:
    return _mean_excess(it, it.estimate, it.target, config)


def _mean_excess(it: LossInputs, audio: Tensor, other: Tensor, config: ConfigDict) -> Tensor:
    """By how many dB `audio` is the louder, over the batch's mel cells in which it is."""
    analysis = config.audio.sample_rate, *loss_stft(config)[:2]
    excess = (mel_db(audio, *analysis) - mel_db(other, *analysis)).relu()
    share = it.mean((excess > 0).float())
    return it.mean(excess) / share.where(share > 0, 1)
