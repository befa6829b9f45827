"""Combines several estimates of one signal, sample by sample or bin by bin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stemsmith.audio.arrays import Audio
from stemsmith.audio.streams import BLOCK, Blocks, even, windows
from stemsmith.separation.ensemble_types import ENSEMBLE_TYPES
from stemsmith.utils.errors import UserError, counted
from stemsmith.utils.log import log

_HOP = 1024  # MSST's, with a Hann window twice as long
_WINDOW = np.hanning(2 * _HOP + 1)[:-1].astype(np.float32)


@dataclass(frozen=True)
class EnsembleRule:
    kind: str
    weights: tuple[float, ...] | tuple[tuple[float, ...], ...]
    """For each member, one number or one for each stem."""

    @classmethod
    def choose(cls, kind: str, weights: Sequence[float] | None, members: int) -> "EnsembleRule":
        if kind not in ENSEMBLE_TYPES:
            raise UserError(f"There is no ensemble type {kind!r}. Use one of {', '.join(ENSEMBLE_TYPES)}.")
        if weights is None:
            return cls(kind, (1.0,) * members)
        if len(weights) != members:
            raise UserError(
                f"The ensemble has {counted(members, 'member')} and {counted(len(weights), 'weight')}. Give one each."
            )
        if not 0 < abs(sum(weights)) < math.inf:
            raise UserError("The weights must add up to a finite number other than 0, as they are divided by it.")
        if not kind.startswith("avg"):
            log.warning(f"The weights are ignored by {kind}, as in MSST. Only avg_wave and avg_fft use them.")
        return cls(kind, tuple(weights))

    @property
    def is_by_stem(self) -> bool:
        return isinstance(self.weights[0], tuple)

    @property
    def latency(self) -> int:
        """The most samples that it holds back."""
        return BLOCK if self._is_by_sample else 2 * (BLOCK + _HOP)

    @property
    def _is_by_sample(self) -> bool:
        return self.kind.endswith("wave") or self.kind == "avg_fft"  # The STFT is linear, so avg_fft needs none.

    def of_members(self, places: Sequence[int]) -> "EnsembleRule | None":
        """None where their weights add up to nothing."""
        weights = np.array(self.weights)[list(places)]
        return EnsembleRule(self.kind, tuple(weights.tolist())) if weights.sum() else None

    def for_stems(self, columns: Sequence[int]) -> tuple[list[int], "EnsembleRule"]:
        """The members that have a say in these stems, and the rule for them alone."""
        weights = np.array(self.weights)
        if weights.ndim == 1:
            return list(range(len(weights))), self
        members = np.flatnonzero(weights[:, columns].any(axis=1)).tolist()
        return members, EnsembleRule(self.kind, tuple(map(tuple, weights[members][:, columns].tolist())))

    def __call__(self, estimates: Sequence[Blocks]) -> Blocks:
        """One that ends early counts as silent from there on."""
        stacks = map(_stacked, zip_longest(*map(even, estimates)))
        if self._is_by_sample:
            yield from map(self._combine, stacks)
            return
        first = next(stacks)
        silence = np.zeros((*first.shape[:-1], _HOP), np.float32)
        for part in windows(chain([silence, first], stacks, [silence]), BLOCK + 2 * _HOP, BLOCK):
            if part.shape[-1] > 2 * _HOP:
                yield self._by_bins(part)

    def _by_bins(self, part: Audio) -> Audio:
        """All but the hop at each end, which only completes the frames."""
        frames = sliding_window_view(_padded(part, -part.shape[-1] % _HOP), 2 * _HOP, axis=-1)[..., ::_HOP, :]
        blended = np.fft.irfft(self._combine(np.fft.rfft(frames * _WINDOW))) * _WINDOW
        hops = (blended[..., :-1, _HOP:] + blended[..., 1:, :_HOP]) / (_WINDOW[_HOP:] ** 2 + _WINDOW[:_HOP] ** 2)
        return hops.reshape(*hops.shape[:-2], -1)[..., : part.shape[-1] - 2 * _HOP].astype(np.float32)

    def _combine(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.kind.startswith("avg"):
            weights = np.broadcast_to(np.array(self.weights).T, values.shape[::-1]).T  # members and stems lead
            return np.average(values, axis=0, weights=weights).astype(values.dtype)
        if self.kind.startswith("median"):
            return np.median(values, axis=0)  # complex numbers are ordered by their real part, as in MSST
        choose = np.argmin if self.kind.startswith("min") else np.argmax
        return np.take_along_axis(values, choose(np.abs(values), axis=0)[None], axis=0)[0]


def _stacked(blocks: Sequence[Audio | None]) -> Audio:
    longest = max((block for block in blocks if block is not None), key=np.size)
    filled = (0 * longest if block is None else block for block in blocks)
    return np.stack([_padded(block, longest.shape[-1] - block.shape[-1]) for block in filled])


def _padded(block: Audio, extra: int) -> Audio:
    return np.pad(block, [(0, 0)] * (block.ndim - 1) + [(0, extra)])
