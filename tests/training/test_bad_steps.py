"""NaN, exceptions, a lack of memory and failing logs, in one process."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import stemsmith
from stemsmith import UserError
from stemsmith.training.logging import metrics_file
from stemsmith.training.validation import validator
from tests.faults import FAULTY, faulty_config
from tests.helpers import RATE, ROOT, flat, logged, noise, read, tiny_config
from tests.runs import last_state, train_flags


@pytest.fixture
def train(songs, tmp_path, monkeypatch):
    def call(fault="::", training=None, **options):
        monkeypatch.setenv("FAULT", fault)
        return stemsmith.train(faulty_config(**training or {}), songs, songs, tmp_path, model_type=FAULTY, **options)

    return call


@pytest.mark.parametrize("kind", ["nan", "gradient", "forward", "backward", "memory"])
def test_a_bad_step_is_skipped_counted_and_its_batch_kept(train, tmp_path, kind):
    run = train(f"{kind}:0:4,6", {"max_bad_steps": 2}, safe_mode=kind not in ("nan", "gradient"))
    assert (run.step, logged(tmp_path)[-1]["train/skipped_steps"]) == (8, 2)
    assert last_state(tmp_path)["training_state"]["ema"]["n_averaged"] == 6

    batch = torch.load(tmp_path / "bad_batches/step_4_rank_0.pt", weights_only=True)
    source = batch["sources"][1]["bass"]
    start = round(source["seconds"] * RATE)
    np.testing.assert_array_equal(batch["target"][1, 1], read(source["file"])[:, start : start + 4096])


def test_a_streak_stops_the_run_with_its_checkpoint_intact(train, tmp_path):
    with pytest.raises(UserError, match="3 steps in a row failed"):
        train("nan:0:5,6,7", {"max_bad_steps": 3})
    assert last_state(tmp_path)["training_state"]["progress"]["step"] == 4
    assert train(resume=True).step == 8


def test_the_scalers_overflows_are_no_streak(train, tmp_path):
    train("gradient:0:1,2,3,4", {"max_bad_steps": 2, "precision": "fp16"})
    assert logged(tmp_path)[-1]["train/skipped_steps"] >= 4
    assert not (tmp_path / "bad_batches").exists()


def test_ruined_weights_never_replace_the_last_checkpoint(songs, tmp_path):
    good = stemsmith.train(tiny_config(training={"num_steps": 1}), songs, songs, tmp_path)
    weights = flat(stemsmith.load(good.last_checkpoint).model)
    with pytest.raises(UserError, match="At step 2 the model produces NaN"):
        stemsmith.train(
            tiny_config(training={"num_steps": 1, "num_epochs": 2, "lr": 1e30}), results_path=tmp_path, resume=True
        )
    assert flat(stemsmith.load(good.last_checkpoint).model).equal(weights)


def test_without_safe_mode_an_exception_ends_the_run(train):
    with pytest.raises(ValueError, match="planted"):
        train("forward:0:1")


def test_separation_that_runs_out_of_memory_gets_advice(run):
    separator = stemsmith.load(run.folder)
    separator.model.register_forward_pre_hook(lambda *_: torch.empty(2**55))
    with pytest.raises(UserError, match=r"inference\.batch_size"):
        separator.separate(noise(2, 100))


def test_safe_mode_survives_a_failing_validation(train, monkeypatch, caplog):
    monkeypatch.setattr(validator.Scorer, "score_song", lambda *_, **__: 1 / 0)
    run = train(safe_mode=True)
    assert (run.step, run.best_checkpoint) == (8, None)
    assert "no score. ZeroDivisionError" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_a_row_that_does_not_fit_leaves_no_half_line(tmp_path):
    import resource

    path, limits = tmp_path / "metrics.jsonl", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text('{"step": 1}\n')
    resource.setrlimit(resource.RLIMIT_FSIZE, (16, limits[1]))
    try:
        with pytest.raises(OSError):
            metrics_file.append(path, {"step": 2})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert logged(tmp_path) == [{"step": 1}]


def test_a_console_that_goes_away_does_not_end_the_run(songs, tmp_path):
    command = [sys.executable, ROOT / "train.py", *train_flags(tiny_config(), songs, tmp_path / "run")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
        assert process.wait(120) == 0
    assert "Done after step 2" in (tmp_path / "run/train.log").read_text()
