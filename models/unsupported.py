"""Networks that people bring and that we do not build, so that each is refused by its name."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from stemsmith.utils.errors import UserError


class Unsupported(NamedTuple):
    name: str
    types: tuple[str, ...] = ()
    """MSST's names for it."""
    keys: tuple[str, ...] = ()
    """Options that only its configs have."""
    parts: tuple[str, ...] = ()
    """Pieces of names that only its checkpoints have."""


_ALL = [
    Unsupported("BandIt", ("bandit", "bandit_v2"), ("band_specs", "n_sqm_modules"), (".norm_fc_modules.",)),
    Unsupported("Apollo", ("apollo",), ("feature_dim",), (".band_net.",)),
    Unsupported("BS-RoFormer's FNO head", parts=(".fno_blocks.",)),
    Unsupported("Demucs before version 4", ("demucs", "hdemucs"), parts=(".dconv.layers.0.3.lstm.",)),
    Unsupported(
        "A segmentation network",
        ("segm_models", "torchseg", "swin_upernet"),
        ("encoder_name",),
        ("unet_model.", "swin_upernet_model."),
    ),
]


def refuse_type(model_type: object) -> None:
    _refuse(it for it in _ALL if model_type in it.types)


def refuse_config(config: Mapping[str, Any]) -> None:
    sections = [it for name in ("model", "kwargs") if isinstance(it := config.get(name), Mapping)]
    _refuse(it for it in _ALL if any(key in section for key in it.keys for section in sections))


def refuse_weights(names: Iterable[str]) -> None:
    joined = " ".join(names)
    _refuse(it for it in _ALL if any(part in joined for part in it.parts))


def _refuse(found: Iterable[Unsupported]) -> None:
    for network in found:
        raise UserError(f"{network.name} is not supported. `stemsmith models` lists published models that are.")
