"""The training loss: a sum of named terms on `(batch, stems, channels, samples)`, always in fp32."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.config.stems import output_stems
from stemsmith.data.effects.settings import shortest_chunk
from stemsmith.losses.inputs import LossInputs, Term
from stemsmith.losses.table import LOSSES, STATELESS_LOSSES, check_loss, loss_coefs, stem_weights
from stemsmith.utils.errors import UserError, blaming
from stemsmith.utils.imports import import_object
from stemsmith.utils.own_code import Code, load_own


class Loss(nn.Module):
    """`present` is `(batch, stems)`. A stem that it marks False adds neither value nor gradient."""

    def __init__(self, terms: dict[str, tuple[float, Term]], weights: list[float] | None) -> None:
        super().__init__()
        self.names, self._terms = list(terms), terms
        self.by_example = all(LOSSES[name].by_example for name in terms if name in LOSSES)
        self._weights = None if weights is None else torch.tensor(weights)
        for name, (_, term) in terms.items():
            if isinstance(term, nn.Module):
                self.add_module(f"of_{name}", term)

    def forward(self, estimate: Tensor, target: Tensor, mixture: Tensor, present: Tensor | None = None) -> Tensor:
        return self.terms(estimate, target, mixture, present).sum()

    def terms(self, estimate: Tensor, target: Tensor, mixture: Tensor, present: Tensor | None = None) -> Tensor:
        """Each term times its coefficient, in the order of `names`."""
        values = self.unweighted(estimate, target, mixture, present)
        return torch.stack([coef * values[name] for name, (coef, _) in self._terms.items()])

    def unweighted(
        self, estimate: Tensor, target: Tensor, mixture: Tensor, present: Tensor | None = None
    ) -> dict[str, Tensor]:
        with torch.autocast(estimate.device.type, enabled=False):
            inputs = self.inputs(estimate, target, mixture, present)
            return {name: term(inputs) for name, (_, term) in self._terms.items()}

    def inputs(self, estimate: Tensor, target: Tensor, mixture: Tensor, present: Tensor | None = None) -> LossInputs:
        """The signals in fp32, with how much each stem counts."""
        if estimate.ndim != 4 or estimate.shape != target.shape or mixture.shape != target[:, 0].shape:
            shapes = ", ".join(str(tuple(signal.shape)) for signal in (estimate, target, mixture))
            raise ValueError(f"The estimate, target and mixture do not fit together, and would broadcast: {shapes}.")
        signals, weights = (estimate.float(), target.float(), mixture.float()), self._weigh(target, present)
        return LossInputs(*signals) if weights is None else LossInputs.weighted(*signals, weights)

    def _weigh(self, target: Tensor, present: Tensor | None) -> Tensor | None:
        weights = None
        if self._weights is not None:
            if target.shape[1] != len(self._weights):
                raise UserError(
                    f"training.stem_weights is for {len(self._weights)} stems, but the task's target has "
                    f"{target.shape[1]}. Leave it out, and weigh them in the task's losses."
                )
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


def build_loss(
    config: ConfigDict, own_losses: Mapping[str, Code] | None = None, device: torch.device | None = None
) -> Loss:
    own = own_losses or {}
    check_loss(config, own)

    def term(name: str) -> Term:
        if name in own:
            return _own_term(name, load_own(own[name], "--loss"), config, device)
        code = import_object(f"{__package__}.{LOSSES[name].code}")
        return code(config) if isinstance(code, type) else partial(code, config=config)

    coefs = {name: coef for name, coef in loss_coefs(config).items() if name in own or name in STATELESS_LOSSES}
    return Loss({name: (coef, term(name)) for name, coef in coefs.items()}, stem_weights(config))


class _OwnTerm(nn.Module):
    """Holds a user's loss, so that its parameters, if it has any, are the task's."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, inputs: LossInputs) -> Tensor:
        return self.function(inputs.estimate, inputs.target, inputs.mixture).mean()


def _own_term(name: str, function: Callable[..., Tensor], config: ConfigDict, device: torch.device | None) -> Term:
    """Tried on noise, in a batch whose size no other axis has, so that a mean over the wrong axes shows."""
    if isinstance(function, type):
        with blaming(f"The loss {function.__name__}()"):
            function = function()
    term = _OwnTerm(function).to(device)
    stems, channels = len(output_stems(config)), config.audio.num_channels
    batch, generator = min({2, 3, 4} - {stems, channels}), torch.Generator().manual_seed(0)
    estimate, target = 0.1 * torch.randn(2, batch, stems, channels, shortest_chunk(config)[1], generator=generator)
    signals = [signal.to(device) for signal in (estimate, target, target.sum(dim=1))]
    given = [signal.clone() for signal in signals]
    try:
        values = function(given[0].requires_grad_(), *given[1:])
    except Exception as error:
        raise UserError(f"The loss {name} fails on (estimate, target, mixture): {error!r}") from error
    if (found := tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__) != (batch,):
        raise UserError(
            f"The loss {name} must return one value for each example, of shape ({batch},) for an estimate of "
            f"{tuple(estimate.shape)}, but returned {found}. Average over every axis but the first."
        )
    if not all(map(torch.equal, signals, given)):
        raise UserError(f"The loss {name} changes its arguments in place, which the other terms share. Use copies.")
    if not values.requires_grad:
        raise UserError(f"The loss {name} has no gradient. Compute it from the estimate, with torch.")
    return term
