"""Checks each module's gradient against the CPU's, with the recipes' chunks and losses, on small networks."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import torch
from ml_collections import ConfigDict
from torch import nn

from stemsmith.checkpoints.lora.layers import Lora
from stemsmith.checkpoints.lora.options import resolve_options
from stemsmith.config.loading import build_model, load_config, recipes
from stemsmith.config.stems import output_stems
from stemsmith.data.batches import Batch
from stemsmith.data.synthetic import compose
from stemsmith.losses.table import STATELESS_LOSSES
from stemsmith.models.factory import MODEL_TYPES
from stemsmith.models.spec import spec_of
from stemsmith.selftest.check import Check, Failed, Figures, NotRun
from stemsmith.selftest.numerics import FIRST_TYPE, tiny_config
from stemsmith.training.finetune.freezing import freeze
from stemsmith.training.gradients.comparison import EXCERPT, Comparison, GradientTrial
from stemsmith.utils.devices import DTYPES
from stemsmith.utils.hardware import has_fast

_REMEDY = "Train in a precision that agrees, or on another device, and report this."


def checks(device: torch.device) -> Iterator[Check]:
    yield Check("gradients", "gradients of the losses", partial(_losses, device), "Use another loss, and report this.")
    for model_type in MODEL_TYPES:
        yield Check("gradients", f"gradients of {model_type}", partial(_network, model_type, device), _REMEDY)


def _losses(device: torch.device) -> tuple[str, Figures]:
    names = [name for name in STATELESS_LOSSES if name != "multistft_loss" or find_spec("auraloss")]
    config = load_config(_as_in_recipe(FIRST_TYPE), {"training.loss": names, "training.target_instrument": "vocals"})
    return _judge({"fp32": GradientTrial(build_model(config), config, _example(config), device).compare_loss()})


def _network(model_type: str, device: torch.device) -> tuple[str, Figures]:
    precisions = [name for name in DTYPES if has_fast(name, device) and (name, device.type) != ("fp32", "cpu")]
    if not precisions:
        raise NotRun("this CPU has only fp32, which is the standard")
    config = _as_in_recipe(model_type)
    example, comparisons = _example(config), dict[str, Comparison]()
    for way, prepare in {"": None, " with a frozen trunk": _freeze_trunk, " under LoRA": _attach_lora}.items():
        model = build_model(config)
        if prepare:
            prepare(model)
        trial = GradientTrial(model, config, example, device, whole=prepare is None)
        comparisons |= {precision + way: trial.compare_network(precision) for precision in precisions}
    return _judge(comparisons)


def _as_in_recipe(model_type: str) -> ConfigDict:
    """The small recipe's network, with the chunk, batch and loss of the full-size one, or else of the first type's.

    A variant that has no recipe gets a tiny network, whose short hop makes it too slow for more than an excerpt.
    """
    if f"{model_type}_small" not in recipes():
        return load_config(tiny_config(model_type), {"audio.chunk_size": EXCERPT})
    full = load_config(model_type if model_type in recipes() else FIRST_TYPE)
    settings = {"training.batch_size": full.training.batch_size, "training.loss": full.training.loss}
    return load_config(f"{model_type}_small", settings | {"audio.chunk_size": full.audio.chunk_size})


def _example(config: ConfigDict) -> Batch:
    samples = config.audio.chunk_size
    song = compose(seed=0, seconds=samples / config.audio.sample_rate + 1)
    sounds = {name: torch.from_numpy(audio[None, :, :samples]) for name, audio in song.items()}
    # A restorer's stem is not in the song. It gets the vocals, and the other instruments are the damage.
    stems = torch.stack([sounds.get(stem, sounds["vocals"]) for stem in output_stems(config)], dim=1)
    return Batch(torch.stack([*sounds.values()]).sum(dim=0), stems)


def _freeze_trunk(model: nn.Module) -> None:
    freeze(model, [spec_of(model).trunk])


def _attach_lora(model: nn.Module) -> None:
    Lora(resolve_options({}, model, [])).attach(model)
    for name, parameter in model.named_parameters():
        if ".lora_B." in name:  # At zero, it would let no gradient through to the first matrix.
            nn.init.normal_(parameter, std=0.01)


def _judge(comparisons: dict[str, Comparison]) -> tuple[str, Figures]:
    for way, comparison in comparisons.items():
        if comparison.faults:
            raise Failed(f"in {way}, {comparison.describe_faults()}")
    figures = {
        f"{way.replace(' ', '_')}_db": round(min(found.decibels.values()), 1) for way, found in comparisons.items()
    }
    return f"the worst part agrees to {min(figures.values()):.0f} dB, where a lost gradient has 0", figures
