"""Options and checks that families share. Free of torch."""

from collections.abc import Iterable
from typing import Any

from stemsmith.models.spec import Sections
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import Field, boolean, integer, non_negative, setting, several
from stemsmith.utils.log import log


class Help:
    """The help of options that several families have, often under different keys."""

    RECOMPUTE = "Recompute activations in the backward pass, which saves memory and costs time."
    CHANNELS = "The number of audio channels: 2 for stereo, or 1 for mono."
    STEMS = (
        "The number of outputs. If left out, it is 1 with a `target_instrument`, and otherwise the number of "
        "instruments."
    )
    SOURCES = (
        "One name for each output. Only their number counts, as `training.instruments` names the outputs. If "
        "left out, it follows from the instruments and the target."
    )
    FFT = "The FFT size of the STFT."
    WINDOW = "The length of the STFT's window, in samples. It must not exceed the FFT size."
    HOP = "The STFT's hop, in samples. It must be at most 15/16 of the window, or the inverse would click."
    NORMALIZED = "Normalise the STFT."
    HEADS = "The number of attention heads."
    ATTENTION_DROPOUT = "The dropout rate in attention."
    FEED_FORWARD_DROPOUT = "The dropout rate in the feed-forward layers."
    FEED_FORWARD = "The hidden width of the feed-forward layers, as a multiple of a token's width."
    CONVOLUTION = "The hidden width of each block's convolution module, as a multiple of a token's width."


DEFAULT_LOSS_OPTIONS = {
    "multi_stft_resolution_loss_weight": setting(
        non_negative, 1.0, help="The weight of the STFT term in the [default loss](formulas.md#losses)."
    ),
    "multi_stft_resolutions_window_sizes": setting(
        several(integer(), tuple),
        (4096, 2048, 1024, 512, 256),
        help="The window sizes that the default loss sums over, in samples.",
    ),
    "multi_stft_hop_size": setting(
        integer(),
        147,
        help="The hop of the default loss's STFTs, in samples. `mel_band_conformer` raises it to at least a "
        "quarter of each window.",
    ),
    "multi_stft_normalized": setting(boolean, False, help="Normalise the default loss's STFTs."),
    "stft_n_fft": Field(
        integer(2), 2048, help="The FFT size of the STFT. It is also the smallest FFT size of the default loss."
    ),
}
"""Those of the loss `default`. MSST keeps them in the `model` section."""

Rules = Iterable[tuple[str, bool, str]]
"""An option, whether it is right, and what is wanted of it. A rule may rely on those before it."""


def check_rules(model: dict[str, Any], rules: Rules) -> None:
    for key, holds, wanted in rules:
        if not holds:
            raise UserError(f"model.{key} is {model[key]}, but {wanted}.")


def settle_outputs(config: Sections, key: str, stated: int | None) -> list[str]:
    """The stems that the network puts out. `stated` is their number according to `model.<key>`."""
    training = config["training"]
    instruments = training["instruments"]
    if stated == 1 and len(instruments) == 2 and not training["target_instrument"]:  # as in some published configs
        log.warning(
            f"model.{key} gives one output and there is no training.target_instrument, so the first instrument, "
            f"{instruments[0]}, is taken as the target. Set it if these weights give the other."
        )
        training["target_instrument"] = instruments[0]
    outputs = [target] if (target := training["target_instrument"]) else instruments
    if stated not in (None, len(outputs)):
        cause = (
            f"training.target_instrument ({target}) makes one output"
            if target
            else f"training.instruments lists {len(outputs)} and there is no training.target_instrument"
        )
        raise UserError(f"model.{key} is {config['model'][key]}, but {cause}. Make them agree, or set it to null.")
    return outputs


def settle_channels(config: Sections, key: str, channels: int) -> None:
    if (stated := config["audio"]["num_channels"]) not in (None, channels):
        log.warning(f"audio.num_channels is {stated}, but model.{key} takes precedence, and gives {channels}.")
    config["audio"]["num_channels"] = channels


def check_stft(model: dict[str, Any], fft_key: str, window_key: str, hop_key: str) -> None:
    n_fft, window, hop = model[fft_key], model[window_key], model[hop_key]
    if window > n_fft:
        raise UserError(f"model.{window_key} ({window}) exceeds model.{fft_key} ({n_fft}). Lower it.")
    # The inverse divides by the windows' faint edges, and with less overlap turns a mask's errors into loud clicks.
    if hop > (longest := window * 15 // 16):
        raise UserError(
            f"model.{hop_key} ({hop}) is too long for model.{window_key} ({window}) to be inverted. "
            f"It must be below {longest + 1}; up to {window // 2} is usual."
        )


def initial_mask(training: Any) -> float | None:
    """The real number at which `training.mask_init` starts every mask. None leaves them random."""
    return {"even": 1 / len(training.instruments), "input": 1.0}.get(training.mask_init)


def count_chunk_in_frames(exported: Sections, config: Any, hop: int) -> None:
    """That is how audio-separator reads it from an export."""
    exported["inference"]["dim_t"] = (config.inference.chunk_size or config.audio.chunk_size) // hop + 1
