"""The list of published models, and `stemsmith models`. Downloads come from servers on the loopback."""

import hashlib
import json

import pytest
import torch

import stemsmith
from stemsmith.config.loading import recipes
from stemsmith.export.writing import export
from stemsmith.models.factory import MODEL_TYPES
from stemsmith.published.catalogue import catalogue
from tests.helpers import ROOT, output_of, tiny_config

pytestmark = pytest.mark.usefixtures("hub")


def names(outcome):
    return [it["name"] for it in json.loads(outcome.out)]


def test_the_shipped_entries_are_whole(cli):
    models = json.loads(cli("models", "--json").out)
    assert len(models) >= 130 and sum(bool(it["sha256"]) for it in models) >= 110
    assert len({it["weights"] for it in models}) == len(models)
    for model in models:
        assert model["model_type"] in MODEL_TYPES and model["authors"] and model["stems"], model
        assert model["config"] or model["model_type"] in ("htdemucs", "gaborformer", "apollo"), model
    shipped = {file.stem for file in (ROOT / "configs/published").iterdir()} - {"catalogue"}
    assert all(catalogue()[name].config.endswith(f"{name}.yaml") for name in shipped)
    assert not catalogue().keys() & recipes().keys()


def test_its_addresses_and_hashes_are_the_lists(shared):
    ours = {
        (it.former_weights or it.weights).replace("hf://", "https://huggingface.co/"): it for it in catalogue().values()
    }
    for theirs in json.loads((shared / "reference/catalogue.json").read_text()):
        if theirs["sha256"] and "fno" not in theirs["listed_as"]:
            model = ours[theirs["weights"][0].replace("/resolve/main", "")]
            assert (model.sha256, model.bytes) == (theirs["sha256"], theirs["bytes"])


def test_models_are_found_by_words_stem_job_and_type(cli):
    assert names(cli("models", "De-Reverb", "--type", "mdx23c", "--json")) == ["aufr33_dereverb"]
    assert names(cli("models", "hyperace v2", "--stem", "Vocals", "--json")) == ["unwa_hyperace_v2_vocals"]
    assert names(cli("models", "--job", "karaoke", "--stem", "kick", "--json")) == []
    assert names(cli("models", "htdemucs", "--json")) == ["htdemucs"]
    listed = cli("models", "--job", "karaoke").out
    assert "becruily_karaoke" in listed and "kim_vocals" not in listed and "licence is its author's" in listed


@pytest.mark.parametrize(
    ("words", "advice"),
    [(["kimm_vocals"], "kim_vocals"), (["--stem", "vocls"], "vocals"), (["--download", "htdemucs_tf"], "htdemucs_ft")],
)
def test_a_mistyped_word_gets_the_nearest(cli, words, advice):
    status, _, err = cli("models", *words)
    assert status == 2 and advice in err.partition("Did you mean")[2]


def test_one_model_in_full_has_its_scores_source_and_test_set(cli):
    out = cli("models", "kim_vocals").out
    assert catalogue()["kim_vocals"].sha256 in out and "(not downloaded)" in out
    assert "vocals 10.98 dB on Multisong, according to https://" in out


@pytest.mark.parametrize(
    "model_type", ["mdx23c", "htdemucs", "conformer", "scnet_masked", "bs_roformer_experimental", "bs_roformer+axial"]
)
def test_a_name_downloads_weights_and_config_and_then_works_offline(cli, server, hub, list_model, tmp_path, model_type):
    model = stemsmith.build_model(config := tiny_config(model_type))
    weights = export([(model, config)], tmp_path / "out").read_bytes()
    strangers_run = b"run: {results_path: /elsewhere}\n"
    server.files |= {"a/b/m.ckpt": weights, "c.yaml": (tmp_path / "out/config.yaml").read_bytes() + strangers_run}
    entry = {"weights": "hf://a/b/m.ckpt", "config": f"{server.url}/c.yaml?key=secret"}
    list_model("mine", **entry, sha256=hashlib.sha256(weights).hexdigest())
    assert cli("models", "--download", "mine").status == 0
    server.close(), hub.close()
    shown = cli("models", "mine").out
    assert "(downloaded)" in shown and "secret" not in shown
    separator = stemsmith.load("mine", device="cpu")
    assert output_of(separator.model).equal(output_of(model)) and separator.config.run.results_path is None


def test_a_config_that_cannot_be_fetched_can_be_given(server, list_model, tmp_path):
    config = tiny_config()
    server.files["m.ckpt"] = export([(stemsmith.build_model(config), config)], tmp_path / "out").read_bytes()
    list_model("mine", weights=f"{server.url}/m.ckpt", config=f"{server.url}/gone.yaml")
    with pytest.raises(stemsmith.UserError, match=r"404.*--config_path"):
        stemsmith.load("mine")
    assert stemsmith.load("mine", config, "cpu").stems == config.training.instruments


def test_an_entry_may_name_a_file_beside_the_catalogue(base, list_model):
    list_model("mine", weights=base.name, sha256=hashlib.sha256(base.read_bytes()).hexdigest())
    list_model("changed", weights=base.name, sha256="0" * 64)
    assert len(stemsmith.load("mine", device="cpu").stems) == 4
    with pytest.raises(stemsmith.UserError, match="does not have the SHA-256"):
        stemsmith.load("changed")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"weight": "a.ckpt"}, "Did you mean weights"),
        ({"job": "karaoke"}, "has no weights"),
        ({"weights": "a.ckpt", "mirrors": ["hf://a/b/c.ckpt"]}, "no sha256"),
        ({"weights": "a.ckpt", "sha256": "abc"}, "64 hexadecimal digits"),
        ({"weights": "a.ckpt", "scores": [{"sdr": {"vocals": 12}}]}, "a test_set, a source"),
    ],
)
def test_a_wrong_entry_is_named(cli, list_model, entry, message):
    list_model("mine", **entry)
    status, _, err = cli("models")
    assert status == 2 and "mine.yaml: mine" in err and message in err


