"""The `model` section of each model type, and how to tell which type a config is for."""

from collections.abc import Collection

from stemsmith.utils.errors import UserError, did_you_mean, some_of
from stemsmith.utils.fields import (
    REQUIRED,
    Field,
    Section,
    boolean,
    choice,
    fraction,
    integer,
    non_negative,
    several,
)

CHANGE_NO_WEIGHTS = ("*dropout", "use_torch_checkpoint", "multi_stft_*")
"""Keys of `model` under whose other values the weights mean the same."""

CUSTOM = "custom"
"""What a config says in place of an import path, which only the caller may name."""

DEFAULT_BANDS = (2,) * 24 + (4,) * 12 + (12,) * 8 + (24,) * 8 + (48,) * 8 + (128, 129)

LOSS_FIELDS = {
    "multi_stft_resolution_loss_weight": Field(non_negative, 1.0),
    "multi_stft_resolutions_window_sizes": Field(several(integer(), tuple), (4096, 2048, 1024, 512, 256)),
    "multi_stft_hop_size": Field(integer(), 147),
    "multi_stft_normalized": Field(boolean, False),
    "stft_n_fft": Field(integer(2), 2048),
}
_EVERY_TYPE = {
    "dim": Field(integer(), REQUIRED),
    "depth": Field(integer(), REQUIRED),
    "stereo": Field(boolean, False),
    "num_stems": Field(integer()),
    "heads": Field(integer(), 8),
    "dim_head": Field(integer(), 64),
    "attn_dropout": Field(fraction, 0.0),
    "ff_dropout": Field(fraction, 0.0),
    "mask_estimator_depth": Field(integer(), 2),
    "use_torch_checkpoint": Field(boolean, False),
    "stft_hop_length": Field(integer(), 512),
    "stft_win_length": Field(integer(2), 2048),
    "stft_normalized": Field(boolean, False),
    **LOSS_FIELDS,
}
_FIXED_BANDS = {"freqs_per_bands": Field(several(integer(), tuple), DEFAULT_BANDS)}
_MEL_BANDS = {
    "num_bands": Field(integer(2), 60),
    "sample_rate": Field(integer(), 44100),
    "attn_dropout": Field(fraction, 0.1),
    "ff_dropout": Field(fraction, 0.1),
    "mask_estimator_depth": Field(integer(), 1),
}
_NOT_MAMBA = {
    "mlp_expansion_factor": Field(integer(), 4),
    "skip_connection": Field(boolean, False),
    "zero_dc": Field(boolean, True),
}
_ROFORMER = {
    "time_transformer_depth": Field(integer(0), 2),
    "freq_transformer_depth": Field(integer(0), 2),
    "linear_transformer_depth": Field(integer(0), 0),
    "use_pope": Field(boolean, False),
    **_NOT_MAMBA,
}
_CONFORMER = {
    "time_conformer_depth": Field(integer(0), 2),
    "freq_conformer_depth": Field(integer(0), 2),
    "linear_conformer_depth": Field(integer(0), 0),
    "ff_mult": Field(integer(), 4),
    "conv_expansion_factor": Field(integer(), 2),
    "conv_kernel_size": Field(integer(), 31),
    "conv_dropout": Field(fraction),
    **_NOT_MAMBA,
}
_MAMBA = {
    "module_type": Field(choice("transformer", "mamba2", "mamba2-roformer"), "transformer"),
    "time_module_depth": Field(integer(0), 1),
    "freq_module_depth": Field(integer(0), 1),
    "mamba_gmlp": Field(boolean, False),
}
_DEAD = ("flash_attn", "sage_attention", "dim_freqs_in")
_DEAD_MEL = (*_DEAD, "match_input_audio_length")

# Where a config fits several types, the first wins.
MODEL_TYPES = {
    "bs_roformer": Section(_EVERY_TYPE | _FIXED_BANDS | _ROFORMER, dead=_DEAD),
    "mel_band_roformer": Section(_EVERY_TYPE | _MEL_BANDS | _ROFORMER, dead=_DEAD_MEL),
    "bs_conformer": Section(_EVERY_TYPE | _FIXED_BANDS | _CONFORMER, dead=_DEAD),
    "mel_band_conformer": Section(_EVERY_TYPE | _MEL_BANDS | _CONFORMER, dead=_DEAD_MEL),
    "bs_mamba2": Section(_EVERY_TYPE | _FIXED_BANDS | _MAMBA, dead=_DEAD),
}
_ON_OFFER = f"The types are {', '.join(MODEL_TYPES)}, or --model_type package.module:Class for your own."


def is_import_path(model_type: str) -> bool:
    return ":" in model_type


def choose_type(keys: Collection[str], asked: str | None, stated: str | None, hint: str | None) -> str:
    """The type for a `model` section: as the caller asked, as its config states, or by its keys.

    `hint`, the type that some weights suggest, settles it where the keys fit several.
    """
    if asked and is_import_path(asked):
        return CUSTOM
    if stated and is_import_path(stated):
        raise UserError(
            f"training.model_type is {stated!r}, but a config or checkpoint may not name code to import. "
            "If you trust that code, pass it as --model_type."
        )
    named = asked or stated
    if named == CUSTOM:
        return CUSTOM
    if named and named not in MODEL_TYPES:
        raise UserError(f"The model type {named} is not supported.{did_you_mean(named, MODEL_TYPES)} {_ON_OFFER}")
    if asked and stated and asked != stated:
        raise UserError(f"--model_type is {asked}, but this config is for {stated}. Leave --model_type out.")

    strangers = {name: [key for key in keys if not kind.knows(key)] for name, kind in MODEL_TYPES.items()}
    closest = min(strangers, key=lambda name: (len(strangers[name]), name != (named or hint)))
    if named and strangers[named] and not strangers[closest]:
        raise UserError(
            f"{named} has no option {some_of(strangers[named])}: this config fits {closest}. "
            f"Use --model_type {closest}."
        )
    if not named and len(strangers[closest]) > len(keys) / 2:
        raise UserError(f"The model section ({some_of(strangers[closest])}) fits no type here. {_ON_OFFER}")
    return named or closest
