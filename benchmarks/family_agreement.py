"""Our networks beside the peers' own, on the same weights. Name families to run only those.

First come other sizes and options, exported and run in the peer. Then a short LoRA fine-tune is exported, and both
separate a whole test song.
"""

import logging
import tempfile
from pathlib import Path

import torch

import stemsmith
from benchmarks.common import STEMS, chosen_parts, train_uninterrupted, use_peers
from benchmarks.networks import agreement
from benchmarks.peer_models import InSplifft, in_demucs, in_msst
from benchmarks.songs import SONGS, mixture_of, pick_test_song
from stemsmith.export.writing import export

SCNET = {"dims": [4, 16, 24], "nfft": 1024, "win_size": 1024, "hop_size": 256, "num_dplayer": 2}
MDX23C = {"n_fft": 1024, "hop_length": 256, "dim_f": 384, "num_channels": 8, "growth": 4, "num_scales": 2}
DEMUCS = {"channels": 8, "nfft": 2048, "t_layers": 3, "t_heads": 2}
CONFORMER = {"n_fft": 256, "hop_length": 64, "embed_dim": 24, "depth": 2, "heads": 3, "dim_head": 8}
ROFORMER = {"dim": 16, "depth": 3, "heads": 2, "dim_head": 8, "stereo": True, "use_value_residual_learning": True}
MOISES = {"n_fft": 1024, "win_size": 1024, "hop_size": 256, "freq_dim": 384, "G": 24, "n_rope": 1}
APOLLO = {"feature_dim": 32, "layer": 2}
BANDIT = {"n_bands": 12, "n_sqm_modules": 2, "emb_dim": 16, "rnn_dim": 12, "mlp_dim": 24}
CASES = {
    "scnet": (
        SCNET,
        {},
        {"audio_channels": 1, "dims": [2, 8, 12, 16], "expand": 2, "normalized": False, "win_size": 800},
        {"band_SR": [0.23, 0.37, 0.4], "band_stride": [1, 4, 4], "band_kernel": [5, 4, 4], "compress": 2.5},
    ),
    "scnet_masked": (SCNET, {}, {"hop_size": 441, "conv_depths": [0, 2, 1], "conv_kernel": 5, "num_dplayer": 4}),
    "scnet_tran": (SCNET, {}, {"tran_rotary_embedding_dim": 8, "tran_dim_head": 24, "tran_heads": 2, "tran_depth": 2}),
    "mdx23c": (
        MDX23C,
        {"norm": "BatchNorm", "act": "relu", "num_subbands": 1, "scale": [1, 2]},
        {"norm": "GroupNorm4", "act": "elu0.5", "scale": [4, 2], "bottleneck_factor": 5},
        {"norm": "None", "num_blocks_per_scale": 3, "dim_f": 513, "num_subbands": 3, "scale": [2, 3]},
    ),
    "htdemucs": (
        DEMUCS,
        {"num_subbands": 2, "dconv_mode": 2, "bottom_channels": 48, "t_cross_first": True, "t_emb": "cape"},
        {"nfft": 1024, "t_emb": "scaled", "norm_starts": 1, "context_enc": 1, "context": 0, "dconv_depth": -3},
        {"audio_channels": 1, "cac": False, "rewrite": False, "t_norm_first": False, "t_gelu": False, "freq_emb": 0},
        {"t_layers": 0, "channels_time": 16, "depth": 3, "growth": 1.5, "norm_starts": 0, "norm_groups": 2},
        {"t_norm_in": False, "t_norm_in_group": 2, "t_group_norm": 4, "t_layer_scale": False, "t_norm_out": False},
        {"kernel_size": 4, "stride": 2, "use_train_segment": True, "segment": 1, "t_weight_pos_embed": 0.5},
    ),
    "conformer": (
        CONFORMER,
        {"hop_length": 13, "conv_kernel_size": 4, "ff_mult": 1},  # more frames than there are distances
        {"in_channels": 1, "win_length": 200, "conv_expansion_factor": 3},
    ),
    "moises_light": (
        MOISES,
        {},
        {"audio_channels": 1, "n_bands": 3, "n_enc": 2, "n_dec": 2, "n_split_dec": 2, "normalized": False},
        {"use_mask": False, "norm_name": "InstanceNorm", "act_name": "GELU", "edge_kernel_size": 1, "bn_factor": 5},
        {"norm_name": "LayerNorm", "n_dec": 0, "transformer_params": {"heads": 3, "dim_head": 8, "norm_output": True}},
    ),
    "apollo": (APOLLO, {}, {"sr": 48000, "win": 10, "feature_dim": 48}, {"sr": 16000, "win": 32, "layer": 1}),
    "bandit": (
        BANDIT,
        {"rnn_type": "GRU"},
        {"bidirectional": False, "hidden_activation": "ReLU", "n_bands": 31, "fs": 48000},
        {"complex_mask": False, "use_freq_weights": False},
    ),
    "bandit_v2": (
        BANDIT,
        {"rnn_type": "GRU", "pad_mode": "reflect"},
        {"n_fft": 1024, "win_length": 800, "hop_length": 200, "normalized": False, "window_fn": "hamming_window"},
        {"bidirectional": False, "hidden_activation": "GELU", "n_bands": 40, "use_freq_weights": False},
    ),
    "bs_roformer_experimental": (ROFORMER, {"skip_connection": True}, {"use_value_residual_learning": False}),
    "mel_band_roformer_experimental": (ROFORMER, {"num_bands": 20, "time_transformer_depth": 1}),
}
ONLY_LENGTHS = {"mdx23c": [31 * 256], "mel_band_roformer_experimental": [8192]}  # MSST's come out shorter otherwise
ONLY_LENGTHS["apollo"] = [9000, 9473]  # Just short of a whole hop, MSST divides by a window's edge and ends in a click.
RECIPES = {
    "mdx23c": ("mdx23c_small", {"inference.batch_size": 1}),  # MSST fades all of a batch as it does its last chunk
    "htdemucs": ("htdemucs_small", {"inference.num_overlap": 4}),
    "conformer": ("conformer_small", {}),
    "moises_light": ("moises_light_small", {"inference.batch_size": 1}),
    "apollo": ("apollo_small", {"model.residual": False}),
    "bandit": ("bandit_small", {"inference.batch_size": 1, "inference.chunk_size": 131072}),
    "bandit_v2": ("bandit_v2_small", {"inference.batch_size": 1, "inference.chunk_size": 131072}),
    "bs_roformer_experimental": ("bs_roformer_small", {"model.use_value_residual_learning": True}),
}
HEADS = "axial", "hyperace_v1", "hyperace_v2"


