"""One network as a separator: at its own rate, chunk by chunk."""

import math
from collections.abc import Sequence
from copy import copy
from functools import partial

import numpy as np
import torch
from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.audio.streams import Blocks, Source, resampled
from stemsmith.checkpoints.weights import model_fingerprint
from stemsmith.config.loading import separation_chunk, separation_window, shareable
from stemsmith.models.factory import has_own_network
from stemsmith.separation.base import BaseSeparator, Method, NonFiniteOutput
from stemsmith.separation.batching import Batcher, Network
from stemsmith.separation.chunks import overlap_add, overlap_latency
from stemsmith.separation.heads import with_heads
from stemsmith.separation.shifts import mean_and_deviation, over_shifts
from stemsmith.utils.devices import DTYPES, autocast, pick_device, separation_precision
from stemsmith.utils.errors import UserError
from stemsmith.utils.memory import limit_memory

_RESAMPLER_LAG = 2048  # The most samples that soxr holds back, at the lower of its rates.


class SingleModel(BaseSeparator):
    def __init__(
        self, model: nn.Module, config: ConfigDict, device: str | torch.device = "auto", *, precision: str | None = None
    ) -> None:
        if precision is not None and precision not in DTYPES:
            raise UserError(f"There is no precision {precision!r}. Use one of {', '.join(DTYPES)}.")
        device = pick_device(device)
        limit_memory(device)
        precision = precision or separation_precision(config, device)
        super().__init__(model.to(device).eval(), config, device, precision=precision)
        self.batcher = Batcher(device, config.inference.batch_size)
        self._kept_rows = list(range(len(self.stems)))  # of the network's output

    def recipe(self) -> list[object] | None:
        if has_own_network(self.config):
            return None
        return [model_fingerprint(self.model), shareable(self.config), self.precision]

    def latency(self, sample_rate: int) -> int | None:
        if self.config.inference.normalize:
            return None
        samples = overlap_latency(
            separation_chunk(self.config), self.config.inference.num_overlap, separation_window(self.config)
        )
        if sample_rate == self.sample_rate:
            return samples
        return math.ceil(
            (samples / self.sample_rate + 2 * _RESAMPLER_LAG / min(sample_rate, self.sample_rate)) * sample_rate
        )

    def only(self, stems: Sequence[str]) -> BaseSeparator:
        """Where each stem has a head, the others are not computed."""
        if list(stems) == self.stems:
            return self
        narrow = copy(self)
        narrow.stems, narrow._kept_rows = list(stems), [self._kept_rows[self.stems.index(stem)] for stem in stems]
        if (view := with_heads(self.model, narrow._kept_rows)) is not None:
            narrow.model, narrow._kept_rows = view, list(range(len(stems)))
        return narrow

    def stream(self, source: Source, sample_rate: int, method: Method) -> Blocks:
        known = done = 0

        def converted() -> Blocks:
            return resampled(counted(), sample_rate, self.sample_rate)

        def counted() -> Blocks:
            nonlocal known
            seen = 0
            for block in source():
                seen += block.shape[1]
                known = max(known, seen)
                yield block
            if sample_rate != self.sample_rate:
                # Lengths round on the way there and back; a little silence keeps the last samples.
                yield np.zeros((len(block), 8 * math.ceil(sample_rate / self.sample_rate)), np.float32)

        for block in resampled(self._at_model_rate(converted, method), self.sample_rate, sample_rate):
            if done < known:
                yield block[..., : known - done]
            done += block.shape[-1]

    def _at_model_rate(self, source: Source, method: Method) -> Blocks:
        inference, chunk, window = self.config.inference, separation_chunk(self.config), separation_window(self.config)
        mean, deviation = np.zeros(1, np.float32), np.ones(1, np.float32)
        if inference.normalize:
            mean, deviation = mean_and_deviation(source(), each_channel=self.config.audio.num_channels == 1)
        run = self.batcher.run_each if method.is_live else self.batcher.run
        network = partial(run, self._with_tta if method.use_tta else self._run_model)

        def one_pass(blocks: Blocks) -> Blocks:
            standard = ((block - mean) / deviation for block in blocks)
            for stems in overlap_add(network, standard, chunk=chunk, overlap=inference.num_overlap, window=window):
                if not np.isfinite(stems).all():
                    raise NonFiniteOutput(
                        "The model produced NaN or infinity: its weights are damaged, or overflow in "
                        f"{self.precision}. On a GPU, try --precision fp32."
                    )
                method.advance(stems.shape[-1] / self.sample_rate / method.bigshifts)
                yield stems[self._kept_rows] * deviation + mean

        return over_shifts(one_pass, source, method.bigshifts, method.scratch)

    def _with_tta(self, chunks: Tensor) -> Tensor:
        # Overlap-add is linear, so averaging each chunk's passes equals averaging the song's.
        return (self._run_model(chunks) + self._run_model(chunks.flip(1)).flip(2) - self._run_model(-chunks)) / 3

    @torch.no_grad()
    def _run_model(self, chunks: Tensor) -> Tensor:
        with autocast(self.device, self.precision):
            return run_on_any_channels(self.model, self.config.audio.num_channels, chunks)


def run_on_any_channels(network: Network, channels: int, chunks: Tensor) -> Tensor:
    """`(batch, channels, samples)` to `(batch, stems, channels, samples)`, whatever the network's own `channels`."""
    if chunks.shape[1] > channels:
        return torch.cat([network(channel.contiguous()).float() for channel in chunks.split(1, dim=1)], dim=2)
    if chunks.shape[1] < channels:
        return network(chunks.repeat(1, channels, 1)).float().mean(dim=2, keepdim=True)
    return network(chunks).float()
