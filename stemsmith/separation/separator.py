"""The public separator, and `load`, which makes one from checkpoints."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import torch
from numpy.typing import ArrayLike

from stemsmith.audio.arrays import Audio
from stemsmith.audio.formats import OutputFormat
from stemsmith.config.loading import ConfigSource
from stemsmith.separation.base import BaseSeparator
from stemsmith.separation.chain import as_asked
from stemsmith.separation.ensemble import Ensemble
from stemsmith.separation.ensemble_rule import EnsembleRule
from stemsmith.separation.live import StemStream
from stemsmith.separation.loading import ModelLoader
from stemsmith.separation.naming import DEFAULT_TEMPLATE
from stemsmith.separation.single import SingleModel
from stemsmith.separation.to_files import SeparationOptions, separate_file
from stemsmith.utils.devices import DTYPES, describe_device, pick_device
from stemsmith.utils.errors import UserError, no_effect
from stemsmith.utils.files import PathLike
from stemsmith.utils.hardware import has_fast
from stemsmith.utils.log import log
from stemsmith.utils.own_code import Code, OwnCode

Then: TypeAlias = "Mapping[str, Separator | PathLike] | Iterable[tuple[str, Separator | PathLike]]"


class Separator(SingleModel):
    """Moves `model` to `device` and puts it in eval mode. `stemsmith.load` makes one from a checkpoint.

    `precision` is fp32, bf16 or fp16. By default it is the config's on a GPU, and fp32 elsewhere.
    """

    def separate(
        self,
        audio: ArrayLike | torch.Tensor,
        sample_rate: int | None = None,
        *,
        stems: str | Sequence[str] | None = None,
        extract_instrumental: bool = False,
        exact_sum: bool = False,
        remix: Mapping[str, float] | None = None,
        then: Then = (),
        use_tta: bool = False,
        bigshifts: int = 1,
        progress: bool = False,
    ) -> dict[str, Audio]:
        """Split `(channels, samples)` or `(samples,)` into float32 arrays of the same shape and rate.

        `use_tta` averages a plain, a channel-swapped and an inverted pass; `bigshifts`, that many rotations in time.
        The other options are those of `separate_file`, and the result's keys are the names of its files.
        """
        asked = self._as_asked(then, stems, extract_instrumental, exact_sum, remix)
        return asked.separate(audio, sample_rate, use_tta=use_tta, bigshifts=bigshifts, progress=progress)

    def open_stream(
        self,
        sample_rate: int | None = None,
        *,
        stems: str | Sequence[str] | None = None,
        extract_instrumental: bool = False,
        exact_sum: bool = False,
        remix: Mapping[str, float] | None = None,
        use_tta: bool = False,
    ) -> StemStream:
        """For audio that arrives in blocks. Its stems equal those of `separate`, and lag by the stream's `latency`."""
        asked = self._as_asked((), stems, extract_instrumental, exact_sum, remix)
        return StemStream(asked, self.sample_rate if sample_rate is None else sample_rate, use_tta)

    def separate_file(
        self,
        path: PathLike,
        folder: PathLike,
        *,
        stems: str | Sequence[str] | None = None,
        extract_instrumental: bool = False,
        exact_sum: bool = False,
        remix: Mapping[str, float] | None = None,
        then: Then = (),
        format: str = "wav",
        bitrate: int | str | None = None,
        pcm_type: str | None = None,
        tags: bool = True,
        filename_template: str = DEFAULT_TEMPLATE,
        use_tta: bool = False,
        bigshifts: int = 1,
        progress: Callable[[float], object] | None = None,
    ) -> list[Path]:
        """Stream a file into `<folder>/<its name>/<stem>.wav`, and return those paths. The options are `inference`'s.

        `remix` gives stems a gain in dB. `then` pairs a stem with the separator, or checkpoint, that splits it again.
        `progress` is told the share that is done, and 1.0 last. If it raises before that, no file is written.
        """
        options = SeparationOptions(OutputFormat.choose(format, pcm_type, bitrate), tags, use_tta, bigshifts)
        asked = self._as_asked(then, stems, extract_instrumental, exact_sum, remix)
        return separate_file(asked, path, folder, filename_template, options, progress)

    def _as_asked(
        self,
        then: Then,
        stems: str | Sequence[str] | None,
        extract_instrumental: bool,
        exact_sum: bool,
        remix: Mapping[str, float] | None,
    ) -> BaseSeparator:
        asked, unused = as_asked(
            self,
            then.items() if isinstance(then, Mapping) else then,
            lambda model: model if isinstance(model, Separator) else load(model, device=self.device),
            stems=stems,
            extract_instrumental=extract_instrumental,
            exact_sum=exact_sum,
            remix=remix,
        )
        for line in no_effect(unused):
            log.warning(line)
        return asked


class _EnsembleSeparator(Ensemble, Separator):
    """An ensemble as `load` returns it. It separates as an ensemble, and has the public class and its methods."""


def load(
    checkpoint: PathLike | Sequence[PathLike],
    config: ConfigSource | None = None,
    device: str | torch.device = "auto",
    *,
    model_type: str | None = None,
    edit_model: Code = None,
    overrides: Mapping[str, Any] | None = None,
    adapter: PathLike | None = None,
    precision: str | None = None,
    compile: bool = False,
    ensemble_type: str = "avg_wave",
    ensemble_weights: Sequence[float] | None = None,
) -> Separator:
    """Open a checkpoint file, a run folder's best, a bag of models, or a published model, which is downloaded.

    `config` is needed only for other tools' files. `adapter` is a LoRA adapter that was trained on `checkpoint`.
    `edit_model` is the edit that the run was given. After `train(model=...)`, it is a function that returns that model.
    `precision` and `compile` are for speed, and give way with a warning where the machine cannot.
    A list of checkpoints is an ensemble. The edit goes to those that were trained with one, and the rest to each.
    """
    checkpoints = [checkpoint] if isinstance(checkpoint, (str, os.PathLike)) else list(checkpoint)
    if not checkpoints:
        raise UserError("The list of checkpoints is empty. Give at least one.")
    target, rule = pick_device(device), EnsembleRule.choose(ensemble_type, ensemble_weights, len(checkpoints))
    if adapter and len(checkpoints) > 1:
        raise UserError("An adapter belongs to one checkpoint, not to an ensemble. Merge it first: stemsmith export.")
    if precision in DTYPES and not has_fast(precision, target):
        log.warning(f"{describe_device(target)} would only emulate {precision}, which is slower. Using fp32.")
        precision = "fp32"
    own = OwnCode(model_type, edit_model=edit_model)
    loader = ModelLoader(config, overrides or {}, own, adapter, target, precision, compile, len(checkpoints) > 1)
    first, *others = map(loader.model_or_bag, checkpoints)
    if edit_model is not None and not loader.edited:
        log.warning(*no_effect({"--edit_model": "no model of the ensemble was trained with an edit"}))
    if others:
        return _EnsembleSeparator([first, *others], rule)
    if isinstance(first, Ensemble):
        return _EnsembleSeparator(first.members, first.blend)
    separator = Separator(first.model, first.config, first.device, precision=first.precision)
    separator.checkpoints = first.checkpoints
    return separator
