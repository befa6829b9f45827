"""Agreement with right answers obtained from MSST."""

import json
import runpy

import pytest
import safetensors.torch
import torch

import stemsmith
from stemsmith.losses.loss import build_loss
from tests.helpers import agreement, gains_separator

CASES = [
    *("bs_roformer", "bs_roformer_options", "bs_roformer_pope", "mel_band_roformer"),
    *("bs_conformer", "mel_band_conformer", "bs_mamba2", "bs_mamba2_hybrid"),
]
FAMILIES = [
    *("scnet", "scnet_masked", "scnet_tran", "mdx23c", "htdemucs", "conformer"),
    *("gaborformer", "sub_roformer", "moises_light", "apollo", "bandit", "bandit_v2"),
    *(f"bs_roformer_{it}" for it in ("value_residual", "hyperace_v1", "hyperace_v2", "axial_head")),
]


def shapes(config):
    with torch.device("meta"):
        model = stemsmith.build_model(config)
    return {name: list(tensor.shape) for name, tensor in model.state_dict().items()}


@pytest.mark.parametrize("case", CASES)
def test_output_loss_and_gradient(shared, case):
    folder = shared / "reference/models" / case
    expected = safetensors.torch.load_file(folder / "expected.safetensors")
    separator = stemsmith.load(folder / "weights.ckpt", device="cpu")
    metadata = safetensors.safe_open(folder / "expected.safetensors", "pt").metadata()
    assert separator.config.training.model_type == metadata["model_type"]

    output = separator.model(expected["mixture"])
    loss = build_loss(separator.config)(output, expected["target"], expected["mixture"])
    loss.backward()

    assert agreement(expected["output"], output) > 80
    assert loss.item() == pytest.approx(expected["loss"].item(), rel=1e-4)
    assert agreement(expected["grad"], separator.model.get_parameter(metadata["grad_of"]).grad) > 60


@pytest.mark.parametrize("case", FAMILIES)
def test_other_families_load_by_their_weights_and_agree(shared, tmp_path, case):
    folder = shared / "reference/families" / case
    torch.save(runpy.run_path(shared / "reference/seeded.py")["weights"](folder), tmp_path / "weights.ckpt")
    separator = stemsmith.load(tmp_path / "weights.ckpt", folder / "config.yaml", "cpu")
    expected = safetensors.torch.load_file(folder / "expected.safetensors")
    metadata = safetensors.safe_open(folder / "expected.safetensors", "pt").metadata()
    assert separator.config.training.model_type == metadata["model_type"]
    with torch.no_grad():
        found = agreement(expected["output"], separator.model(expected["mixture"]))
    print(f"{found:.0f} dB, where rounding gives {metadata['rounding_db']}")
    # HyperACE magnifies rounding, so it cannot reach 100 dB. It may err by twice as much as one rounding of its input.
    assert found > min(100, float(metadata["rounding_db"]) - 6)


@pytest.mark.parametrize("name", ["model.th", "model.safetensors"])
def test_demucs_own_files_need_no_config_and_agree(shared, name):
    folder = shared / "reference/families/demucs_files"
    separator, expected = (
        stemsmith.load(folder / name, device="cpu"),
        safetensors.torch.load_file(folder / "expected.safetensors"),
    )
    with torch.no_grad():
        found = agreement(expected["output"], separator.model(expected["mixture"]))
    print(f"{found:.0f} dB")
    assert found > 100 and separator.stems == ["drums", "bass", "other", "vocals"]


def test_community_configs_build_the_published_parameters(shared, caplog):
    files = sorted((shared / "reference/community").glob("*.yaml"))
    files += sorted(shared.glob("reference/family_configs/**/*.yaml"))
    assert len(files) == 32
    for file in files:
        expected = json.loads(file.with_suffix(".shapes.json").read_text())
        config = stemsmith.load_config(file)
        assert config.training.model_type == expected["model_type"], file.name
        assert shapes(config) == expected["shapes"], file.name
    assert ["is taken as the target" in it.message for it in caplog.records] == [True]


@pytest.mark.parametrize(
    ("recipe", "published"),
    [
        ("bs_roformer", "config_musdb18_bs_roformer_384_8_2_485100_sage"),
        ("mel_band_roformer", "config_vocals_mel_band_roformer_kj"),
        ("bs_conformer", "config_vocals_bs_conformer"),
        ("mel_band_conformer", "config_musdb18_mel_band_conformer_all_stems"),
        ("bs_mamba2", "config_bs_mamba2_vocals"),
    ],
)
def test_full_recipes_have_the_published_size(shared, recipe, published):
    expected = json.loads((shared / f"reference/community/{published}.shapes.json").read_text())
    assert shapes(recipe) == expected["shapes"]


def test_valid_gives_msst_scores(shared, cli, tmp_path):
    trained = shared / "reference/trained"
    paths = ["--config_path", trained / "config.yaml", "--start_check_point", trained / "weights.ckpt"]
    song = "MusicDelta_Rockabilly"  # the others take five times as long, and all by the same code
    outcome = cli(
        "valid", *paths, "--valid_path", shared / "data/songs/test" / song, "--report", tmp_path, "--force_cpu"
    )
    assert outcome.status == 0
    ours, theirs = (json.loads((it / "scores.json").read_text()) for it in (tmp_path, trained))
    assert {stem: it["sdr"] for stem, it in ours["songs"][song].items()} == pytest.approx(theirs[song], abs=0.05)


def test_doing_nothing_scores_what_it_does_in_msst(shared):
    scores = stemsmith.validate(gains_separator([0.25] * 4, audio={"chunk_size": 2**18}), shared / "data/songs/test")
    assert scores["mean"]["sdr"] == pytest.approx(scores["baseline"]["mean"]["sdr"]) == pytest.approx(0.69, abs=0.005)


def test_msst_training_checkpoint_opens_with_the_yaml_beside_it(shared):
    assert stemsmith.load(shared / "reference/trained/msst_training.ckpt").stems == ["drums", "vocals"]
