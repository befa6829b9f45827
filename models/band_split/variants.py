"""The RoFormer variants' options, and how weights tell them. Free of torch."""

import re
from functools import partial
from typing import Any

from stemsmith.models.options import Rules
from stemsmith.models.spec import Shapes, count_matches, has_part
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import Field, boolean, choice, integer

VALUE_RESIDUALS = "use_value_residual_learning"
# As in published configs, an export leaves it to the weights to tell these.
_head_option = partial(Field, export="never", told_by_weights=True)
HEAD_OPTIONS = {
    "mask_head": _head_option(
        choice("mlp", "axial", "hyperace_v1", "hyperace_v2"),
        help="The [mask head](models.md#roformer-variants). `axial` runs transformers along time and bands before "
        "each stem's mask. The `hyperace` heads add a U-Net's mask to the plain one. If left out, the "
        "checkpoint's weights decide, and a new model gets `mlp`.",
    ),
    "axial_depth": _head_option(
        integer(),
        help="The number of layers in the `axial` head. If left out, the checkpoint's weights decide, and a new "
        "model gets 4.",
    ),
    "hyperace_width": _head_option(
        integer(),
        help="The first width of a HyperACE head's U-Net, whose levels are 4, 6, 8 and 12 times as wide. It must "
        "be a multiple of 4. If left out, the checkpoint's weights decide, and a new model gets 64.",
    ),
}
EXPERIMENTAL_OPTIONS = {
    VALUE_RESIDUALS: Field(
        boolean,
        False,
        told_by_weights=True,
        help="Later layers mix their attention's values with the first layer's. Setting it on a plain RoFormer "
        "selects the `_experimental` type. If left out, the checkpoint's weights decide.",
    ),
    "num_residual_streams": Field(integer(), 1, help="It must be 1, as hyper-connections are not supported."),
}
TINY_HEADS: dict[str, dict[str, Any]] = {
    "axial": {"mask_head": "axial", "axial_depth": 1},
    **{name: {"mask_head": name, "hyperace_width": 4} for name in ("hyperace_v1", "hyperace_v2")},
}
_PUBLISHED_SIZES = {"axial_depth": 4, "hyperace_width": 64}


def settle_head(model: dict[str, Any]) -> None:
    """What is not asked for stays out of the config, so that weights can still tell it."""
    head = model.get("mask_head") or "mlp"
    for key, size in _PUBLISHED_SIZES.items():
        if head.partition("_")[0] == key.partition("_")[0]:
            model[key] = model[key] or size
    for key in HEAD_OPTIONS:
        if model.get(key) is None:
            model.pop(key, None)


def rules(model: dict[str, Any]) -> Rules:
    yield "num_residual_streams", model.get("num_residual_streams", 1) == 1, "hyper-connections are not supported"
    yield "hyperace_width", model.get("hyperace_width", 4) % 4 == 0, "must be a multiple of 4"
    if VALUE_RESIDUALS in model:
        for key in "time_transformer_depth", "freq_transformer_depth":
            yield key, model[key] > 0, "value residuals need attention along both axes"
    if model.get("mask_head") == "hyperace_v2" and len(model.get("freqs_per_bands", (1, 1))) < 2:
        raise UserError("hyperace_v2 needs two bands or more in model.freqs_per_bands.")


def options_in(shapes: Shapes) -> dict[str, Any]:
    found: dict[str, Any] = {VALUE_RESIDUALS: True} if has_part(shapes, ".to_value_residual_mix.") else {}
    if depth := count_matches(shapes, r".*mask_estimators\.0\.layers\.(\d+)\."):
        return found | {"mask_head": "axial", "axial_depth": depth}
    for name, shape in shapes.items():
        if shape and re.search(r"mask_estimators\.0\.segm\.backbone\.stem\.pwconv\.weight$", name):
            version = 2 if has_part(shapes, ".out_conv.") else 1
            return found | {"mask_head": f"hyperace_v{version}", "hyperace_width": shape[0]}
    return found
