"""What follows from several config keys together, and the combinations that cannot work."""

from typing import Any

from stemsmith.models.factory import spec_for
from stemsmith.models.spec import Sections
from stemsmith.utils.errors import UserError

DEFAULT_CHUNK_SECONDS = 8


def complete(config: Sections) -> None:
    """Fill in the keys that are derived from others, then check the whole."""
    _settle_stems(config["training"])
    spec_for(config["training"]["model_type"]).settle(config)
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
