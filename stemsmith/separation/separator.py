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
    """A model that is ready to separate audio. `stemsmith.load` makes one from a checkpoint.

    The constructor moves `model` to `device` and puts it in eval mode. `precision` is fp32, bf16 or fp16. By default it
    is the config's on a GPU, and fp32 elsewhere.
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
        """Separate audio in memory, and return a dict from each stem's name to a float32 array.

        `audio` has the shape `(channels, samples)` or `(samples,)`, and each stem has the same shape and sample rate.
        `sample_rate` is that of `audio`, and defaults to the model's.

        - `stems` chooses which stems to return. A name such as `no_bass` means the song without that stem.
        - `extract_instrumental` adds the input minus the vocals.
        - `exact_sum` makes the stems add up to the input.
        - `remix` maps stems to gains in dB, and asks for the song remixed with those gains.
        - `then` pairs a stem with the separator, or the checkpoint, that separates it again.
        - `use_tta` averages a plain, a channel-swapped and an inverted pass.
        - `bigshifts` averages that many passes, each over the audio rotated in time.
        - `progress` shows a progress bar.

        The dict's keys are the names that `separate_file` gives to its files.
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
        """Return a `StemStream`, which separates audio that arrives in blocks.

        Its stems equal those of `separate`, and lag behind the input by up to the stream's `latency`, in samples.
        """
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
        """Separate a file into `<folder>/<file name>/<stem>.wav`, and return the paths that were written.

        The audio is streamed, so it need not fit in memory. The options are those of `separate`, and the output flags
        of `stemsmith inference`.

        Here `progress` is a function, which is called with the fraction that is done, and finally with 1.0. If it
        raises an exception before that last call, no file is written.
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
    """Load a model, and return a `Separator`.

    - `checkpoint` is a checkpoint file, a run folder (for its best checkpoint), a bag of models, or the name of a
      published model, which is downloaded. A list of these loads an ensemble, whose estimates are combined by
      `ensemble_type` and `ensemble_weights`.
    - `config` is needed only for files that other tools wrote. `overrides` maps dotted config keys to new values.
    - `adapter` is a LoRA adapter that was trained on `checkpoint`. An ensemble cannot take one.
    - `edit_model` is the function that edited the network in training. For a run of `train(model=...)`, give a function
      that returns that model.
    - `precision` and `compile` can make separation faster. Where the machine does not support them, they fall back to
      fp32 and to the uncompiled network, with a warning.

    In an ensemble, `edit_model` applies only to the models that were trained with an edit. The other options apply to
    every model.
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
