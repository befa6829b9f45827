import os
import shutil
import signal
import subprocess
import sys

import pytest
import safetensors.torch
import torch
import yaml

import stemsmith
from stemsmith.export.msst_config import for_msst
from stemsmith.export.writing import export
from stemsmith.losses.table import loss_coefs
from tests.file_server import FileServer
from tests.helpers import ROOT, agreement, noise, output_of, save_model, write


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


def names_in(folder):
    """Less the JSON files for other apps."""
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".json")


@pytest.mark.parametrize(
    ("section", "switch", "key"),
    [
        ("degradations", "noise", "noise_paths"),
        ("degradations", "reverb", "reverb_paths"),
        ("reverb", "enable", "ir_paths"),
    ],
)
def test_an_export_holds_no_path_and_is_scored_elsewhere(cli, songs, tmp_path, section, switch, key):
    sounds = write(tmp_path / "private/room.wav", noise(2, 2000)).parent
    settings = {section: {switch: True, key: [str(sounds)]}, "training": {"instruments": ["vocals"]}}
    save_model(tmp_path / "a.ckpt", **settings)
    outcome = cli("export", "--start_check_point", tmp_path / "a.ckpt", "--output", out := tmp_path / "out")
    assert f"{section}.{key}" in outcome.out
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in out.iterdir())
    shutil.rmtree(sounds)
    assert cli("valid", "--start_check_point", out, "--valid_path", songs / "song0").status == 0


def test_a_path_among_the_options_of_an_own_network_is_cut_to_its_name():
    model = {"table": "/home/me/a.npy", "parts": [{"file": "C:\\Users\\me\\b.pt"}, "~/c"], "hub": "org/name"}
    training = {"model_type": "custom", "instruments": ["vocals"]}
    config = stemsmith.load_config({"model": model, "training": training, "audio": {"chunk_size": 4096}})
    assert for_msst(config)["model"] == {"table": "a.npy", "parts": ({"file": "b.pt"}, "c"), "hub": "org/name"}


def test_of_two_exports_at_once_the_slower_is_refused(base, tmp_path):
    out, quick, slow = tmp_path / "shared/out", *(stemsmith.load(base, device="cpu") for _ in range(2))
    slow.model.final_norm.gamma.data += 1

    def overtaken():
        export([(quick.model, quick.config)], out)
        yield slow.model, slow.config

    with pytest.raises(stemsmith.UserError, match="already holds"):
        export(overtaken(), out)
    assert names_in(out.parent) == ["out"] and names_in(out) == ["README.md", "config.yaml", "model.ckpt"]
    assert torch.equal(output_of(model_in(out)), output_of(quick.model))


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot catch SIGTERM there")
def test_a_stopped_export_leaves_nothing(cli, base, tmp_path, monkeypatch):
    def stopped(config):
        assert callable(signal.getsignal(signal.SIGTERM))  # or the signal would end the tests
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr("stemsmith.export.writing.for_msst", stopped)  # after the weights are written
    assert cli("export", "--start_check_point", base, "--output", tmp_path / "shared/out").status == 130
    assert not names_in(tmp_path / "shared")


KILLED = """
import os, pathlib, sys
from stemsmith.utils.staging import staged

out = pathlib.Path(sys.argv[1])
with staged(out, []) as stage:
    for name in "model.ckpt", "config.yaml":
        (stage / name).write_text("lost")
    if sys.argv[2] == "writing":
        os._exit(9)
    sys.addaudithook(lambda event, _: event == "os.rename" and (out / "model.ckpt").exists() and os._exit(9))
"""


@pytest.mark.parametrize(("moment", "left"), [("writing", []), ("moving", ["model.ckpt"])])
def test_a_killed_export_does_not_block_its_rerun(cli, base, tmp_path, moment, left):
    (out := tmp_path / "shared/out").mkdir(parents=True)
    (out / "README.md").touch()
    assert subprocess.run([sys.executable, "-c", KILLED, out, moment], cwd=ROOT).returncode == 9
    assert names_in(out) == ["README.md", *left]
    assert cli("export", "--start_check_point", base, "--output", out).status == 0
    assert names_in(out.parent) == ["out"] and names_in(out) == ["README.md", "config.yaml", "model.ckpt"]


@pytest.mark.parametrize(("best", "is_told"), [(4.5, True), (5.0, True), (5.5, False)])
def test_a_fine_tune_that_never_beat_its_start_says_so(cli, base, tmp_path, best, is_told):
    (folder := tmp_path / "run").mkdir()
    early = folder / "model_bs_roformer_ep_1_sdr_4.0000.ckpt"
    stored = torch.load(base)
    stored["config"]["run"]["start_check_point"] = "kim_vocals"
    for path, score in (early, 4.0), (folder / "last_bs_roformer.ckpt", best):
        torch.save(stored | {"start_score": {"score": 5.0, "best": score, "metric": "sdr"}}, path)
    outcome = cli("export", "--start_check_point", folder, "--output", tmp_path / "a")
    assert outcome.status == 0 and (f"never beat its start: its best sdr is {best:.2f}" in outcome.err) == is_told
    assert ("Consider exporting kim_vocals instead." in outcome.err) == is_told
    assert "its best sdr is 4.00" in cli("export", "--start_check_point", early, "--output", tmp_path / "b").err
    assert not cli("export", "--start_check_point", base, "--output", tmp_path / "c").err
