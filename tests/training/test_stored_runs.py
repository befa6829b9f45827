"""Runs that release 3568e2b left, made by `tests/stored/make_runs.py`."""

import hashlib
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

import stemsmith
from stemsmith.utils.digest import digest
from tests.helpers import ROOT, agreement, logged
from tests.runs import last_state
from tests.stored.make_runs import RUNS

LONGER = ["--set", "training.num_epochs=4"]


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests/stored/3568e2b.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEMSMITH_CACHE", str(tmp_path / "cache"))


def weights_in(folder):
    return torch.cat([tensor.flatten() for tensor in last_state(folder)["model_state_dict"].values()])


def history_in(folder):
    return last_state(folder)["training_state"]["progress"]["history"]


def curves(folder):
    keys = ("step", "score", "best_score", "train/loss", "train/lr", "valid")
    return [{key: value for key, value in row.items() if key.startswith(keys)} for row in logged(folder)]


def assert_same_end(name, folder, start):
    """On the machine that made the runs they are equal to the bit. Another CPU rounds differently."""
    assert agreement(torch.from_numpy(np.load(f"ended/{name}/weights.npy")) - start, weights_in(folder) - start) > 50


@pytest.mark.parametrize("name", RUNS)
def test_a_run_keeps_its_scores_and_ends_as_it_would_have(cli, name):
    folder = Path("runs", name)
    start, history = weights_in(folder), history_in(folder)
    outcome = cli("train", "--resume", "--results_path", folder, *LONGER)
    assert outcome.status == 0 and outcome.err.count("Changed ") == 1, outcome.err
    assert "have changed" not in outcome.err and "partial" not in outcome.err
    assert history_in(folder)[: len(history)] == history and len(history_in(folder)) == len(history) + 2
    torch.testing.assert_close(curves(folder), curves(Path("ended", name)), atol=1e-3, rtol=0)
    assert_same_end(name, folder, start)


def test_a_kept_state_starts_a_branch(cli):
    state = min(Path("runs/states").glob("state_*.ckpt"))
    outcome = cli("train", "--resume_from", state, "--results_path", "branch", *LONGER)
    assert outcome.status == 0 and "have changed" not in outcome.err
    # The parent has pruned the best checkpoint of step 3, so the branch scores those weights again.
    assert [validation["step"] for validation in history_in(Path("branch"))] == [3, 3, 6, 9, 12]
    assert_same_end("states", Path("branch"), weights_in(Path("runs/states")))


@pytest.mark.parametrize("change", ["degradations.noise=0.8", "inference.num_overlap=3"])
def test_a_change_of_validation_still_shows(cli, change):
    outcome = cli("train", "--resume", "--results_path", "runs/degradations", "--set", "training.num_epochs=3", change)
    assert "The best score is reset" in outcome.err and len(history_in(Path("runs/degradations"))) == 1


def test_a_teachers_cache_is_used_where_it_lies(cli):
    song = Path("unlabelled/c.flac").resolve()
    key = hashlib.sha256(repr((song, song.stat().st_size, song.stat().st_mtime_ns)).encode()).hexdigest()[:16]
    folder = Path("cache/teachers/96cf35db790b1c13", f"c-{key}")
    folder.mkdir(parents=True)
    for stem in "vocals", "other", ".remainder":
        (folder / f"{stem}.flac").write_bytes(song.read_bytes())
    outcome = cli("train", "--resume", "--results_path", "runs/distillation", "--set", "training.num_epochs=3")
    assert outcome.status == 0 and list(Path("cache/teachers").glob("*/*")) == [folder]


def test_a_digest_takes_plain_data_only():
    assert digest({"a": (1, 2.5), "b": b"x"}, None) == digest({"b": b"x", "a": [1, 2.5]}, None) == "0b0ccff214f12ae4"
    with pytest.raises(TypeError):
        digest(stemsmith.UserError())
