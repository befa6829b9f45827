"""The losses' names, config keys and checks, without torch. docs/losses.md explains them."""

from statistics import fmean
from typing import Any

from ml_collections import ConfigDict

from stemsmith.config.model_types import LOSS_FIELDS
from stemsmith.data.augment.plan import shortest_chunk
from stemsmith.utils.errors import UserError, did_you_mean
from stemsmith.utils.fields import Field, boolean, by_name, keyword, non_negative, probability, several

OWN_LOSSES = ("default", "snr_loss")
"""The names that MSST's `--loss` does not take."""

DEFAULT_COEFS = {
    **dict.fromkeys(OWN_LOSSES, 1.0),
    "l1_loss": 1.0,
    "mse_loss": 1.0,
    "masked_loss": 1.0,
    "spec_rmse_loss": 1.0,
    "spec_masked_loss": 1.0,
    "multistft_loss": 1e-3,
    "l1_snr_loss": 1.0,
    "l1_snr_db_loss": 1.0,
    "stft_l1_snr_db_loss": 1.0,
    "multi_l1_snr_db_loss": 1.0,
    "log_wmse_loss": 1.0,
    "fullness_penalty_loss": 2e-5,
    "bleedless_penalty_loss": 2e-5,
}

SPEC_FFT = 4096
L1_SNR_FFTS = (512, 1024, 2048)


def _names(value: Any) -> str | list[str]:
    names = several(keyword)(value)
    return names[0] if len(names) == 1 else names


TRAINING_LOSS_FIELDS = {
    # Names are checked when training starts: a config with one we lack must still separate.
    "loss": Field(_names, "default"),
    "loss_coefs": Field(by_name(non_negative)),
    "stem_weights": Field(by_name(non_negative)),
    "q": Field(probability, 0.95),
    "coarse_loss_clip": Field(boolean, True),
    "bypass_filter": Field(boolean, False),
}


def loss_coefs(config: ConfigDict) -> dict[str, float]:
    """The coefficient of each loss in use, in the order given."""
    coefs = DEFAULT_COEFS | _mapping(config, "loss_coefs")
    return {name: coefs[name] for name in several(keyword)(config.training.loss)}


def stem_weights(config: ConfigDict) -> list[float] | None:
    """A weight for each output, scaled to a mean of 1. None where all are equal."""
    weights = _given_weights(config)
    return [weight / fmean(weights) for weight in weights] if len(set(weights)) > 1 else None


def default_loss_options(config: ConfigDict) -> dict[str, Any]:
    # A custom network's section need not have these keys.
    return {key: field.parse(config.model.get(key, field.default)) for key, field in LOSS_FIELDS.items()}


def describe_loss(config: ConfigDict) -> str:
    terms = " + ".join(name if coef == 1 else f"{coef:g} x {name}" for name, coef in loss_coefs(config).items())
    weights = ", ".join(f"{stem} {weight:g}" for stem, weight in _mapping(config, "stem_weights").items())
    return terms + (f", weighing {weights}" if stem_weights(config) else "")


def check_loss(config: ConfigDict) -> None:
    size_key, size = shortest_chunk(config)
    for key, names in ("loss", several(keyword)(config.training.loss)), ("loss_coefs", _mapping(config, "loss_coefs")):
        for name in names:
            if name not in DEFAULT_COEFS:
                advice = did_you_mean(name, DEFAULT_COEFS) or f" Use one of {', '.join(DEFAULT_COEFS)}."
                raise UserError(f"training.{key} names {name}, which is not supported.{advice}")
    coefs, instruments = loss_coefs(config), config.training.instruments
    if not any(coefs.values()):
        raise UserError(f"The coefficient of {' and '.join(coefs)} is 0, so nothing would be learnt. Raise it.")
    for stem in _mapping(config, "stem_weights"):
        if stem.casefold() not in map(str.casefold, instruments):
            advice = did_you_mean(stem, instruments) or f" Use {', '.join(instruments)}."
            raise UserError(f"training.stem_weights names {stem}, which is not in training.instruments.{advice}")
    if not any(_given_weights(config)):
        raise UserError("training.stem_weights is 0 for every output, so nothing would be learnt. Raise one.")
    for name in coefs:
        if size <= (reach := _largest_reflected_fft(name, config) // 2):
            raise UserError(f"{size_key} must be above {reach}, half of the largest window of the loss {name}.")


def _mapping(config: ConfigDict, key: str) -> dict[str, float]:
    return dict((config.training[key] or {}).items())


def _given_weights(config: ConfigDict) -> list[float]:
    given = {stem.casefold(): weight for stem, weight in _mapping(config, "stem_weights").items()}
    target = config.training.target_instrument
    return [given.get(stem.casefold(), 1.0) for stem in ([target] if target else config.training.instruments)]


def _largest_reflected_fft(name: str, config: ConfigDict) -> int:
    if name == "default":
        options = default_loss_options(config)
        return max(*options["multi_stft_resolutions_window_sizes"], options["stft_n_fft"])
    if name in ("stft_l1_snr_db_loss", "multi_l1_snr_db_loss"):
        return max(L1_SNR_FFTS)
    return SPEC_FFT if name in ("spec_rmse_loss", "spec_masked_loss") else 0
