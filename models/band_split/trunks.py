"""The layers between the band split and the masks, for each family of block."""

from ml_collections import ConfigDict
from torch import nn

from stemsmith.models.blocks.conformer import ConformerBlock, Convolution
from stemsmith.models.blocks.layers import FeedForward, Stack
from stemsmith.models.blocks.mamba import MambaBlock
from stemsmith.models.blocks.norm import ScaledL2Norm
from stemsmith.models.blocks.positions import Polar, Rotary
from stemsmith.models.blocks.transformer import Attention, LinearAttention, TransformerBlock

Trunk = list[list[nn.Module]]


def roformer_trunk(model: ConfigDict, closing_norm: bool = False) -> Trunk:
    time, bands = new_positions(model), new_positions(model)

    def layer() -> list[nn.Module]:
        return [
            *linear_stacks(model, model.linear_transformer_depth, closing_norm),
            transformer(model, model.time_transformer_depth, time, closing_norm),
            transformer(model, model.freq_transformer_depth, bands, closing_norm),
        ]

    return [layer() for _ in range(model.depth)]


def conformer_trunk(model: ConfigDict) -> Trunk:
    time, bands = new_positions(model), new_positions(model)
    conv_dropout = model.ff_dropout if model.conv_dropout is None else model.conv_dropout

    def block(positions: Rotary | Polar) -> nn.Module:
        convolution = Convolution(model.dim, model.conv_expansion_factor, model.conv_kernel_size, conv_dropout)
        attention = _attention(model, positions)
        return ConformerBlock(model.dim, attention, convolution, model.ff_mult, model.ff_dropout)

    def layer() -> list[nn.Module]:
        return [
            *linear_stacks(model, model.linear_conformer_depth, closing_norm=False),
            Stack([block(time) for _ in range(model.time_conformer_depth)]),
            Stack([block(bands) for _ in range(model.freq_conformer_depth)]),
        ]

    return [layer() for _ in range(model.depth)]


def mamba_trunk(model: ConfigDict) -> Trunk:
    time, bands = new_positions(model), new_positions(model)

    def stack(use_mamba: bool, depth: int, positions: Rotary | Polar) -> nn.Module:
        # As in published weights, a Mamba stack is one block whatever its depth says.
        return MambaBlock(model.dim, model.mamba_gmlp) if use_mamba else transformer(model, depth, positions)

    def layer() -> list[nn.Module]:
        return [
            stack(model.module_type != "transformer", model.time_module_depth, time),
            stack(model.module_type == "mamba2", model.freq_module_depth, bands),
        ]

    return [layer() for _ in range(model.depth)]


def new_positions(model: ConfigDict) -> Rotary | Polar:
    """One embedding, to be shared by all the stacks along an axis."""
    return Polar(model.heads, model.dim_head) if model.get("use_pope") else Rotary(model.dim_head)


def _attention(model: ConfigDict, positions: Rotary | Polar | None) -> Attention | LinearAttention:
    sizes = model.dim, model.heads, model.dim_head, model.attn_dropout
    return LinearAttention(*sizes) if positions is None else Attention(*sizes, positions)


def transformer(model: ConfigDict, depth: int, positions: Rotary | Polar | None, closing_norm: bool = False) -> Stack:
    blocks: list[nn.Module] = [
        TransformerBlock(_attention(model, positions), FeedForward(model.dim, 4, model.ff_dropout))
        for _ in range(depth)
    ]
    return Stack(blocks, ScaledL2Norm(model.dim) if closing_norm else None)


def linear_stacks(model: ConfigDict, depth: int, closing_norm: bool) -> list[nn.Module]:
    return [transformer(model, depth, None, closing_norm)] if depth else []
