import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

import stemsmith
from stemsmith import UserError
from stemsmith.checkpoints.files import read_checkpoint, write_checkpoint
from tests.helpers import ROOT, STEMS, agreement, flat, read, tiny_config


@pytest.fixture
def model():
    return stemsmith.build_model(tiny_config(model={"depth": 2}))


def prefixed(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


FORMS = {
    "bare": lambda it: it,
    "state": lambda it: {"state": it},
    "any key": lambda it: {"net": it, "step": torch.tensor(5), "rng": torch.get_rng_state(), "state": {"epoch": 2}},
    "beside an optimizer": lambda it: {"model": it, "optimizer": {"state": {0: {"exp_avg": torch.ones(3)}}}},
    "ddp": lambda it: {"state_dict": prefixed("module.", it)},
    "compiled ddp": lambda it: prefixed("module._orig_mod.", it),
    "lightning": lambda it: {"state_dict": prefixed("model.", it) | {"loss.window": torch.ones(4)}, "epoch": 3},
    "numpy scores": lambda it: {"model_state_dict": it, "best": np.float32(1), "all": [np.float64(2), np.ones(2)]},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zipped", [True, False])
def test_other_tools_forms_load(model, tmp_path, form, zipped):
    torch.save(FORMS[form](model.state_dict()), tmp_path / "w.ckpt", _use_new_zipfile_serialization=zipped)
    assert flat(stemsmith.load(tmp_path / "w.ckpt", tiny_config(model={"depth": 2}), "cpu").model).equal(flat(model))


def test_fp16_safetensors_with_shared_tensors_stored_once(model, tmp_path):
    safetensors.torch.save_model(model.half(), tmp_path / "w.safetensors")
    loaded = stemsmith.load(tmp_path / "w.safetensors", tiny_config(model={"depth": 2}), "cpu").model
    assert flat(loaded).equal(flat(model))
    assert {it.dtype for it in loaded.parameters()} == {torch.float32}


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_code_is_refused_and_does_not_run(tmp_path, zipped):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"w": torch.ones(1), "x": Trap()}, tmp_path / "w.ckpt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match="pickles code"):
        read_checkpoint(tmp_path / "w.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda it: it[: len(it) // 2], "truncated"),
        (lambda it: safetensors.torch.save({"w": torch.ones(99)})[:-8], "truncated"),
        (lambda it: b"", "is empty"),
        (lambda it: b"\n<!DOCTYPE html><html>", "an HTML page"),
        (lambda it: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
)
def test_spoilt_files(run, tmp_path, spoil, message):
    (tmp_path / "w.ckpt").write_bytes(spoil(run.best_checkpoint.read_bytes()))
    with pytest.raises(UserError, match=message):
        stemsmith.load(tmp_path / "w.ckpt")


def test_no_changed_byte_changes_a_weight_unnoticed(tmp_path):
    path, weights = tmp_path / "w.ckpt", torch.arange(1.0, 9)
    torch.save({"a.weight": weights}, path)
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            assert read_checkpoint(path, lazy=False).weights["a.weight"].equal(weights)
        except UserError as error:
            refused += 1
            assert "damaged" in str(error)
    assert refused > weights.nbytes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"epoch": 1}, "holds no weights"),
        ([1], "holds a list"),
        ({"net": {"w": torch.ones(2)}, "ema": {"w": torch.ones(2)}}, "several sets of weights: net, ema"),
        ({"w": torch.ones(1)}, "--config_path"),
        ({"format_version": 99, "config": {}}, "Upgrade"),
    ],
)
def test_files_that_cannot_give_a_model(tmp_path, content, message):
    torch.save(content, tmp_path / "w.ckpt")
    with pytest.raises(UserError, match=message):
        stemsmith.load(tmp_path / "w.ckpt")


