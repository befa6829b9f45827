"""What follows from several config keys together, and the combinations that cannot work."""

from typing import Any

from stemsmith.config.model_types import CUSTOM
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import is_null
from stemsmith.utils.log import log

Sections = dict[str, dict[str, Any]]

DEFAULT_CHUNK_SECONDS = 8


def complete(config: Sections) -> None:
    """Fill in the keys that are derived from others, then check the whole."""
    built_in = config["training"]["model_type"] != CUSTOM
    _settle_stems(config["training"])
    if built_in:
        _follow_model(config)
        _check_stft(config["model"])
        _check_blocks(config["model"])
    _settle_audio(config["audio"], config["inference"])
    if config["augmentations"]["loudness_min"] > config["augmentations"]["loudness_max"]:
        raise UserError("augmentations.loudness_min is above augmentations.loudness_max. Swap them.")


def _settle_stems(training: dict[str, Any]) -> None:
    instruments, target = training["instruments"], training["target_instrument"]
    by_folded_name = {name.casefold(): name for name in instruments}
    if len(by_folded_name) < len(instruments):
        raise UserError(f"training.instruments names a stem twice: {instruments}. List each once.")
    if any("," in name for name in instruments):
        raise UserError(f"training.instruments has a comma inside a name. Write [{', '.join(instruments)}].")
    for name in training["stem_files"] or ():
        if name.casefold() not in by_folded_name:
            raise UserError(
                f"training.stem_files has {name}, which is not in training.instruments ({', '.join(instruments)})."
            )
    if target is not None:
        if target.casefold() not in by_folded_name:
            raise UserError(
                f"training.target_instrument is {target}, which is not in training.instruments "
                f"({', '.join(instruments)}). Choose one of those, or null for all."
            )
        training["target_instrument"] = by_folded_name[target.casefold()]


def implied_target(model: dict[str, Any], training: dict[str, Any]) -> str | None:
    """Some published configs have one output, two instruments and no target."""
    instruments = training.get("instruments")
    is_pair = isinstance(instruments, list) and len(instruments) == 2
    has_gap = model.get("num_stems") == 1 and is_null(training.get("target_instrument"))
    return training["instruments"][0] if is_pair and has_gap else None


def _follow_model(config: Sections) -> None:
    audio, model, training = config["audio"], config["model"], config["training"]
    if implied := implied_target(model, training):
        log.warning(
            f"model.num_stems is 1 with no training.target_instrument, so the first instrument, {implied}, is taken "
            "as the target. Set it if these weights give the other."
        )
        training["target_instrument"] = implied
    target = training["target_instrument"]
    outputs = 1 if target else len(training["instruments"])
    if model["num_stems"] not in (None, outputs):
        cause = (
            f"training.target_instrument ({target}) makes one output"
            if target
            else f"training.instruments lists {outputs} and there is no training.target_instrument"
        )
        raise UserError(f"model.num_stems is {model['num_stems']}, but {cause}. Set it to {outputs} or null.")
    model["num_stems"] = outputs

    channels = 2 if model["stereo"] else 1
    if audio["num_channels"] not in (None, channels):
        log.warning(f"audio.num_channels is {audio['num_channels']}, but model.stereo decides: {channels}.")
    audio["num_channels"] = channels
    audio["sample_rate"] = audio["sample_rate"] or model.get("sample_rate")


def _settle_audio(audio: dict[str, Any], inference: dict[str, Any]) -> None:
    audio["num_channels"] = audio["num_channels"] or 2
    audio["sample_rate"] = audio["sample_rate"] or 44100
    audio["chunk_size"] = audio["chunk_size"] or inference["chunk_size"] or DEFAULT_CHUNK_SECONDS * audio["sample_rate"]
    for key, size in ("audio", audio["chunk_size"]), ("inference", inference["chunk_size"]):
        if size is not None and size < max(audio["sample_rate"] // 100, inference["num_overlap"]):
            raise UserError(
                f"{key}.chunk_size is {size}, which is under 10 ms or below inference.num_overlap. "
                f"It counts samples: one second is {audio['sample_rate']}."
            )


def _check_stft(model: dict[str, Any]) -> None:
    n_fft, window, hop = model["stft_n_fft"], model["stft_win_length"], model["stft_hop_length"]
    if window > n_fft:
        raise UserError(f"model.stft_win_length ({window}) exceeds model.stft_n_fft ({n_fft}). Lower it.")
    # The inverse divides by the windows' faint edges, and with less overlap turns a mask's errors into loud clicks.
    if hop > (longest := window * 15 // 16):
        raise UserError(
            f"model.stft_hop_length ({hop}) is too long for model.stft_win_length ({window}) to be inverted. "
            f"It must be below {longest + 1}; up to {window // 2} is usual."
        )
    bins = n_fft // 2 + 1
    if "freqs_per_bands" in model and sum(model["freqs_per_bands"]) != bins:
        raise UserError(
            f"model.freqs_per_bands adds up to {sum(model['freqs_per_bands'])} bins, but model.stft_n_fft "
            f"({n_fft}) gives {bins}. Make the bands add up to {bins}."
        )


def _check_blocks(model: dict[str, Any]) -> None:
    if model["dim_head"] % 2 and not model.get("use_pope"):
        raise UserError(f"model.dim_head is {model['dim_head']}, but rotary embedding needs an even number.")
    if model.get("conv_kernel_size", 1) % 2 == 0:
        raise UserError(f"model.conv_kernel_size is {model['conv_kernel_size']}, but must be odd.")
    if model.get("module_type", "transformer") != "transformer" and model["dim"] % 16:
        raise UserError(f"model.dim is {model['dim']}, but Mamba2's heads need a multiple of 16.")
