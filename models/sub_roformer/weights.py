"""Makes a file's tensors fit the network, where they differ in the filter bank's tables or by a missing head."""

import torch
from torch import Tensor, nn

from stemsmith.models.spec import Weights, has_part
from stemsmith.utils.log import log

_BANK = "sb_filter.w", "sb_filter.f_center", "sb_filter.up"
_ROUNDING = 2**-8  # of bf16, the coarsest type in which a file may hold a table


def fitted(weights: Weights, network: nn.Module) -> Weights:
    own = network.state_dict()
    if not (own.keys() >= set(_BANK) and "down.weight" in weights):  # an edit has moved them, or another type's file
        return weights
    # A table of another shape stays, so that it is reported as a misfit.
    comparable = [name for name in _BANK if name in weights and weights[name].shape == own[name].shape]
    designed = [name for name in _BANK if name not in weights]
    if not all(_is_rounded_copy(weights[name], own[name]) for name in comparable):
        log.warning(
            "These weights were trained with another filter bank than the config's. The config's bank is used. If "
            "you did not intend that, check model.sample_rate, subband_n_bands, max_half_bandwidth and "
            "subband_factor."
        )
        designed += comparable
    completed = {**weights, **{name: own[name] for name in designed}}
    if "stem_mask_heads.0.weight" in own and not has_part(weights, "stem_mask_heads."):
        # The output of a network without heads is its one stem's mask.
        features = len(own["stem_mask_heads.0.weight"])
        completed["stem_mask_heads.0.weight"] = torch.eye(features)[..., None, None]
        completed["stem_mask_heads.0.bias"] = torch.zeros(features)
    return completed


def _is_rounded_copy(stored: Tensor, designed: Tensor) -> bool:
    return bool(torch.dist(stored.to(designed), designed) <= _ROUNDING * designed.norm())
