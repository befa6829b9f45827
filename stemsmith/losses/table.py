"""The one table of losses, with their options and checks. Free of torch; docs/reference/losses.md explains them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from ml_collections import ConfigDict

from stemsmith.data.effects.settings import shortest_chunk
from stemsmith.metrics.table import L1_SNR_FFTS
from stemsmith.models.factory import CUSTOM, has_own_network, spec_for
from stemsmith.models.options import DEFAULT_LOSS_OPTIONS
from stemsmith.utils.errors import UserError, did_you_mean
from stemsmith.utils.fields import (
    Field,
    boolean,
    by_name,
    integer,
    keyword,
    non_negative,
    positive,
    probability,
    setting,
    several,
)
from stemsmith.utils.imports import is_import_path

ADVERSARIAL, DISCRIMINATOR = "adversarial_loss", "discriminator"
STFT_L1_FFTS = 4096, 2048, 1024, 512, 256


@dataclass(frozen=True)
class LossKind:
    code: str | None
    """In this package: a function of `(inputs, config)`, or a class that takes the config and is called on inputs.

    None where a task computes it.
    """
    coef: float = 1.0
    options: Mapping[str, Field] = field(default_factory=dict)
    """Its keys in the `training` section."""
    other_keys: tuple[str, ...] = ()
    """Globs of its keys elsewhere."""
    largest_fft: Callable[[ConfigDict], int] = lambda config: 0
    """A chunk must be longer than half of it."""
    in_msst: bool = True
    by_example: bool = True
    """It is a mean over examples, each of which is scored without the others."""
    help: str = ""
    """Its formula, as Markdown for docs/reference/formulas.md."""

    @property
    def keys(self) -> list[str]:
        return [*(f"training.{key}" for key in self.options), *self.other_keys]


def loss_stft(config: ConfigDict) -> tuple[int, int, int, bool]:
    """The FFT size, hop, window and normalisation of the `spec_` losses. The penalties take the first two."""
    return spec_for(config.training.model_type).loss_options(config.model).get("spec_stft", (4096, 1024, 4096, True))


def _largest_default_fft(config: ConfigDict) -> int:
    options = default_loss_options(config)
    return max(*options["multi_stft_resolutions_window_sizes"], options["stft_n_fft"])


def _lacks_discriminators(earlier: ConfigDict, config: ConfigDict) -> bool:
    """Whether a resumed run restores none, so that their shape may change."""
    return ADVERSARIAL not in loss_coefs(earlier).keys() & loss_coefs(config).keys()


_MASKING = {
    "q": setting(
        probability,
        0.95,
        help="`masked_loss` and `spec_masked_loss` [ignore errors](losses.md#trimming) at or above this quantile.",
    ),
    "coarse_loss_clip": setting(
        boolean,
        True,
        help="If true, the two masked losses [trim](losses.md#trimming) whole examples or channels. If false, "
        "they trim single samples or bins.",
    ),
}
_LOG_WMSE = {
    "bypass_filter": setting(boolean, False, export="if set", help="Turns off the hearing curve of `log_wmse_loss`.")
}
_ADVERSARIAL_OPTIONS = {
    "adversarial_start_step": setting(
        integer(0),
        0,
        export="never",
        help="The optimizer step at which the [adversarial loss](losses.md#the-adversarial-loss) and its "
        "discriminators start. Until then they cost nothing.",
    ),
    "feature_matching_coef": setting(
        non_negative, 1.0, export="never", help="The weight of feature matching within `adversarial_loss`."
    ),
    "discriminator_lr": setting(
        positive, 1e-4, export="never", help="The discriminators' learning rate. It follows the run's schedule."
    ),
    "discriminator_ffts": setting(
        several(integer(16)),
        [512, 1024, 2048],
        export="never",
        resume=_lacks_discriminators,
        help="There is one discriminator for each of these FFT sizes, with a hop of a quarter of the size.",
    ),
    "discriminator_width": setting(
        integer(),
        32,
        export="never",
        resume=_lacks_discriminators,
        help="The number of channels in each layer of a discriminator.",
    ),
}

LOSSES = {
    "default": LossKind(
        "distances:default",
        other_keys=("model.multi_stft_*",),
        largest_fft=_largest_default_fft,
        in_msst=False,
        help="MSST's built-in loss: waveform L1, plus the mean modulus of the error's STFT, summed over several "
        "window sizes. The [`model.multi_stft_*` keys](model-options.md#band-split-models) shape it, and a "
        "family without them uses their defaults.",
    ),
    "snr_loss": LossKind(
        "ratios:snr",
        in_msst=False,
        help="`10 log10((error + f) / (stem + f))` of mean powers, for each stem of each example, where `f` is 1% of "
        "the mixture's power. It is cheap, as it needs no STFT.",
    ),
    "l1_loss": LossKind("distances:l1", help="The mean absolute error."),
    "stft_l1_loss": LossKind(
        "distances:stft_l1",
        largest_fft=lambda _: max(STFT_L1_FFTS),
        in_msst=False,
        help="The L1 of the real and imaginary parts of the error's STFT, summed over five Hann windows from 256 to "
        "4096. Gaborformer's author adds it to `l1_loss`.",
    ),
    "mse_loss": LossKind("distances:mse", help="The mean squared error."),
    "masked_loss": LossKind(
        "distances:masked",
        options=_MASKING,
        by_example=False,
        help="The mean squared error, [trimmed](losses.md#trimming) for each stem across the batch.",
    ),
    "spec_rmse_loss": LossKind(
        "distances:spec_rmse",
        largest_fft=lambda config: loss_stft(config)[0],
        help="For each stem, the RMS of the real and imaginary parts of the error's normalised STFT, with a "
        "rectangular window of 4096.",
    ),
    "spec_masked_loss": LossKind(
        "distances:spec_masked",
        options=_MASKING,
        largest_fft=lambda config: loss_stft(config)[0],
        help="The mean square of those parts, [trimmed](losses.md#trimming) within each example.",
    ),
    "multistft_loss": LossKind(
        "multistft:MultiSTFT",
        1e-3,
        other_keys=("loss_multistft.*",),
        by_example=False,
        help="auraloss's `MultiResolutionSTFTLoss`, whose arguments go in the top-level `loss_multistft` section. It "
        "needs the extra `auraloss`.",
    ),
    "l1_snr_loss": LossKind(
        "ratios:negative_l1_snr",
        help="`10 log10((error + 0.001) / (target + 0.001))` of mean absolute values, over all of an example's stems.",
    ),
    "l1_snr_db_loss": LossKind(
        "ratios:negative_l1_snr_db",
        help="`l1_snr_loss`, plus 0.1 times the gap in dB between the RMS levels of estimate and target. If the "
        "target is above -60 dB and the estimate is quieter, the 0.1 grows, reaching 1 for an estimate at -60 "
        "dB.",
    ),
    "stft_l1_snr_db_loss": LossKind(
        "ratios:negative_stft_l1_snr",
        largest_fft=lambda _: max(L1_SNR_FFTS),
        help="`l1_snr_loss` of the STFT's real part plus that of its imaginary part, averaged over unit-energy Hann "
        "windows of 512, 1024 and 2048. Despite its name, it has no level term.",
    ),
    "multi_l1_snr_db_loss": LossKind(
        "ratios:negative_multi_l1_snr_db",
        largest_fft=lambda _: max(L1_SNR_FFTS),
        help="The mean of `l1_snr_db_loss` and `stft_l1_snr_db_loss`.",
    ),
    "log_wmse_loss": LossKind(
        "perceptual:negative_log_wmse",
        options=_LOG_WMSE,
        help="`4 ln(error / mixture + 1e-8)` of powers, for each channel of each stem, after a hearing curve: a "
        "high-pass at 120 Hz, +2.5 dB around 500 Hz, a +5 dB shelf from 1.5 kHz and a low-pass at 10 kHz.",
    ),
    "fullness_penalty_loss": LossKind(
        "perceptual:fullness_penalty",
        2e-5,
        by_example=False,
        help="The mean dB by which the target exceeds the estimate, over the mel cells where it does. It uses 512 "
        "bands and an FFT of 4096, floored 80 dB under the batch's loudest cell. Add it to another loss.",
    ),
    "bleedless_penalty_loss": LossKind(
        "perceptual:bleedless_penalty",
        2e-5,
        by_example=False,
        help="The same as `fullness_penalty_loss`, but where the estimate exceeds the target.",
    ),
    ADVERSARIAL: LossKind(
        None,
        options=_ADVERSARIAL_OPTIONS,
        in_msst=False,
        help="`(1 - D(estimate))²` for each [discriminator](losses.md#the-adversarial-loss) `D`, plus "
        "`training.feature_matching_coef` times the relative L1 distance between each layer's features of "
        "estimate and target. The discriminators minimise `(1 - D(target))² + D(estimate)²`, by AdamW with "
        "betas 0.8 and 0.99.",
    ),
}
STATELESS_LOSSES = [name for name, kind in LOSSES.items() if kind.code]


def _names(value: Any) -> str | list[str]:
    names = several(keyword)(value)
    return names[0] if len(names) == 1 else names


TRAINING_LOSS_FIELDS = {
    # Names are checked when training starts: a config with one we lack must still separate.
    "loss": setting(
        _names,
        "default",
        help="The name of a [loss](losses.md), or a list of losses to add up. `default` is the default for the "
        "band-split types, Gaborformer, SubRoformer and your own network. The `_experimental` types and all other "
        "families default to `masked_loss`, as in MSST.",
    ),
    "loss_coefs": setting(
        by_name(non_negative),
        export="if set",
        help="The coefficient of each term, as in `{l1_loss: 0.5}`. Built-in losses default to [MSST's "
        "coefficients](formulas.md#losses). A term from your own loss, network or task defaults to 1.",
    ),
    "stem_weights": setting(
        by_name(non_negative),
        export="if set",
        needs=("built-in loss", "several outputs"),
        help="The stems' [relative weights](losses.md#stem-weights-and-absent-stems) in the loss, as in "
        "`{vocals: 2}`. A stem that is not listed has a weight of 1.",
    ),
    **{key: option for kind in LOSSES.values() for key, option in kind.options.items()},
}


def known_coefs(config: ConfigDict) -> dict[str, float]:
    """By the term's name. That of any other term is 1."""
    return {name: kind.coef for name, kind in LOSSES.items()} | _mapping(config, "loss_coefs")


