"""A user's own network, and the rule that no file can name an import."""

import pytest
import torch

import stemsmith
from tests.helpers import STEMS, save_config

OWN = "tests.helpers:Gains"


def own_config(**model):
    training = {"instruments": STEMS, "num_epochs": 1, "num_steps": 2}
    return {"audio": {"chunk_size": 8192}, "model": model, "training": training, "run": {"num_workers": 0}}


def test_trains_and_loads_only_when_named_again(cli, songs, tmp_path):
    config = save_config(own_config(gains=[0.1, 0.2, 0.3, 0.4]), tmp_path / "own.yaml")
    folders = ["--data_path", songs, "--valid_path", songs, "--results_path", tmp_path / "run"]
    assert cli("train", "--model_type", OWN, "--config_path", config, *folders).status == 0
    assert OWN not in (tmp_path / "run/config.yaml").read_text()

    gains = stemsmith.load(tmp_path / "run", model_type=OWN).model.gains.tolist()
    assert gains == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=1e-3)
    with pytest.raises(stemsmith.UserError, match="Pass --model_type"):
        stemsmith.load(tmp_path / "run")


def test_files_cannot_name_an_import(tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    config = own_config()
    config["training"]["model_type"] = "trap:Net"
    torch.save({"format_version": 1, "config": config, "model_state_dict": {"w": torch.ones(1)}}, tmp_path / "a.ckpt")

    with pytest.raises(stemsmith.UserError, match="may not name code"):
        stemsmith.build_model(save_config(config, tmp_path / "a.yaml"))
    with pytest.raises(stemsmith.UserError, match="may not name code"):
        stemsmith.load(tmp_path / "a.ckpt")


@pytest.mark.parametrize(
    ("model_type", "options", "message"),
    [
        ("nowhere.at_all:Net", {}, "Cannot import"),
        ("tests.helpers:noise", {}, "no torch.nn.Module class called noise"),
        (":Net", {}, "not of the form"),
        (OWN, {"gain": 1}, "unexpected keyword argument 'gain'"),
        (OWN, {"gains": [1.0]}, r"returned \(1, 1, 2, 9\).*\(1, 4, 2, 9\)"),
    ],
)
def test_mistakes(model_type, options, message):
    with pytest.raises(stemsmith.UserError, match=message):
        stemsmith.build_model(own_config(**options), model_type=model_type)(torch.zeros(1, 2, 9))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"trunk": "body"}, "names body in trunk"),
        ({"heads": "head"}, "names head in heads"),
        ({"blocks": ("Gain",)}, "names Gain in blocks.*Did you mean Gains"),
        ({"stem_axes": {"out.*": 0}}, r"names out.\* in stem_axes"),
        ({"lora_targets": "body.*"}, "needs a tuple for lora_targets"),
    ],
)
def test_a_spec_must_fit_its_network(monkeypatch, spec, message):
    monkeypatch.setattr(f"{OWN.replace(':', '.')}.spec", stemsmith.Spec(**spec), raising=False)
    with pytest.raises(stemsmith.UserError, match=message):
        stemsmith.build_model(own_config(gains=[0.1] * 4), model_type=OWN)


def test_a_recipes_trunk_is_named_where_the_network_has_none(cli, songs, tmp_path):
    config = own_config(gains=[0.1] * 4) | {"optimizer": {"muon_modules": ["layers"]}}
    config["training"]["optimizer"] = "muon"
    outcome = cli(
        "check", "--model_type", OWN, "--config_path", save_config(config, tmp_path / "a.yaml"), "--data_path", songs
    )
    assert outcome.status == 0 and "AdamW trains all of it" in outcome.err
