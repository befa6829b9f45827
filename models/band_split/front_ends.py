"""What lies around the trunk: the STFT or the Gabor transform, and the merging of frames. Free of torch."""

from collections.abc import Iterator, Mapping
from typing import Any

from stemsmith.models.blocks.gabor_layout import PUBLISHED, PUBLISHED_LENGTH, GaborLayout, gabor_layout
from stemsmith.models.options import Help, check_stft
from stemsmith.models.spec import Sections, Shapes
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import Field, integer, keyword
from stemsmith.utils.log import log

WINDOW_HELP, HOP_HELP = (f"{it} It has no effect with a Gabor front end." for it in (Help.WINDOW, Help.HOP))
OPTIONS = {
    "frontend": Field(
        keyword,
        help="The transform in front of the network: `stft`, `gabor` or the [name of a Gabor "
        "transform](models.md#front-ends-and-merged-frames). If left out, it is `gabor` for Gaborformer and "
        "`stft` for the other types.",
    ),
    "merge_frames": Field(
        integer(1, 64),
        help="Merge this many frames into one token before the trunk, as SubRoformer does. A gated skip connection "
        "restores the detail afterwards. If left out, no frames are merged.",
    ),
}


def settle(config: Sections, default: str = "stft") -> None:
    """What asks for nothing beyond MSST's network stays out of the config, so that MSST can read an export."""
    model = config["model"]
    name = model["frontend"] or default
    model["frontend"] = PUBLISHED if name == "gabor" else name
    if layout_of(model, config["audio"]["sample_rate"] or 44100) is None:
        check_stft(model, "stft_n_fft", "stft_win_length", "stft_hop_length")
    if model["frontend"] == default == "stft":
        del model["frontend"]
    if model["merge_frames"] in (None, 1):
        del model["merge_frames"]


def effective_options(model: Mapping[str, Any]) -> dict[str, Any]:
    return {"frontend": model.get("frontend", "stft"), "merge_frames": model.get("merge_frames", 1)}


def warn_of_export(model: Mapping[str, Any]) -> None:
    if keys := [f"model.{key}" for key in OPTIONS if key in model]:
        log.warning(f"MSST and audio-separator cannot run this export, as they have no {' or '.join(keys)}.")


def is_gabor(model: Mapping[str, Any]) -> bool:
    return model.get("frontend", "stft") != "stft"


def layout_of(model: Mapping[str, Any], rate: int) -> GaborLayout | None:
    """None for the STFT."""
    if not is_gabor(model):
        return None
    try:
        return gabor_layout(model["frontend"], rate, model.get("length", PUBLISHED_LENGTH))
    except ValueError as wanted:
        raise UserError(f"model.frontend is {model['frontend']}, but {wanted}.") from None


def unused_settings(model: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if is_gabor(model):
        keys = "model.stft_hop_length model.stft_win_length model.stft_normalized model.zero_dc"
        yield keys, "model.frontend is a Gabor transform, whose name gives its windows and its hop"


def traits(shapes: Shapes) -> dict[str, object]:
    merging = shapes.get("frame_merging.down.weight", ())
    return {"model.merge_frames": merging[2] if len(merging) == 4 else 1}
