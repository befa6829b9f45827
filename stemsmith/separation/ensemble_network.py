"""An ensemble's `model`: the list of its members' networks, which can be called like one of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stemsmith.audio.streams import join
from stemsmith.config.stem_meanings import StemRecipe
from stemsmith.separation.base import BaseSeparator
from stemsmith.separation.ensemble_rule import EnsembleRule
from stemsmith.separation.single import run_on_any_channels


class EnsembleNetwork(nn.ModuleList):
    """`(batch, channels, samples)` at `sample_rate` to `(batch, stems, channels, samples)`, with no chunking.

    `recipes` says how each member gives the ensemble's stems. Only the `avg` rules pass gradients on.
    """

    def __init__(
        self,
        members: Sequence[BaseSeparator],
        recipes: Sequence[Mapping[str, StemRecipe]],
        sample_rate: int,
        rule: EnsembleRule,
    ) -> None:
        super().__init__(member.model for member in members)
        self._rule = rule
        self._rows = [
            [(is_remainder, [member.stems.index(stem) for stem in stems]) for is_remainder, stems in own.values()]
            for member, own in zip(members, recipes, strict=True)
        ]
        self._formats = [(member.sample_rate / sample_rate, member.config.audio.num_channels) for member in members]

    def __getitem__(self, index: Any) -> Any:
        """A slice is a plain list of networks, as the rule holds only for all of them."""
        return nn.ModuleList(self)[index]

    def forward(self, mixture: Tensor) -> Tensor:
        length, estimates = mixture.shape[-1], []
        for network, rows, (rate_ratio, channels) in zip(self, self._rows, self._formats, strict=True):
            stems = run_on_any_channels(network, channels, _resampled(mixture, round(length * rate_ratio)))
            sums = [(is_remainder, _resampled(stems[:, parts].sum(dim=1), length)) for is_remainder, parts in rows]
            estimates.append(
                torch.stack([mixture - total if is_remainder else total for is_remainder, total in sums], 1)
            )
        if not self._rule.kind.startswith("avg"):
            streams = [iter([estimate.numpy(force=True)]) for estimate in estimates]
            return torch.from_numpy(join(self._rule(streams))).to(mixture.device)
        weights = estimates[0].new_tensor(self._rule.weights).reshape(len(self), 1, -1, 1, 1)
        return (torch.stack(estimates) * weights).sum(dim=0) / weights.sum(dim=0)


def _resampled(audio: Tensor, length: int) -> Tensor:
    """By an FFT, which unlike soxr stays on the device and has a gradient."""
    if length == audio.shape[-1]:
        return audio
    return torch.fft.irfft(torch.fft.rfft(audio, norm="forward"), length, norm="forward")
