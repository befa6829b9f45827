"""Makes a new model ready to train: its first weights, its frozen parts and its adapters."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch
from ml_collections import ConfigDict
from torch import Tensor, nn

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.checkpoints.lora.adapter_files import Base, base_fingerprint, read_adapter
from stemsmith.checkpoints.lora.layers import Lora
from stemsmith.checkpoints.lora.options import LORALIB_KEYS, resolve_options
from stemsmith.checkpoints.meaning import require_same_network
from stemsmith.checkpoints.transfer import HeadKeys, belongs_to_stems
from stemsmith.checkpoints.weights import load_weights
from stemsmith.config.loading import trains_lora
from stemsmith.config.stems import network_stems
from stemsmith.models.factory import has_own_network
from stemsmith.models.spec import spec_of, tables_in
from stemsmith.training.finetune.freezing import freeze, frozen_modules
from stemsmith.training.finetune.warm_start import warm_start
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.fields import plain


@dataclass(frozen=True)
class Adapters:
    """A run's LoRA. Checkpoints hold merged weights, so this is what it takes to part the two again."""

    model: nn.Module
    lora: Lora
    base: Base

    def state_dict(self) -> dict[str, Any]:
        tensors = {"weights": self.lora.weights(self.model), "base_weights": self.lora.base_weights(self.model)}
        return {"options": self.lora.options, "base": asdict(self.base), **tensors}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Done by `from_last`, as the optimizer can only be built once the adapters are there."""


@dataclass
class Prepared:
    adapters: Adapters | None = None
    is_exact: bool = True
    """The model is the start checkpoint's, tensor for tensor."""
    report: str = ""
    notes: list[str] = field(default_factory=list)
    has_new_heads: bool = True
    has_new_trunk: bool = True
    """Whether any of those weights began as the config initialises them."""


def from_last(model: nn.Module, last: Checkpoint, config: ConfigDict) -> Prepared:
    load_weights(model, last)
    freeze(model, config.run.freeze_layers or [])
    if (saved := last.extras["training_state"].get("adapters")) is None:
        return Prepared()
    model.load_state_dict(saved["base_weights"], strict=False)
    lora = Lora(saved["options"])
    lora.attach(model)
    lora.load(model, saved["weights"], last.path)
    return Prepared(Adapters(model, lora, Base(**saved["base"])))


def from_start(model: nn.Module, start: Checkpoint | None, config: ConfigDict) -> Prepared:
    if start is None:
        frozen = freeze(model, config.run.freeze_layers or [])
        return Prepared(notes=["With no --start_check_point, the frozen parts stay random."] if frozen else [])
    if config.run.lora_checkpoint_peft:
        return replace(_from_adapter(model, start, config), has_new_heads=False, has_new_trunk=False)

    warm = warm_start(model, start, config)
    prepared = Prepared(None, warm.is_exact and not trains_lora(config), warm.report, list(warm.notes))
    tables = tables_in(model)
    to_learn = [name for name in warm.fresh if name not in tables]
    of_stems = [belongs_to_stems(spec_of(model), name) for name in to_learn]
    prepared.has_new_heads, prepared.has_new_trunk = any(of_stems), not all(of_stems)
    learnt = {name for name, weight in model.named_parameters(remove_duplicate=False) if weight.requires_grad}
    if stuck := sorted(freeze(model, config.run.freeze_layers or []) & learnt & set(warm.fresh)):
        raise UserError(f"--freeze_layers would keep new weights random: {some_of(stuck, 2)}. Freeze less.")
    if trains_lora(config):
        base = Base(start.path.name, base_fingerprint(model, start), warm.heads, warm.keys)
        prepared.adapters = Adapters(model, _new_lora(model, to_learn, config), base)
        if ignored := [key for key in config.lora if key in LORALIB_KEYS]:
            prepared.notes.append(f"LoRA trains through peft, which ignores loralib's {', '.join(ignored)}.")
    return prepared


def _new_lora(model: nn.Module, fresh: list[str], config: ConfigDict) -> Lora:
    """What the base does not supply trains in full, and so travels with the adapter."""
    section = plain(config.lora)
    heads = HeadKeys.of(model)
    places = {name: heads.place_of(name) for name in fresh}
    owners = {name.rpartition(".")[0] if place is None else heads.module(place) for name, place in places.items()}
    if "" in owners:
        loose = next(name for name in fresh if "." not in name)
        raise UserError(
            f"LoRA needs a base with this network's own parameters, such as {loose}. Train in full, or move it into "
            "a module of its own, which then trains beside the adapters."
        )
    listed = section.get("modules_to_save") or []
    section["modules_to_save"] = [*(listed if isinstance(listed, list) else [listed]), *sorted(owners)]
    lora = Lora(resolve_options(section, model, no_adapter=list(frozen_modules(model))))
    lora.attach(model)
    lora.require_effect(model, _trial_mixture(config))
    return lora


def _from_adapter(model: nn.Module, start: Checkpoint, config: ConfigDict) -> Prepared:
    saved = read_adapter(config.run.lora_checkpoint_peft)
    require_same_network(saved.checkpoint if saved.checkpoint.config else start, config)
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    lora, base = saved.attach(model, len(network_stems(config)), start)
    lora.require_effect(model, _trial_mixture(config))
    if trains_lora(config):
        notes = ["The adapter keeps its own settings, so the lora section is ignored."] if len(config.lora) else []
        return Prepared(
            Adapters(model, lora, base), False, f"Continuing with the adapter {saved.checkpoint.path}", notes
        )
    lora.dissolve(model)
    for parameter in trainable:
        parameter.requires_grad_(True)
    freeze(model, config.run.freeze_layers or [])
    return Prepared(
        None,
        False,
        f"Merged the adapter {saved.checkpoint.path}. Without --train_lora_peft, everything that is not frozen trains.",
    )


def _trial_mixture(config: ConfigDict) -> Tensor:
    """Short, as it runs on the CPU. Only our own networks are known to take any length."""
    samples = config.audio.chunk_size if has_own_network(config) else 2048
    return torch.full((1, config.audio.num_channels, samples), 0.1)
