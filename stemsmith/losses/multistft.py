"""auraloss's multi-resolution STFT loss, an extra. The `loss_multistft` section holds its keyword arguments."""

import torch
from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.data.effects.settings import shortest_chunk
from stemsmith.losses.inputs import LossInputs
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import plain


class MultiSTFT:
    def __init__(self, config: ConfigDict) -> None:
        self._measure = _build(config)

    def __call__(self, it: LossInputs) -> Tensor:
        return _multistft(self._measure, it)


def _build(config: ConfigDict) -> nn.Module:
    try:
        from auraloss.freq import MultiResolutionSTFTLoss
    except ImportError as error:
        install = 'pip install -e ".[auraloss]"'
        raise UserError(f"multistft_loss needs an extra ({error}). In the checkout, run {install}.") from error
    options, samples = plain(config.loss_multistft), shortest_chunk(config)[1]
    try:
        measure = MultiResolutionSTFTLoss(**options)
        # Many a wrong setting fails only in use.
        value = measure(*torch.randn(2, 1, 2, samples, generator=torch.Generator().manual_seed(0)))
        if not (isinstance(value, Tensor) and value.ndim == 0 and value.isfinite()):
            raise ValueError("it does not give one finite number")
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError, ZeroDivisionError) as error:
        cause = str(error) or "its lists must be equally long, and a scale needs sample_rate and n_bins <= fft_sizes"
        raise UserError(
            f"multistft_loss fails on chunks of {samples} samples with the loss_multistft section {options}: "
            f"{cause}. Give it arguments of auraloss's MultiResolutionSTFTLoss."
        ) from error
    return measure


def _multistft(measure: nn.Module, it: LossInputs) -> Tensor:
    if it.weights is None:
        return measure(it.estimate.flatten(1, 2).contiguous(), it.target.flatten(1, 2).contiguous())
    estimate, target, weights = (tensor[it.counted] for tensor in (it.estimate, it.target, it.weights))
    if not len(weights):
        return estimate.sum()  # 0, and still part of the graph
    # auraloss takes no weights, and a stem measured alone would be divided by its own silence.
    # So the weights scale each stem's gradient, and leave the value as it is.
    fixed = estimate.detach()
    return measure(fixed + (weights / weights.mean())[:, None, None] * (estimate - fixed), target)
