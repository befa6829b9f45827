"""The training loss: a sum of named terms on `(batch, stems, channels, samples)`, always in fp32."""

from collections.abc import Callable
from functools import partial

import torch
from ml_collections import ConfigDict
from torch import Tensor

from stemsmith.losses import distances, perceptual, ratios
from stemsmith.losses.inputs import LossInputs, Term
from stemsmith.losses.multistft import build_multistft
from stemsmith.losses.table import check_loss, loss_coefs, stem_weights
from stemsmith.metrics import l1_snr


class Loss:
    """`present` is `(batch, stems)`. A stem that it marks False adds neither value nor gradient."""

    def __init__(self, terms: dict[str, tuple[float, Term]], weights: list[float] | None) -> None:
        self.names, self._terms = list(terms), list(terms.values())
        self._weights = None if weights is None else torch.tensor(weights)

    def __call__(self, estimate: Tensor, target: Tensor, mixture: Tensor, present: Tensor | None = None) -> Tensor:
        return self.terms(estimate, target, mixture, present).sum()

    def terms(self, estimate: Tensor, target: Tensor, mixture: Tensor, present: Tensor | None = None) -> Tensor:
        """Each term times its coefficient, in the order of `names`."""
        if estimate.ndim != 4 or estimate.shape != target.shape or mixture.shape != target[:, 0].shape:
            shapes = ", ".join(str(tuple(it.shape)) for it in (estimate, target, mixture))
            raise ValueError(f"The estimate, target and mixture would broadcast: {shapes}.")
        with torch.autocast(estimate.device.type, enabled=False):
            signals, weights = (estimate.float(), target.float(), mixture.float()), self._weigh(target, present)
            comparison = LossInputs(*signals) if weights is None else LossInputs.weighted(*signals, weights)
            return torch.stack([coef * term(comparison) for coef, term in self._terms])

    def _weigh(self, target: Tensor, present: Tensor | None) -> Tensor | None:
        weights = None
        if self._weights is not None:
            self._weights = self._weights.to(target.device)
            weights = self._weights.expand(target.shape[:2])
        if present is None:
            return weights
        if present.shape != target.shape[:2]:
            raise ValueError(f"present would broadcast: {tuple(present.shape)} for a target of {tuple(target.shape)}.")
        present = present.to(target.device, torch.float32, non_blocking=True)
        # An example is scored by the stems that it has, whatever else is in the batch. A rare stem keeps its weight.
        scale = present * present.shape[1] / present.sum(dim=1, keepdim=True).clamp(min=1)
        return scale if weights is None else scale * weights


def build_loss(config: ConfigDict) -> Loss:
    check_loss(config)
    terms = {name: (coef, _BUILDERS[name](config)) for name, coef in loss_coefs(config).items()}
    return Loss(terms, stem_weights(config))


def _with_config(term: Callable[[ConfigDict, LossInputs], Tensor]) -> Callable[[ConfigDict], Term]:
    return lambda config: partial(term, config)


_BUILDERS: dict[str, Callable[[ConfigDict], Term]] = {
    "default": _with_config(distances.default),
    "snr_loss": lambda _: ratios.snr,
    "l1_loss": lambda _: distances.l1,
    "mse_loss": lambda _: distances.mse,
    "masked_loss": _with_config(distances.masked),
    "spec_rmse_loss": lambda _: distances.spec_rmse,
    "spec_masked_loss": _with_config(distances.spec_masked),
    "multistft_loss": build_multistft,
    "l1_snr_loss": lambda _: ratios.negated(l1_snr.l1_snr),
    "l1_snr_db_loss": lambda _: ratios.negated(l1_snr.l1_snr_db),
    "stft_l1_snr_db_loss": lambda _: ratios.negated(l1_snr.stft_l1_snr),
    "multi_l1_snr_db_loss": lambda _: ratios.negated(l1_snr.multi_l1_snr_db),
    "log_wmse_loss": _with_config(perceptual.negative_log_wmse),
    "fullness_penalty_loss": _with_config(perceptual.fullness_penalty),
    "bleedless_penalty_loss": _with_config(perceptual.bleedless_penalty),
}
