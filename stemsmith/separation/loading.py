"""From a checkpoint, or a bag of them, to networks that are ready to separate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from ml_collections import ConfigDict
from torch import nn

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.checkpoints.identity import Identity
from stemsmith.checkpoints.meaning import changes_between, require_same_meaning, require_same_network
from stemsmith.checkpoints.weights import load_weights
from stemsmith.config.loading import ConfigSource, separation_chunk
from stemsmith.config.stems import network_stems
from stemsmith.models.compiling import compile_blocks
from stemsmith.models.edits import GIVEN_MODEL, edit_named_in
from stemsmith.models.factory import CUSTOM, build_network
from stemsmith.published.bags import read_bag
from stemsmith.published.opening import config_for, open_model, trained_config
from stemsmith.separation.ensemble import Ensemble
from stemsmith.separation.single import SingleModel
from stemsmith.utils.devices import describe_device
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike
from stemsmith.utils.imports import is_import_path
from stemsmith.utils.log import log
from stemsmith.utils.own_code import OwnCode, name_of


@dataclass
class ModelLoader:
    """The arguments of `load` that apply to each of its checkpoints."""

    config: ConfigSource | None
    overrides: Mapping[str, Any]
    own: OwnCode
    adapter: PathLike | None
    device: torch.device
    precision: str | None
    compile: bool
    is_ensemble: bool
    edited: list[nn.Module] = field(default_factory=list)
    """The networks that the edit has made so far."""

    def model_or_bag(self, location: PathLike) -> SingleModel | Ensemble:
        if (bag := read_bag(location)) is None:
            return self._model(location)
        locations = [bag.only_member()] if self.adapter else bag.members
        members = [self._model(member) for member in locations]
        for member in members:
            if bag.segment and not member.config.inference.chunk_size:
                longest = int(bag.segment * member.sample_rate)
                member.config.inference.chunk_size = min(longest, separation_chunk(member.config))
        return members[0] if len(members) == 1 else Ensemble.of_bag(bag, members)

    def _model(self, location: PathLike) -> SingleModel:
        stored, saved, described = open_model(location, self.adapter)
        # Another config must not hide that these weights need an edit.
        needed = {"training.own_edit": name} if (name := edit_named_in(described.config)) else {}
        config = config_for(described, self.config, self.own.model_type, {**needed, **self.overrides})
        model = self._network(config, described)
        if saved:
            require_same_network(described, config)
            lora, _ = saved.attach(model, len(network_stems(config)), stored)
            lora.dissolve(model)
        else:
            load_weights(model, stored)
            require_same_meaning(stored, config)
            trained = trained_config(stored) if self.overrides and self.config is None else None
            if trained and (changes := changes_between(trained[0], config)):
                log.warning(f"{trained[1]} describes these weights differently ({changes}), so the stems may be wrong.")
        separator = SingleModel(model, config, self.device, precision=self.precision)
        separator.checkpoints = [Identity.of(file) for file in (stored, saved and saved.checkpoint) if file]
        if self.compile:
            compile_blocks(model, self.device)
        what = f"{stored.path} ({config.training.model_type})" + (f" with {saved.checkpoint.path}" if saved else "")
        log.info(f"Loaded {what} on {describe_device(self.device)}, in {separator.precision}.")
        return separator

    def _network(self, config: ConfigDict, checkpoint: Checkpoint) -> nn.Module:
        """An ensemble may have plain members beside edited ones, so there the edit goes to those that need it."""
        trained_with = config.training.own_edit
        lacks_class = config.training.model_type == CUSTOM and not is_import_path(self.own.model_type or "")
        needs_edit = trained_with or lacks_class
        if self.own.edit_model is None or (self.is_ensemble and not needs_edit):
            return build_network(config, OwnCode(self.own.model_type))
        given = name_of(self.own.edit_model)
        if trained_with and trained_with != given and not {trained_with, given} & {GIVEN_MODEL, "lambda"}:
            log.warning(f"{checkpoint.path} was trained with {trained_with}, not {given}, so the stems may be wrong.")
        if not needs_edit:
            config.training.own_edit = given  # An export of this network then asks for the edit too.
        network = build_network(config, self.own)
        if any(set(network.parameters()) & set(earlier.parameters()) for earlier in self.edited):
            raise UserError(
                f"--edit_model {given} gives several models the same parameters, which can hold only one checkpoint's "
                "weights. Let it build its modules anew at each call."
            )
        self.edited.append(network)
        return network