@pytest.mark.parametrize(
    ("model_type", "options", "message"),
    [
        ("bs_roformer", {"dim": 32}, "model.dim is 32 in the weights and 16 in the config"),
        ("bs_roformer", {"depth": 3}, "model.depth is 3 in the weights and 1 in the config"),
        ("bs_roformer", {"mask_estimator_depth": 3}, "model.mask_estimator_depth is 3 in the weights and 2"),
        ("bs_roformer", {"heads": 4}, "of another shape"),
        ("bs_roformer", {"time_transformer_depth": 2}, "that this network lacks"),
        ("mel_band_conformer", {}, "the model type is mel_band_conformer in the weights"),
    ],
)
def test_a_misfit_is_named_in_a_line(tmp_path, model_type, options, message):
    torch.save(stemsmith.build_model(tiny_config(model_type, model=options)).state_dict(), tmp_path / "w.ckpt")
    with pytest.raises(UserError, match=message) as error:
        stemsmith.load(tmp_path / "w.ckpt", tiny_config())
    assert len(str(error.value).replace(str(tmp_path), "")) < 240


@pytest.mark.parametrize(
    "change",
    [
        {"training": {"instruments": STEMS[::-1]}},
        {"model": {"stft_hop_length": 128}},
        {"audio": {"sample_rate": 48000}},
    ],
)
def test_a_config_that_fits_the_shapes_but_not_the_training_is_refused(run, change):
    assert stemsmith.load(run.folder, tiny_config(inference={"num_overlap": 4})).stems == STEMS
    with pytest.raises(UserError, match="trained with another config"):
        stemsmith.load(run.folder, tiny_config(**change))


def test_a_folder_gives_its_best_by_number_and_never_guesses(tmp_path):
    for name in ("model_x_ep_1_sdr_-11.0000", "model_x_ep_2_sdr_10.0000", "model_x_ep_3_sdr_9.0000", "last_x"):
        torch.save({"w": torch.ones(1)}, tmp_path / f"{name}.ckpt")
    assert read_checkpoint(tmp_path).path.name == "model_x_ep_2_sdr_10.0000.ckpt"
    for number, file in enumerate(list(tmp_path.glob("model_*"))):
        file.rename(tmp_path / f"{number}.ckpt")
    with pytest.raises(UserError, match="holds several"):
        read_checkpoint(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_a_write_that_runs_out_of_room_leaves_the_earlier_file(model, tmp_path):
    path = tmp_path / "last.ckpt"
    write_checkpoint(path, tiny_config(), model.state_dict())
    before = path.read_bytes()
    script = (
        "import resource, sys, pathlib, torch; from stemsmith.checkpoints.files import write_checkpoint;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000));"
        "write_checkpoint(pathlib.Path(sys.argv[1]), {}, {'w': torch.ones(10**6)})"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, cwd=ROOT)
    assert f"UserError: Cannot write {path}" in done.stderr
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("which", "name"), [("best", ""), ("last", "last_bs_roformer.ckpt")])
def test_a_stored_run_of_format_1_still_separates_the_same(which, name):
    folder = ROOT / "tests/stored/format_1"
    separator = stemsmith.load(folder / name, device="cpu")
    vocals = separator.separate(read(folder / "mixture.wav"))["vocals"]
    assert agreement(read(folder / f"vocals_{which}.wav"), vocals) > 80
    assert stemsmith.load_config(folder / "config.yaml").model == separator.config.model


def test_a_bias_that_the_network_lacks_matters_only_if_it_is_not_zero(tmp_path):
    weights, name = stemsmith.build_model(tiny_config()).state_dict(), "layers.0.0.layers.0.0.to_qkv.bias"
    for value in 0, 1:
        torch.save(weights | {name: torch.full((48,), value)}, tmp_path / f"{value}.ckpt")
    assert stemsmith.load(tmp_path / "0.ckpt", tiny_config(), "cpu").model.state_dict().keys() == weights.keys()
    with pytest.raises(stemsmith.UserError, match="that this network lacks"):
        stemsmith.load(tmp_path / "1.ckpt", tiny_config())