@torch.no_grad()
def stirred(config):
    """New weights hide mistakes, where a gain is nearly 0 or a norm does nothing."""
    model = stemsmith.build_model(config)
    for parameter in (it for it in model.parameters() if it.ndim == 1 and it.requires_grad):
        parameter.add_(0.2 * torch.randn_like(parameter))
    model(torch.randn(2, config.audio.num_channels, 8192))  # for BatchNorm
    return model.eval()


@torch.no_grad()
def options(folder, names):
    for model_type, (small, *variants) in ((name, CASES[name]) for name in names if name in CASES):
        for number, own in enumerate(variants):
            stems = ["restored"] if model_type == "apollo" else STEMS[:3]  # MSST's Apollo has one output
            sections = {"model": small | own, "training": {"instruments": stems}}
            config, out = stemsmith.load_config(sections, model_type=model_type), folder / f"{model_type}{number}"
            export([(ours := stirred(config), config)], out)
            theirs, _ = in_msst(out, model_type)
            assert list(theirs.state_dict()) == list(ours.state_dict())  # MSST's optimizer state goes by this order
            lengths = ONLY_LENGTHS.get(model_type, [7936, 9000, 9473])
            mixtures = [0.1 * torch.randn(2, config.audio.num_channels, samples) for samples in lengths]
            # MSST's Apollo has no axis for its one stem.
            worst = min(agreement(theirs(it).squeeze(1), ours(it).squeeze(1)) for it in mixtures)
            print(f"{worst:.0f} dB", model_type, own, flush=True)


def songs(folder, names):
    from demucs.apply import apply_model
    from demucs.states import load_model
    from msst.utils.model_utils import demix

    song = mixture_of(pick_test_song("MusicDelta_Rockabilly"))

    def report(name, separator, theirs):
        ours = separator.separate(song)
        print(f"{min(agreement(theirs[it], ours[it]) for it in ours):.0f} dB", name, flush=True)

    for name, (recipe, overrides) in ((name, RECIPES[name]) for name in names if name in RECIPES):
        out = fine_tuned(folder / name, stemsmith.load_config(recipe, overrides))
        separator = stemsmith.load(out, device="cpu")
        model, config = in_msst(out, model_type := separator.config.training.model_type)
        report(f"{name} in MSST", separator, demix(config, model, song, torch.device("cpu"), model_type))

    if "htdemucs" in names:
        config = stemsmith.load_config("htdemucs_small", {"audio.chunk_size": 88200})
        model = in_demucs(folder / "htdemucs/out", config)
        arguments = dict(zip(("args", "kwargs"), model._init_args_kwargs, strict=True))
        package = {"klass": type(model), **arguments, "state": model.state_dict()}
        torch.save(package, folder / "own.th")
        mean, deviation = (mono := torch.from_numpy(song).mean(dim=0)).mean(), mono.std()
        stems = apply_model(load_model(package), (torch.from_numpy(song)[None] - mean) / deviation, shifts=0)[0]
        report(
            "a .th in Demucs",
            stemsmith.load(folder / "own.th", device="cpu"),
            dict(zip(STEMS, stems * deviation + mean, strict=True)),
        )

    for head in (it for it in HEADS if it in names):  # splifft's networks, in our chunks
        settings = {"model.mask_head": head, "training.target_instrument": "vocals", "inference.num_overlap": 1}
        config = stemsmith.load_config("bs_roformer_small", settings | {"audio.chunk_size": 131072})
        out = fine_tuned(folder / head, config)
        theirs = stemsmith.Separator(InSplifft(out, config), config, "cpu").separate(song)
        report(f"{head} in splifft", stemsmith.load(out, device="cpu"), theirs)


def fine_tuned(folder, config):
    export([(stirred(config), config)], folder / "base")
    short = {"num_epochs": 1, "num_steps": 4, "batch_size": 1, "valid_max_songs": 1, "valid_max_seconds": 1}
    config = stemsmith.load_config(config, {f"training.{key}": it for key, it in short.items()})
    start = {"start_check_point": folder / "base", "train_lora_peft": True, "device": "cpu", "num_workers": 0}
    train_uninterrupted(config, SONGS / "train", SONGS / "test", folder / "run", **start)
    separator = stemsmith.load(folder / "run", device="cpu")
    return export([(separator.model, separator.config)], folder / "out").parent


if __name__ == "__main__":
    families = chosen_parts(__doc__, [*CASES, *HEADS])
    use_peers()
    logging.disable()
    torch.manual_seed(0)
    for part in options, songs:
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch), families)