def test_a_link_to_a_web_page_is_shown_and_not_followed(server, list_model):
    list_model("mine", weights=f"{server.url}/view#key", config=f"{server.url}/config", needs_browser=True)
    with pytest.raises(stemsmith.UserError, match=r"in a browser.*view#key"):
        stemsmith.load("mine")
    assert not server.requests


@pytest.fixture
def mirrored(base, server, list_model):
    """Two dead addresses, one with wrong bytes, and a good one."""
    weights = base.read_bytes()
    server.files |= {"wrong.ckpt": weights[:-1] + b"?", "a/b/good.ckpt": weights}
    mirrors = ["hf://a/b/gone.ckpt", f"{server.url}/wrong.ckpt", "hf://a/b/good.ckpt"]
    facts = {"sha256": hashlib.sha256(weights).hexdigest(), "bytes": len(weights)}
    list_model("mine", weights=f"{server.url}/gone.ckpt?key=secret", mirrors=mirrors, **facts)
    return facts


def test_a_download_falls_through_to_the_address_that_has_the_right_bytes(cli, mirrored, server, hub):
    outcome = cli("models", "--download", "mine")
    assert outcome.status == 0 and outcome.err.count("Trying the next address") == 3 and "secret" not in outcome.err
    server.requests.clear(), hub.requests.clear()
    assert len(stemsmith.load("mine", device="cpu").stems) == 4 and not server.requests + hub.requests


def test_a_former_address_is_never_asked_but_its_download_still_serves(cli, mirrored, server, list_model):
    list_model("moved", weights=f"{server.url}/gone.ckpt", former_weights="hf://a/b/good.ckpt", **mirrored)
    assert cli("models", "--download", "moved").status == 2
    assert cli("models", "--download", "hf://a/b/good.ckpt", "moved").status == 0


def test_links_are_checked_without_a_download(cli, mirrored, server, hub, list_model):
    outcome = cli("models", "mine", "--check", "--json")
    assert outcome.status == 1 and [link["state"] for link in json.loads(outcome.out)] == ["dead", "dead", "ok", "ok"]
    assert {method for method, *_ in server.requests + hub.requests} == {"HEAD"} and "secret" not in outcome.out
    list_model("changed", weights="hf://a/b/good.ckpt", sha256="0" * 64, bytes=mirrored["bytes"])
    assert f"its SHA-256 is {mirrored['sha256']}, not 000" in cli("models", "changed", "--check").out


def test_the_updates_are_in_and_no_dead_address_is_used(shared):
    models = catalogue().values()
    addresses = {address for model in models for address in (*model.weight_addresses, *model.config_addresses)}
    for update in json.loads((shared / "reference/catalogue_updates.json").read_text()):
        assert not addresses & set(update.get("dead", ()))
        assert "sha256" not in update or update["sha256"] in {model.sha256 for model in models}


def test_models_are_filtered_by_licence(cli):
    def licences(wanted):
        return {model["licence"] for model in json.loads(cli("models", "--licence", wanted, "--json").out)}

    assert [licences(wanted) for wanted in ("mit", "CC BY-NC", "none")] == [{"MIT"}, {"CC-BY-NC-4.0"}, {None}]
    assert "research only" in cli("models", "htdemucs").out and "none is stated" in cli("models", "fruit_sw").out


def test_a_published_config_without_overlap_gets_one_unless_the_user_says(base, list_model):
    list_model("mine", weights=base.name)
    asked = [("mine", {}), ("mine", {"inference.num_overlap": 1}), (base, {})]
    assert [stemsmith.load(name, overrides=it).config.inference.num_overlap for name, it in asked] == [2, 1, 1]


def test_weights_with_rotary_tables_in_place_of_frequencies_load(base, tmp_path):
    """As BS-RoFormer SW's file has them: in fp16, shared by the layers, and beside biases of zero."""
    content, expected = torch.load(base), output_of(stemsmith.load(base, device="cpu").model)
    weights = content["model_state_dict"]
    for name in [name for name in weights if name.endswith(".freqs")]:
        angles = torch.arange(1151)[:, None] * weights.pop(name).repeat_interleave(2)
        for kind, table in {"cos": angles.cos().half(), "sin": angles.sin().half()}.items():
            weights |= dict.fromkeys(
                [name.replace("freqs", f"{kind}_emb"), f"{kind}_emb_time", f"{kind}_emb_freq"], table
            )
    weights["shared_qkv_bias"] = torch.zeros(48)
    torch.save(content, tmp_path / "sw.ckpt")
    assert output_of(stemsmith.load(tmp_path / "sw.ckpt", device="cpu").model).equal(expected)
    weights["cos_emb_time"][3] += 0.5
    torch.save(content, tmp_path / "learnt.ckpt")
    with pytest.raises(stemsmith.UserError, match="does not match the rotary embedding"):
        stemsmith.load(tmp_path / "learnt.ckpt")
