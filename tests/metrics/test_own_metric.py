"""A user's metric, from training through reports."""

import json
import shlex

import numpy as np
import pytest
import torch

import stemsmith
from stemsmith import UserError
from tests.helpers import gains_separator, logged, tiny_config
from tests.runs import train_flags

PATH = f"{__name__}:peak_2"


def peak_2(estimate, reference, mixture, sample_rate):
    """Its name ends in a number, as the score does that follows it in a checkpoint's name."""
    return -np.abs(estimate - reference).max()


def test_it_chooses_the_best_and_is_needed_only_to_resume(cli, songs, tmp_path):
    config, folder = tiny_config(training={"num_epochs": 2, "valid_max_seconds": 0.3}), tmp_path / "run"
    own = ["--metrics", "si_sdr", PATH, "--metric_for_scheduler", "peak_2"]
    printed = shlex.split(cli("train", *train_flags(config, songs, folder, *own)).out.splitlines()[-1])
    refused = cli("train", "--resume", "--results_path", folder)
    assert refused.status == 2 and "--metrics package.module:peak_2" in refused.err
    resumed = cli(*printed[printed.index("train") :])
    assert resumed.status == 0 and "is reset" not in resumed.err

    scores = [row["valid/peak_2"] for row in logged(folder)]
    assert len(scores) == 4 and logged(folder)[-1]["best_score"] == max(scores)
    assert stemsmith.load(folder, device="cpu").checkpoints[0].path.name.endswith(f"_peak_2_{max(scores):.4f}.ckpt")
    assert f"{max(scores):.2f}" in cli("compare", folder, "--metric", "peak_2").out

    valid = ["valid", "--start_check_point", folder, "--valid_path", songs / "song0"]
    assert cli(*valid).status == cli(*valid, "--metrics", PATH, "--report", tmp_path / "report").status == 0
    assert json.loads((tmp_path / "report/scores.json").read_text())["baseline"]["mean"]["peak_2"] < 0
    assert "peak_2" in (tmp_path / "report/index.html").read_text(encoding="utf-8")
    assert "level" in cli("compare", tmp_path / "report", tmp_path / "report", "--metric", "peak_2").out


def test_it_gets_arrays_of_its_own_and_may_shadow_a_name(songs):
    def sdr(estimate, reference, mixture, sample_rate):
        assert estimate.shape == reference.shape == mixture.shape == (2, sample_rate)
        value = 10 * torch.tensor(np.square(reference).sum() / np.square(estimate - reference).sum()).log10()
        estimate[:], reference[:] = 0, 0
        return value

    separator = gains_separator([0.4, 0.3, 0.2, 0.1])
    mean = stemsmith.validate(separator, songs, metrics=[sdr, "si_sdr"])["mean"]
    assert mean.pop("own_sdr") == pytest.approx(mean["sdr"], abs=1e-4)
    assert mean == stemsmith.validate(separator, songs, metrics="si_sdr")["mean"]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda estimate, reference: 0, "raised TypeError.*is called as function"),
        (lambda estimate, *_: estimate.mean(axis=1), r"returned an array of shape \(2,\)"),
        (lambda *_: "good", "returned 'good'"),
        (lambda *_: np.float32("nan"), "returned nan"),
        (f"{__name__}:absent", "is not a function"),
    ],
)
def test_a_fault_shows_before_the_first_step(songs, tmp_path, metric, message):
    with pytest.raises(UserError, match=message):
        stemsmith.train(tiny_config(), songs, songs, tmp_path, metrics=metric)
    assert not list(tmp_path.glob("*.ckpt"))


def test_no_config_names_its_code(songs, tmp_path):
    with pytest.raises(UserError, match="Only --metrics may name code"):
        stemsmith.train(tiny_config(run={"metrics": [PATH]}), songs, songs, tmp_path)
