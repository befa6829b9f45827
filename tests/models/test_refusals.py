"""Each type of MSST's that we lack is refused by its name, and is never taken for one of ours."""

import re
from typing import NamedTuple

import pytest
import torch

import stemsmith
from stemsmith.models import unsupported
from stemsmith.models.factory import MODEL_TYPES
from tests.helpers import STEMS, tiny_config


class Foreign(NamedTuple):
    name: str
    keys: str
    """Those of its `model` section in MSST's config. A single word stands in place of that section."""
    weights: str
    """Some names in its checkpoints, also those that look like ours."""
    resembles: str | None


DBS = "dim depth num_stems stereo multi_stft_resolution_loss_weight"
DBS_REGIONS = f"{DBS} region_configs ratio_loss_weight squeeze_mono_output activation_checkpointing"
OFFICIAL = "input_channels output_channels depth num_feature window_size hop_size"
SEGMENTATION = Foreign(
    "segm_models or torchseg",
    "encoder_name decoder_type act num_channels num_subbands",
    "first_conv.weight unet_model.segmentation_head.0.weight final_conv.2.weight",
    "mdx23c",
)
FOREIGN = {
    "dttnet": Foreign(
        "DTTNet",
        "norm act num_blocks g l k bn bias block_type bandsequence",
        "first_conv.0.weight ds.0.0.weight bottleneck_block2.bsrnn.0.0.fc.weight",
        "mdx23c",
    ),
    "scnet_roformer": Foreign(
        "SCNet-RoFormer",
        "sources audio_channels dims nfft hop_size band_SR conv_depths conv_expansion num_dplayer heads",
        "encoder.0.SDlayer.convs.0.weight decoders.bass.0.1.up_convs.0.weight "
        "separation_net.dp_modules.0.time_layer.norm.gamma",
        "scnet_tran",
    ),
    "scnet_unofficial": Foreign(
        "unofficial SCNet",
        "dims bandsplit_ratios downsample_strides n_conv_modules n_rnn_layers rnn_hidden_dim n_sources n_fft",
        "dualpath_blocks.layers.0.0.fc.weight",
        "scnet",
    ),
    "dbs_bsrnn": Foreign(
        "dbs_bsrnn",
        f"{DBS_REGIONS} sample_rate rnn_hidden_size use_mixture_context",
        "dechunkers.0.weight separator.layers.0.0.rnn.weight_ih_l0",
        "bs_roformer",
    ),
    "dbs_bs_roformer": Foreign(
        "dbs_bs_roformer",
        f"{DBS_REGIONS} heads dim_head ff_mult",
        "dechunkers.0.weight separator.layers.0.0.to_qkv.weight",
        "bs_roformer",
    ),
    "dbs_mel_roformer": Foreign(
        "dbs_mel_roformer",
        f"{DBS} num_bands coarse_boundaries max_shift_bins time_transformer_depth heads stft_n_fft",
        "layers.0.0.layers.0.0.to_qkv.weight layers.0.0.norm.gamma router.to_offsets.weight band_split.static_fine",
        "mel_band_roformer",
    ),
    "bs_roformer_official": Foreign(
        "bs_roformer_official", OFFICIAL, "multi_band_transform.band_transforms.0.ff.weight", "bs_roformer"
    ),
    "mel_roformer_official": Foreign(
        "mel_roformer_official",
        f"{OFFICIAL} mel_bands",
        "multi_band_transform.mel_band_transforms.0.ff.weight",
        "mel_band_roformer",
    ),
    "vit_mel_roformer": Foreign(
        "ViT-Mel-RoFormer",
        "audio_channels n_fft hop_length n_bands band_dim patch_size n_layers n_heads dim rope_len num_stems",
        "patch.weight unpatch.weight t_blocks.0.weight f_blocks.0.weight",
        "mel_band_roformer",
    ),
    "ts_bs_mamba2": Foreign(
        "TS-BSMamba2",
        "sr win feature_dim num_repeat_mask num_repeat_map",
        "BN_mask.0.1.weight separator_mask.0.band_net.norm.weight",
        "bs_mamba2",  # as MSST once called it
    ),
    "segm_models": SEGMENTATION,
    "torchseg": SEGMENTATION,
    "swin_upernet": Foreign(
        "Swin-UperNet",
        "act num_channels num_subbands",
        "first_conv.weight swin_upernet_model.decode_head.classifier.weight",
        None,  # Named as an MDX23C, its config is one.
    ),
    "hdemucs": Foreign("Demucs before version 4", "hdemucs", "encoder.4.dconv.layers.0.3.lstm.bias_ih_l0", "htdemucs"),
    "demucs": Foreign("Demucs before version 4", "demucs", "encoder.4.3.layers.0.3.lstm.bias_ih_l0", "htdemucs"),
}
every_foreign_type = pytest.mark.parametrize("model_type", FOREIGN)


def refused(name):
    return pytest.raises(stemsmith.UserError, match=f"{re.escape(name)}.* is not supported")


@pytest.mark.parametrize(
    ("model_type", "name"),
    [*((model_type, foreign.name) for model_type, foreign in FOREIGN.items()), ("experimental_mdx23c_stht", "Hartley")],
)
def test_a_type_is_refused_as_a_flag_and_as_a_key(model_type, name):
    for training, flag in ({}, model_type), ({"model_type": model_type}, None):
        with refused(name) as caught:
            stemsmith.load_config({"training": training | {"instruments": STEMS}}, model_type=flag)
        assert "The types are" not in str(caught.value)  # That is the answer to a type that nobody knows.


@every_foreign_type
def test_a_config_is_refused_also_under_the_type_that_it_resembles(model_type):
    foreign = FOREIGN[model_type]
    model = dict.fromkeys(foreign.keys.split(), 1) if " " in foreign.keys else foreign.keys
    for flag in None, foreign.resembles:
        with refused(foreign.name):
            stemsmith.load_config({"model": model, "training": {"instruments": STEMS}}, model_type=flag)


@every_foreign_type
def test_weights_are_refused_without_a_config_and_with_one_of_ours(model_type, tmp_path):
    foreign = FOREIGN[model_type]
    torch.save({f"module.{name}": torch.ones(2) for name in foreign.weights.split()}, tmp_path / "a.ckpt")
    for config in None, tiny_config(foreign.resembles or "mdx23c"):
        with refused(foreign.name):
            stemsmith.load(tmp_path / "a.ckpt", config)


def test_the_fno_head_is_refused_by_its_key_and_by_its_weights(tmp_path):
    with refused("FNO head"):
        tiny_config(model={"fno": True})
    weights = stemsmith.build_model(tiny_config()).state_dict()
    torch.save(weights | {"mask_estimators.0.to_freqs.0.0.fno_blocks.convs.0.bias": torch.ones(2)}, tmp_path / "a.ckpt")
    with refused("FNO head"):
        stemsmith.load(tmp_path / "a.ckpt", tiny_config())


def test_no_option_of_ours_marks_a_config_as_another_networks():
    marks = {key for network in unsupported.NETWORKS for key in network.keys}
    assert {key for key in marks for spec in MODEL_TYPES.values() if spec.options.knows(key)} == set()
