"""What a model family tells the rest of the code. Nothing here imports torch, so a config is checked without it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stemsmith.utils.fields import SETTING, Section

if TYPE_CHECKING:
    from ml_collections import ConfigDict
    from torch import Tensor, nn

Shapes = Mapping[str, tuple[int, ...]]
"""A state dict's names and shapes."""
Weights = Mapping[str, "Tensor"]
Sections = dict[str, dict[str, Any]]
"""A config whose fields are parsed, and not yet locked."""

RECOMPUTE = "use_torch_checkpoint"
"""The key of `model` that trades time for memory."""

_OWN_OPTIONS = Section({}, kept=("*",), shared=dict.fromkeys(("*dropout", RECOMPUTE, "multi_stft_*"), SETTING))
_POSITION_TABLES = ("rotary_embed.freqs", "pope_embed.inv_freqs")


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Describes a network's parts, for fine-tuning, LoRA, compiling and sharding.

    A network of your own may have one as its attribute `spec`. Every field is optional.

    - `trunk` names the module that does most of the work. A warm start must load it, and the recipes limit Muon to it.
    - `blocks` holds the class names of the repeated blocks, which are compiled, recomputed and sharded one by one.
    - `heads` names a `ModuleList` with one module for each stem, or a `ModuleDict` keyed by stem. Either is in the
      order of the stems.
    - `stem_axes` is for tensors that output all stems at once. It maps a glob of their names to the axis along which
      every stem has an equal slice.
    - `stem_input_axes` is the same mapping for tensors that take all stems as input. A new stem's slice starts at zero.
    - `stem_rounds` is the number of times that those axes run through all stems. For example, it is 2 where all real
      parts come before all imaginary parts.
    - `lora_targets` holds globs of the layers that get a LoRA adapter by default.
    - `lora_skips` holds globs of the layers to leave out of `lora_targets`.
    """

    trunk: str = ""
    blocks: tuple[str, ...] = ()
    heads: str | None = None
    stem_axes: Mapping[str, int] = field(default_factory=dict)
    stem_input_axes: Mapping[str, int] = field(default_factory=dict)
    stem_rounds: int = 1
    lora_targets: tuple[str, ...] = ("*",)
    lora_skips: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FamilySpec(Spec):
    """One model type. The defaults are those of a user's own network, whose `model` section is free."""

    options: Section = _OWN_OPTIONS
    """The `model` section."""
    msst_section: str = "model"
    """Where MSST keeps them."""
    msst_keys: Mapping[str, str] = field(default_factory=dict)
    """The dotted keys that MSST reads for this type alone, each with the key that it is here."""
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Options that make another network of `tiny`, by name. The contract test runs on each."""
    stems_key: str | None = None
    """The option that follows from the instruments."""
    builds_every_instrument: bool = False
    """With a target, it still has weights for all instruments, and puts out the one."""
    window: str = "fades"
    """The default of `inference.window`."""
    default_loss: str = "default"
    recomputes_itself: bool = False
    """When its attribute `recompute` is true. Else the factory recomputes its `blocks`."""

    def build(self, config: "ConfigDict") -> "nn.Module":
        """Import the network here, and not at the top of the spec's file."""
        raise NotImplementedError

    def tiny(self, channels: int) -> dict[str, Any]:
        """A `model` section that trains in moments, without dropout. The contract test runs on it."""
        raise NotImplementedError

    def of_network(self, model: "ConfigDict") -> "FamilySpec":
        """Where the parameters' names depend on the options."""
        return self

    def settle(self, config: Sections) -> None:
        """Fill in `stems_key`, `audio.num_channels` and whatever else follows. Refuse what cannot be built."""

    def effective_options(self, model: "ConfigDict") -> dict[str, Any]:
        """The options that can say the same in several ways, each in one of them, so that configs compare equal."""
        return {}

    def chunk(self, config: "ConfigDict") -> int | None:
        """The samples to separate at once, where an option says so."""
        return None

    def complete_export(self, exported: Sections, config: "ConfigDict") -> None:
        """Add what MSST and audio-separator need spelt out."""

    def uvr_type(self, config: "ConfigDict") -> str | None:
        """What UVR calls this network. None unless both it and audio-separator build it with the same parameters."""
        return None

    def loss_options(self, model: "ConfigDict") -> dict[str, Any]:
        """What the losses do otherwise for this type, as in MSST.

        Any key of `DEFAULT_LOSS_OPTIONS`, or `coarse_hops`, which keeps that loss's hops to a quarter of a window or
        more, or `spec_stft`, the FFT size, hop, window and normalisation of the `spec_` losses.
        """
        return {}

    def convert_weights(self, weights: Weights, network: "nn.Module", trained: "ConfigDict | None") -> Weights:
        """A file's tensors as the network takes them. A warm start gives the `model` section that they are from."""
        return weights

    def recognises(self, shapes: Shapes) -> bool:
        return False

    def options_in(self, shapes: Shapes) -> dict[str, Any]:
        """The options that are declared `told_by_weights`."""
        return {}

    def traits(self, shapes: Shapes) -> dict[str, object]:
        """The options that can be read off weights which it recognises, causes first. They explain a misfit."""
        return {}

    def unused_settings(self, config: "ConfigDict") -> Iterator[tuple[str, str]]:
        """Globs of the dotted keys that do nothing for this network, with spaces between, and the reason."""
        yield "training.mask_init training.feature_init", "not for this network"


def spec_of(network: object) -> Spec:
    return spec if isinstance(spec := getattr(network, "spec", None), Spec) else Spec()


def is_position_table(name: str) -> bool:
    """Stored with the weights, but never learnt: it follows from a head's size."""
    return name.endswith(_POSITION_TABLES)


def tables_in(network: "nn.Module") -> set[str]:
    """The tensors that are stored but never learnt: those of positions, and what a module lists as `stored_tables`."""
    tables = {name for name in network.state_dict() if is_position_table(name)}
    for path, module in network.named_modules(remove_duplicate=False):
        tables.update(f"{path}.{name}".removeprefix(".") for name in getattr(module, "stored_tables", ()))
    return tables


def has_part(names: Iterable[str], part: str) -> bool:
    return any(part in name for name in names)


def count_matches(shapes: Shapes, pattern: str) -> int:
    """The different values of a pattern's group, such as a layer's number."""
    return len({match[1] for name in shapes if (match := re.match(pattern, name))})
