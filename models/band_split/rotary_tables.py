"""Some files, such as that of BS-RoFormer SW, store rotary's cosines and sines in place of its frequencies."""

import re

import torch
from torch import nn

from stemsmith.models.spec import Weights
from stemsmith.utils.errors import UserError

_TABLE = re.compile(r"(?:(.*\.rotary_embed)\.(cos|sin)_emb|(?:cos|sin)_emb_(?:time|freq))")
_ROWS_COMPARED, _ROUNDING = 64, 0.01  # The tables are in fp16.


def with_frequencies(weights: Weights, network: nn.Module) -> Weights:
    """The network's own frequencies stand in for the tables, which must be what those frequencies give."""
    tables = {name: match for name in weights if (match := _TABLE.fullmatch(name))}
    own = network.state_dict() if tables else {}
    converted = {name: tensor for name, tensor in weights.items() if name not in tables}
    for name, match in tables.items():
        if (frequencies := own.get(f"{match[1]}.freqs")) is None:
            continue
        table = weights[name][:_ROWS_COMPARED].float()
        angles = torch.arange(len(table))[:, None] * frequencies.cpu().repeat_interleave(2)
        expected = angles.cos() if match[2] == "cos" else angles.sin()
        if table.shape != expected.shape or not torch.allclose(table, expected, atol=_ROUNDING):
            raise UserError(
                f"The weights' table {name} does not match the rotary embedding for this model.dim_head, so the "
                "weights cannot be used."
            )
        converted[f"{match[1]}.freqs"] = frequencies
    return converted