def loss_coefs(config: ConfigDict) -> dict[str, float]:
    """The coefficient of each loss that `training.loss` names, in the order given."""
    coefs = known_coefs(config)
    return {name: coefs.get(name, 1.0) for name in several(keyword)(config.training.loss)}


def stem_weights(config: ConfigDict) -> list[float] | None:
    """A weight for each output, scaled to a mean of 1. None where all are equal."""
    weights = _given_weights(config)
    return [weight / fmean(weights) for weight in weights] if len(set(weights)) > 1 else None


def default_loss_options(config: ConfigDict) -> dict[str, Any]:
    # A custom network's section need not have these keys.
    stated = {key: field.parse(config.model.get(key, field.default)) for key, field in DEFAULT_LOSS_OPTIONS.items()}
    return {"coarse_hops": False} | stated | spec_for(config.training.model_type).loss_options(config.model)


def describe_loss(config: ConfigDict) -> str:
    terms = " + ".join(name if coef == 1 else f"{coef:g} x {name}" for name, coef in loss_coefs(config).items())
    weights = ", ".join(f"{stem} {weight:g}" for stem, weight in _mapping(config, "stem_weights").items())
    return terms + (f", weighing {weights}" if stem_weights(config) else "")


def unused_loss_settings(config: ConfigDict) -> Iterator[tuple[str, str]]:
    """Globs of the keys that only other losses read, each with the reason."""
    used = loss_coefs(config).keys()
    idle = {key for name, kind in LOSSES.items() for key in (f"training.loss_coefs.{name}", *kind.keys)}
    idle -= {key for name in used & LOSSES.keys() for key in (f"training.loss_coefs.{name}", *LOSSES[name].keys)}
    for key in idle:
        if not (config.training.model_type == CUSTOM and key.startswith("model.")):  # It may read that section itself.
            yield key, f"the loss is {' + '.join(used)}"


