"""Networks that people bring and that we do not build, so that each is refused by its name."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import Section


class Unsupported(NamedTuple):
    name: str
    types: tuple[str, ...] = ()
    """MSST's names for it."""
    keys: tuple[str, ...] = ()
    """Options that only its configs have."""
    parts: tuple[str, ...] = ()
    """Pieces of names that only its checkpoints have."""


# The first that fits gives the name, so one whose marks include another's comes before it.
NETWORKS = [
    Unsupported("TS-BSMamba2", ("ts_bs_mamba2",), ("num_repeat_mask", "num_repeat_map"), ("separator_mask.",)),
    Unsupported("BS-RoFormer's FNO head", keys=("fno",), parts=(".fno_blocks.",)),
    Unsupported("Demucs before version 4", ("demucs", "hdemucs"), parts=(".layers.0.3.lstm.",)),
    Unsupported("Swin-UperNet", ("swin_upernet",), parts=("swin_upernet_model.",)),
    Unsupported(
        "A segmentation network (segm_models or torchseg)",
        ("segm_models", "torchseg"),
        ("encoder_name",),
        ("unet_model.",),
    ),
    Unsupported("The unofficial SCNet", ("scnet_unofficial",), ("bandsplit_ratios",), ("dualpath_blocks.",)),
    Unsupported("SCNet-RoFormer", ("scnet_roformer",), ("conv_expansion",), (".0.1.up_convs.",)),
    Unsupported(
        "A network with dynamic band splitting (dbs_bsrnn, dbs_bs_roformer or dbs_mel_roformer)",
        ("dbs_bsrnn", "dbs_bs_roformer", "dbs_mel_roformer"),
        ("region_configs", "rnn_hidden_size", "coarse_boundaries", "max_shift_bins"),
        ("dechunkers.", "router.to_offsets."),
    ),
    Unsupported(
        "An 'official' RoFormer (bs_roformer_official or mel_roformer_official)",
        ("bs_roformer_official", "mel_roformer_official"),
        ("num_feature",),
        ("multi_band_transform.",),
    ),
    Unsupported("ViT-Mel-RoFormer", ("vit_mel_roformer",), ("n_heads",), ("f_blocks.0.",)),
    Unsupported("MDX23C with a Hartley transform (STHT)", ("experimental_mdx23c_stht",)),
    Unsupported("DTTNet", ("dttnet",), ("bandsequence",), ("bottleneck_block2.bsrnn.",)),
    Unsupported("SubRoformer with another front end", parts=("cnn_encoder.", "global_frontend.", "stft_transform.w")),
]
_SWIN_UPERNET_KEYS = {"act", "num_channels", "num_subbands"}
"""Its whole `model` section. MDX23C has them all, but MSST needs more keys to build that."""


def refuse_type(model_type: object) -> None:
    _refuse(it for it in NETWORKS if model_type in it.types)


def refuse_config(config: Mapping[str, Any], options: Section | None, is_typed: bool) -> None:
    """`options` are those of the type that was named. `is_typed` also holds where weights tell the type."""
    sections = [section for name in ("model", "kwargs") if isinstance(section := config.get(name), Mapping)]
    keys = {key for section in sections for key, value in section.items() if value}
    foreign = {key for key in keys if not (options and options.knows(key))}
    _refuse(network for network in NETWORKS if foreign.intersection(network.keys))
    if not is_typed and keys == _SWIN_UPERNET_KEYS:
        raise UserError(
            "Swin-UperNet is not supported, and this model section is that network's. For an MDX23C with these "
            "options, give --model_type mdx23c."
        )


def refuse_weights(names: Iterable[str]) -> None:
    joined = "".join(f" {name}" for name in names)  # so that a piece can ask for the start of a name
    _refuse(it for it in NETWORKS if any(part in joined for part in it.parts))


def _refuse(found: Iterable[Unsupported]) -> None:
    for network in found:
        raise UserError(f"{network.name} is not supported. `stemsmith models` lists published models that are.")
