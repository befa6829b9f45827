import json
import subprocess
import sys

import pytest
import torch

import stemsmith
from tests.helpers import ROOT, STEMS, read

TRAIN = ["train", "--config_path", "bs_roformer_small", "--data_path", "a", "--valid_path", "b", "--results_path", "c"]


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["train.py", "--help"], 0),
        (["valid.py", "--help"], 0),
        (["inference.py", "--help"], 0),
        (["-m", "stemsmith", "--help"], 0),
        (["-m", "stemsmith", *TRAIN, "--set", "model.dmi=1"], 2),
    ],
)
def test_help_and_config_mistakes_need_no_torch(words, status):
    done = subprocess.run([sys.executable, "-X", "importtime", *words], capture_output=True, text=True, cwd=ROOT)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status
    assert "stemsmith.cli" in imported and "torch" not in imported


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train"], "needs --config_path"),
        (["valid"], "required: --valid_path"),
        ([*TRAIN, "--datapath", "x"], "Did you mean --data_path?"),
        ([*TRAIN, "--launcher", "x", "--experiment=y"], "MSST's --launcher, --experiment"),
        ([*TRAIN, "and more"], "in quotes"),
        ([*TRAIN, "--set", "training.lr"], "KEY=VALUE"),
        ([*TRAIN, "--set", "training.model_type=os:system"], "may not name code"),
        ([*TRAIN, "--num-workers", "-1"], "run.num_workers must be"),
        ([*TRAIN, "--device", "tpu"], "no device 'tpu'"),
        ([*TRAIN, "--device_ids", "0", "0"], "names a device twice"),
        (["inference", "--start_check_point", "a", "--input_folder", "", "--store_dir", "b"], "name is empty"),
        (["train", "--resume", "--results_path", "c"], "no run to resume in c"),
        ([*TRAIN, "--metrics", "loudness"], "one of sdr, csdr, si_sdr"),
        ([*TRAIN, "--data_path", "later"], "Cannot read the folder a"),
    ],
)
def test_a_mistake_is_one_line_with_status_2(cli, words, message):
    outcome = cli(*words)
    assert outcome.status == 2
    assert message in outcome.err and outcome.err.count("\n") == 1


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="needs a CPU-only torch")
def test_cuda_on_a_cpu_only_torch(cli, run, songs):
    valid = ["valid", "--start-check-point", run.folder, "--valid-path", songs]
    assert "Install a CUDA build" in cli(*valid, "--device", "cuda").err
    assert " on cpu " in cli(*valid, "--device_ids", 0).out


def test_demo(cli, tmp_path):
    shorter = ["training.num_epochs=1", "training.num_steps=1", "training.ema_momentum=0", "model.dim=8"]
    outcome = cli("demo", "--output", tmp_path, "--set", *shorter, "inference.num_overlap=1")
    assert outcome.status == 0 and f"Listen in {tmp_path / 'listen'}" in outcome.out
    assert all(read(tmp_path / f"listen/{name}.wav").any() for name in ["mixture", *STEMS])
    scored = json.loads((tmp_path / "report/scores.json").read_text())["songs"]
    assert len(scored) == 3 and not any((tmp_path / "songs/train" / name).exists() for name in scored)
    assert "not empty" in cli("demo", "--output", tmp_path).err


def test_every_public_name_resolves():
    assert [getattr(stemsmith, name).__name__ for name in stemsmith.__all__] == stemsmith.__all__
