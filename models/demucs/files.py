"""Demucs' own files, which hold a class and its arguments beside the weights. The class is never imported."""

import json
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from stemsmith.models.unsupported import refuse_type
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import Section, integer

_CLASS = "demucs.htdemucs.HTDemucs"
_OLDER = {"demucs.hdemucs.HDemucs": "hdemucs", "demucs.demucs.Demucs": "demucs"}
_POSITIONAL = ("sources", "audio_channels", "channels")


def _fraction(*parts: Any) -> Fraction:
    """From two numbers, or as older Pythons pickle it, one text. `Fraction` itself would compute `1e999999999`."""
    return Fraction(*map(int, "/".join(map(str, parts)).split("/")))


STAND_INS: dict[str, Any] = {name: type(name, (), {}) for name in (_CLASS, *_OLDER)} | {"fractions.Fraction": _fraction}


def config_in(header: Mapping[str, Any], options: Section) -> dict[str, Any] | None:
    """From what a `.th` holds beside `state`, or from a `.safetensors` file's metadata."""
    if not header.keys() >= {"klass", "args", "kwargs"}:
        return None
    if (name := getattr(header["klass"], "__name__", header["klass"])) != _CLASS:
        refuse_type(_OLDER.get(name))
        raise UserError(f"It names code ({name!s:.80}) that is not HTDemucs, so it is refused, and nothing was run.")
    positional, named = (json.loads(it) if isinstance(it, str) else it for it in (header["args"], header["kwargs"]))
    given = dict(zip(_POSITIONAL, positional, strict=False)) | dict(named)
    rate, seconds = integer()(given.get("samplerate", 44100)), given.get("segment", 10)
    if isinstance(seconds, dict):
        seconds = _fraction(seconds["numerator"], seconds["denominator"])
    if not isinstance(seconds, (int, float, Fraction)):
        raise TypeError("its segment is not a number")
    # Demucs too drops the arguments that its class no longer has.
    model = {"use_train_segment": True} | {key: it for key, it in given.items() if options.knows(key)}
    return {
        "audio": {"sample_rate": rate},
        "model": model | {"segment": int(seconds * rate) / rate},
        "training": {"model_type": "htdemucs", "instruments": given["sources"], "loss": "l1_loss"},
        "inference": {"normalize": True, "window": "triangle", "num_overlap": 4 / 3},
    }
