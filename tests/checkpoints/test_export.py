import pytest
import safetensors.torch
import torch
import yaml

import stemsmith
from stemsmith.checkpoints.msst_config import for_msst
from stemsmith.losses.table import loss_coefs
from tests.file_server import FileServer
from tests.helpers import agreement, output_of, save_model


def model_in(path, **options):
    return stemsmith.load(path, device="cpu", **options).model


def test_the_config_is_in_mssts_form(cli, run, tmp_path):
    cli("export", "--start_check_point", run.folder, "--output", tmp_path)
    text = (tmp_path / "config.yaml").read_text()
    config = yaml.load(text, yaml.FullLoader)  # as MSST reads it
    assert config["model"]["freqs_per_bands"] == (2, 4, 10, 48, 193)
    assert isinstance(config["model"]["multi_stft_resolutions_window_sizes"], tuple)
    assert config["training"]["instruments"] == ["drums", "bass", "other", "vocals"]
    assert config.keys() == {"audio", "model", "training", "inference", "augmentations"}
    assert not {"scheduler", "mask_init"} & config["training"].keys() and "chunk_size" not in config["inference"]
    assert str(run.folder) not in text


@pytest.mark.parametrize(("target", "remainder"), [("vocals", "instrumental"), ("other", "no_other")])
def test_an_export_suits_audio_separator_and_a_later_fine_tune(cli, tmp_path, target, remainder):
    loss = {"loss": ["l1_loss", "snr_loss"], "loss_coefs": {"l1_loss": 3}}
    save_model(
        tmp_path / "a.ckpt",
        training=loss | {"target_instrument": target, "other_fix": True, "stem_files": {"drums": "b*"}},
    )
    assert cli("export", "--start_check_point", tmp_path / "a.ckpt", "--output", tmp_path / "out").status == 0
    written = yaml.load((tmp_path / "out/config.yaml").read_text(), yaml.FullLoader)
    assert written["inference"]["dim_t"] == 8192 // 256 + 1
    assert written["training"]["instruments"] == [target, remainder]
    before, after = (stemsmith.load(tmp_path / it, device="cpu").config for it in ("a.ckpt", "out"))
    assert loss_coefs(after) == {"l1_loss": 3, "snr_loss": 1}
    assert all(after.training[key] == before.training[key] for key in ("instruments", "other_fix", "stem_files"))
    written["training"] |= {"instruments": [target, "edited"], "stem_files": None}
    assert stemsmith.load_config(written).training.instruments == [target, "edited"]


def test_published_configs_keep_their_meaning(shared):
    for path in sorted(shared.glob("reference/community/*.yaml")):
        config = stemsmith.load_config(path)
        again = stemsmith.load_config(for_msst(config))
        assert all(again[name] == config[name] for name in ("audio", "model", "inference", "augmentations")), path


def test_fp16_safetensors_keeps_the_position_tables_exact(cli, base, tmp_path):
    assert (
        cli("export", "--start_check_point", base, "--output", tmp_path / "out", "--fp16", "--safetensors").status == 0
    )
    weights = safetensors.torch.load_file(tmp_path / "out/model.safetensors")
    assert all((it.dtype == torch.float16) != name.endswith(".freqs") for name, it in weights.items())
    assert 50 < agreement(output_of(model_in(base)), output_of(model_in(tmp_path / "out"))) < 100


def test_the_average(cli, tmp_path):
    paths = [tmp_path / f"{number}.ckpt" for number in range(3)]
    states = [save_model(path, "bs_conformer", model={"depth": 2}).state_dict() for path in paths]
    assert cli("export", "--start_check_point", *paths, "--output", tmp_path / "out").status == 0
    for name, tensor in torch.load(tmp_path / "out/model.ckpt").items():
        torch.testing.assert_close(tensor, (sum(it[name] for it in states) / 3).to(tensor.dtype))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"model": {"depth": 2}}, "model.depth"),
        ({"training": {"instruments": ["bass", "drums", "other", "vocals"]}}, "the stems"),
    ],
)
def test_unlike_models_are_not_averaged(cli, base, tmp_path, other, message):
    save_model(tmp_path / "other.ckpt", **other)
    outcome = cli("export", "--start_check_point", base, tmp_path / "other.ckpt", "--output", tmp_path / "out")
    assert outcome.status == 2 and message in outcome.err and not (tmp_path / "out").exists()


def test_nothing_is_overwritten_and_nothing_overflows(cli, run, base, tmp_path):
    assert "already holds config.yaml" in cli("export", "--start_check_point", base, "--output", run.folder).err
    content = torch.load(base)
    content["model_state_dict"]["final_norm.gamma"][0] = 1e5
    torch.save(content, base)
    assert "Leave out --fp16" in cli("export", "--start_check_point", base, "--output", tmp_path / "out", "--fp16").err


def test_a_model_at_a_url_is_fine_tuned_and_its_token_is_stored_nowhere(tune, base, tmp_path):
    server = FileServer()
    server.files["model.ckpt"] = base.read_bytes()
    try:
        outcome = tune(f"{server.url}/model.ckpt?token=hush-hush")
    finally:
        server.close()
    assert outcome.status == 0 and "hush-hush" not in outcome.out + outcome.err
    assert not any(b"hush-hush" in file.read_bytes() for file in (tmp_path / "run").iterdir())
