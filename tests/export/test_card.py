"""The model card, and the files that other apps need."""

import hashlib
import json

import pytest
from huggingface_hub import ModelCard

from tests.helpers import logged, save_config, save_model, tiny_config


def exported(cli, start, folder, *more):
    assert cli("export", "--start_check_point", start, "--output", folder, *more).status == 0
    return ModelCard.load(folder / "README.md")


def test_a_runs_card_has_its_scores_and_no_path(cli, run, songs, tmp_path):
    card = exported(cli, run.folder, tmp_path / "out")
    best = next(row for row in reversed(logged(run.folder)) if "best" in row)
    prefix = {"raw": "valid", "ema": "valid_ema"}[best["best"]["weights"]]
    assert f"| bass | {best[f'{prefix}/sdr/bass']:.2f} |" in card.text and "2 validation songs" in card.text
    assert card.data.pipeline_tag == "audio-to-audio" and "vocals" in card.data.tags and card.data.license is None
    assert not any(word in card.content for word in (run.folder.name, songs.name, tmp_path.name, "song0"))


def test_a_report_gives_the_scores_and_names_stay_text(cli, songs, tmp_path):
    name = "<b>*x|y"
    save_model(model := tmp_path / "a.ckpt", training={"instruments": [name, "bass"], "stem_files": {name: "drums"}})
    cli("valid", "--start_check_point", model, "--valid_path", songs, "--report", tmp_path / "report")
    card = exported(cli, model, tmp_path / "# a: b", "--scores", tmp_path / "report", "--test_set", "[my](set)")
    sdr = json.loads((tmp_path / "report/scores.json").read_text())["stems"][name]["sdr"]
    assert rf"| \<b\>\*x\|y | {sdr:.2f} |" in card.text and r"on \[my\](set) (2 songs)" in card.text
    assert name in card.data.tags and card.data.model_name == "# a: b"
    assert card.data.eval_results[0].metric_value == round(sdr, 2)
    save_model(model)
    flags = "--output", tmp_path / "other", "--scores", tmp_path / "report"
    assert "does not give" in cli("export", "--start_check_point", model, *flags).err


def test_the_base_and_its_licence_follow_a_fine_tune_its_resuming_and_its_export(
    cli, base, tune, hub, list_model, tmp_path
):
    hub.files["owner/repo/m.ckpt"] = base.read_bytes()
    list_model("theirs", weights="hf://owner/repo/m.ckpt", licence="CC-BY-NC-4.0")
    flags = "--config_path", save_config(tiny_config(training={"valid_max_seconds": 0.1}), tmp_path / "a.yaml")
    assert "CC-BY-NC-4.0" in tune("theirs", *flags).out
    assert "base_" not in tune("theirs", *flags, "--resume", "--set", "training.num_epochs=2").err
    exported(cli, tmp_path / "run", tmp_path / "first")
    assert tune(tmp_path / "first", *flags, "--results_path", tmp_path / "again").status == 0
    for start in tmp_path / "again", "theirs":
        card = exported(cli, start, tmp_path / f"of_{len(str(start))}")
        assert (card.data.license, card.data.base_model) == ("cc-by-nc-4.0", "owner/repo")
        assert "derive from theirs" in card.text


@pytest.mark.parametrize(
    ("model_type", "uvr_type"),
    [("bs_roformer", "BS-Roformer"), ("mdx23c", "MDX23C"), ("mel_band_roformer", None), ("bs_roformer+axial", None)],
)
def test_other_apps_get_their_files_where_they_can_build_the_network(cli, tmp_path, model_type, uvr_type):
    save_model(tmp_path / "a.ckpt", model_type)
    card, out = exported(cli, tmp_path / "a.ckpt", tmp_path / "out"), tmp_path / "out"
    files = {file.stem: json.loads(file.read_text()) for file in out.glob("*.json")}
    assert ("cannot build this network" in card.text) == (not files) == (not uvr_type)
    if uvr_type:
        assert files[hashlib.md5((out / "model.ckpt").read_bytes()).hexdigest()]["model_type"] == uvr_type
        listed = files["download_checks"][f"{'mdx23c' if model_type == 'mdx23c' else 'roformer'}_download_list"]
        assert list(listed.values()) == [{"model.ckpt": "config.yaml"}]


def test_a_card_of_the_users_own_stays(cli, base, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "kept unchanged" in cli("export", "--start_check_point", base, "--output", tmp_path).err
    assert (tmp_path / "README.md").read_text() == "mine"