def check_loss(config: ConfigDict, own_losses: Collection[str] = ()) -> None:
    size_key, size = shortest_chunk(config)
    terms = several(keyword)(config.training.loss)
    as_flags = " ".join(it if it in LOSSES else f"package.module:{it}" for it in terms)
    # The terms that a user's network or task adds are known only once it has run.
    weighted = {} if has_own_network(config) or config.run.own_task else _mapping(config, "loss_coefs")
    for key, names, if_own in (
        ("loss", terms, f"pass --loss {as_flags}. To continue without it, add --set training.loss=default"),
        ("loss_coefs", weighted, "and no longer in use, pass --set training.loss_coefs=null"),
    ):
        for name in (it for it in names if it not in LOSSES and it not in own_losses):
            if is_import_path(name):
                raise UserError(
                    f"training.{key} has {name}, but a config or checkpoint may not name code to import. "
                    "If you trust that code, pass it as --loss."
                )
            advice = did_you_mean(name, [*LOSSES, *own_losses]) or f" Use one of {', '.join(LOSSES)}."
            raise UserError(
                f"training.{key} names {name}, which is not supported.{advice} If it is your own, {if_own}."
            )
    coefs, instruments = loss_coefs(config), config.training.instruments
    if not any(coefs.values()):
        raise UserError(f"The coefficient of {' and '.join(coefs)} is 0, so nothing would be learnt. Raise it.")
    if list(coefs) == [ADVERSARIAL]:
        raise UserError(
            f"{ADVERSARIAL} cannot be the only loss, because it does not keep the estimate close to the target. Use "
            f"--loss default {ADVERSARIAL}"
        )
    for stem in _mapping(config, "stem_weights"):
        if stem.casefold() not in map(str.casefold, instruments):
            advice = did_you_mean(stem, instruments) or f" Use {', '.join(instruments)}."
            raise UserError(f"training.stem_weights names {stem}, which is not in training.instruments.{advice}")
    if not any(_given_weights(config)):
        raise UserError("training.stem_weights is 0 for every output, so nothing would be learnt. Raise one.")
    for name in coefs:
        if name in LOSSES and size <= (reach := LOSSES[name].largest_fft(config) // 2):
            raise UserError(f"{size_key} must be above {reach}, half of the largest window of the loss {name}.")


def _mapping(config: ConfigDict, key: str) -> dict[str, float]:
    return dict((config.training[key] or {}).items())


def _given_weights(config: ConfigDict) -> list[float]:
    given = {stem.casefold(): weight for stem, weight in _mapping(config, "stem_weights").items()}
    target = config.training.target_instrument
    return [given.get(stem.casefold(), 1.0) for stem in ([target] if target else config.training.instruments)]
