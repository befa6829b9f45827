"""A run that is stopped or killed, and resumed, ends as one that never was."""

import os
import random
import shlex
import shutil
import signal
import time

import pytest
import torch

import stemsmith
from stemsmith import UserError
from stemsmith.training.optim.table import OPTIMIZERS
from stemsmith.utils.fields import plain
from tests.faults import FAULTY, faulty_config
from tests.helpers import ROOT, logged, tiny_config
from tests.own_parts import ADVERSARIAL
from tests.runs import (
    assert_same_run,
    busy_config,
    last_state,
    posix_only,
    rows_in,
    started,
    train_flags,
    train_in_a_process,
    wait_until,
)

# Adam that moves neither a moment nor a weight, so that what is saved later is what was loaded.
STANDSTILL = {"betas": [1 - 1e-12] * 2, "eps": 1e20}
KILLS = int(os.environ.get("STEMSMITH_KILLS", 3))


@pytest.fixture
def copy_of_run(run, tmp_path):
    return shutil.copytree(run.folder, tmp_path / "run")


def resume(cli, folder, *settings):
    return cli("train", "--resume", "--results_path", folder, *(["--set", *settings] if settings else []))


@posix_only
def test_sigkill_at_random_moments(songs, tmp_path):
    config = busy_config(num_epochs=KILLS * 2, save_every_steps=3, log_every=1, **ADVERSARIAL)
    stemsmith.train(config, songs, songs, tmp_path / "calm", pre_valid=True)
    folder, moments, torn_saves = tmp_path / "killed", random.Random(0), 0
    flags = train_flags(config, songs, folder, "--resume", "--pre_valid")
    for kill in range(KILLS):
        with started("train.py", *flags, "--num_workers", kill % 3) as process:
            wait_until(lambda kill=kill: "step/s" in process.output() and rows_in(folder) > 6 * kill, process)
            if kill % 2:
                wait_until(lambda: any(folder.glob(".*.partial")), process, every=0.001)
            else:
                time.sleep(moments.uniform(0, 0.15))
        torn_saves += any(folder.glob(".*.partial"))
    train_in_a_process(*flags)
    print(f"{KILLS} kills, {torn_saves} of them during a save")
    assert_same_run(folder, tmp_path / "calm")
    assert not any(folder.glob(".*.partial"))


@posix_only
def test_sigterm_to_every_process_saves_and_prints_a_command_that_continues(songs, tmp_path):
    config, folder = busy_config(num_epochs=8), tmp_path / "my run"
    stemsmith.train(config, songs, songs, tmp_path / "calm")
    with started("train.py", *train_flags(config, songs, folder, "--num_workers", 2)) as process:
        wait_until(lambda: rows_in(folder), process)
        with pytest.raises(UserError, match="in use by another run"):
            stemsmith.train(results_path=folder, resume=True)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM, process.output()
        _python, _script, *flags = shlex.split(process.output().splitlines()[-1])
    train_in_a_process(*flags)
    assert_same_run(folder, tmp_path / "calm")


@posix_only
@pytest.mark.parametrize(
    ("fault", "stop", "step"),
    [
        ("SIGINT:0:3", "SIGINT", 3),
        ("SIGHUP:0:1", "SIGHUP", 1),
        ("SIGUSR1:0:4", "SIGUSR1", 4),
        ("late SIGTERM:0:4", "SIGTERM", 4),
        ("SIGTERM:0:8", "SIGTERM", 8),
    ],
)
def test_a_signal_finishes_the_step_and_leaves_validation_for_later(songs, tmp_path, monkeypatch, fault, stop, step):
    def train(name):
        config = faulty_config(log_every=2)
        return stemsmith.train(config, songs, songs, tmp_path / name, model_type=FAULTY, resume=True)

    if signal.getsignal(signal.Signals[stop]) == signal.SIG_IGN and stop == "SIGHUP":
        pytest.skip("running under nohup")
    handler = signal.getsignal(signal.SIGINT)
    calm = train("calm")
    monkeypatch.setenv("FAULT", fault)
    stopped = train("stopped")
    assert (stopped.stopped_by, stopped.step) == (stop, step)
    assert not any("valid/sdr" in row for row in logged(stopped.folder) if row["step"] == step)
    monkeypatch.delenv("FAULT")
    assert train("stopped").stopped_by is None
    assert_same_run(stopped.folder, calm.folder)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    "settings",
    [*({"optimizer": name} for name in OPTIMIZERS), {"precision": "fp16"}, {"scheduler": "cosine_scheduler"}],
    ids=str,
)
def test_every_optimizer_and_the_scaler_resume_exactly(cli, songs, tmp_path, settings):
    settings = {"num_epochs": 2, "num_steps": 3, "ema_momentum": 0.9, "valid_max_seconds": 0.1} | settings
    stemsmith.train(tiny_config(training=settings), songs, songs, tmp_path / "calm")
    stemsmith.train(tiny_config(training=settings | {"max_steps": 3}), songs, songs, tmp_path / "capped")
    assert resume(cli, tmp_path / "capped", "training.max_steps=null").status == 0
    assert_same_run(tmp_path / "capped", tmp_path / "calm")


def test_raising_num_epochs_extends_a_finished_run(cli, songs, tmp_path):
    stemsmith.train(busy_config(num_epochs=3), songs, songs, tmp_path / "long")
    stemsmith.train(busy_config(num_epochs=1), songs, songs, tmp_path / "short")
    assert "training.num_epochs=2" in resume(cli, tmp_path / "short").out
    assert "Changed training.num_epochs: 1 -> 3" in resume(cli, tmp_path / "short", "training.num_epochs=3").err
    assert_same_run(tmp_path / "short", tmp_path / "long")


def test_changes_are_reported_and_take_effect(cli, copy_of_run):
    state = last_state(copy_of_run)
    state["training_state"]["scheduler"]["scale"] = 0.25  # as after two plateaus
    torch.save(state, copy_of_run / "last_bs_roformer.ckpt")
    changes = ["training.num_epochs=3", "training.lr=5e-4", "training.batch_size=3", "training.num_steps=2"]
    more = ["training.lr_by_module.layers.0=0", "model.ff_dropout=0.1", "training.ema_momentum=0"]
    outcome = resume(cli, copy_of_run, *changes, *more)
    assert "Changed training.lr: 0.003 -> 0.0005" in outcome.err and "global batch changes from 2 to 3" in outcome.err
    assert "epoch changes from 6 to 2 steps" in outcome.err

    after = last_state(copy_of_run)
    assert [logged(copy_of_run)[-1][key] for key in ("step", "epoch", "train/lr")] == [14, 3, 5e-4]
    assert after["training_state"]["progress"]["next_example"] == 24 + 6
    assert {it["step"].item() for it in after["training_state"]["optimizer"]["state"].values()} == {14}
    for name, weights in after["model_state_dict"].items():
        assert weights.equal(state["model_state_dict"][name]) == name.startswith("layers.0."), name


@pytest.mark.parametrize(
    "change",
    [
        "model.dim=32",
        "training.optimizer=sgd",
        "training.instruments=[bass,drums,other,vocals]",
        "optimizer.amsgrad=true",
    ],
)
def test_a_change_that_cannot_be_honoured_is_refused_and_touches_nothing(cli, copy_of_run, change):
    before = {file: file.read_bytes() for file in copy_of_run.iterdir()}
    outcome = resume(cli, copy_of_run, change)
    assert outcome.status == 2 and f"a changed {change.partition('=')[0]}" in outcome.err
    assert {file: file.read_bytes() for file in copy_of_run.iterdir()} == before


def test_a_run_goes_on_as_it_began_though_its_recipe_was_tuned_since(cli, songs, tmp_path):
    then = {"training.optimizer": "adamw", "audio.chunk_size": 30_000, "training.valid_max_seconds": 1}
    then["model.ff_dropout"] = 0.1
    short = {"training.num_epochs": 1, "training.num_steps": 1, "training.ema_momentum": 0}
    stemsmith.train(stemsmith.load_config("bs_roformer_small", then | short), songs, songs, tmp_path, num_workers=0)
    again = ["train", "--resume", "--results_path", tmp_path, "--set", "training.num_epochs=2", "--config_path"]
    outcome = cli(*again, "bs_roformer")
    assert outcome.status == 2 and "model.dim: 64 -> 384" in outcome.err
    outcome = cli(*again, "bs_roformer_small")
    assert (outcome.status, outcome.err.count("Changed"), logged(tmp_path)[-1]["step"]) == (0, 1, 2)


def test_flags_that_are_not_given_again_keep_their_values(songs, tmp_path, caplog):
    stemsmith.train(tiny_config(), songs, songs, tmp_path, seed=5, dataset_type=4)
    stemsmith.train(tiny_config(training={"num_epochs": 2}), results_path=tmp_path, resume=True)
    assert [it.message for it in caplog.records if "Changed" in it.message] == ["Changed training.num_epochs: 1 -> 2"]


def test_moved_songs_are_the_same_but_other_validation_starts_the_best_afresh(cli, copy_of_run, songs, tmp_path):
    moved, earlier = shutil.copytree(songs, tmp_path / "moved"), set(copy_of_run.glob("model_*"))
    again = ["train", "--resume", "--results_path", copy_of_run, "--set", "training.num_epochs=3"]
    assert "is reset" not in cli(*again, "training.num_epochs=2", "--valid_path", moved).err
    (moved / "song0").rename(moved / "another of the same length")
    assert "is reset" in cli(*again, "training.keep_best=1", "--valid_path", moved).err
    assert len(last_state(copy_of_run)["training_state"]["progress"]["history"]) == 1
    assert {it.name for it in earlier} == {it.name for it in (copy_of_run / "superseded").iterdir()}
    assert ["_ep_3_" in it.name for it in copy_of_run.glob("model_*")] == [True]


def test_rows_after_the_checkpoint_and_a_torn_line_are_dropped(cli, copy_of_run):
    with (copy_of_run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 16}\n{"ste')
    resume(cli, copy_of_run, "training.num_epochs=3")
    assert [row["step"] for row in logged(copy_of_run)] == [0, 4, 6, 8, 12, 16, 18]


def test_the_last_checkpoint_alone_is_enough(run, songs, tmp_path):
    shutil.copy(run.last_checkpoint, tmp_path)
    assert stemsmith.train(results_path=tmp_path, resume=True).step == 12


def test_resume_never_starts_over_on_top_of_best_checkpoints(cli, copy_of_run):
    (copy_of_run / "last_bs_roformer.ckpt").unlink()
    assert "would overwrite" in resume(cli, copy_of_run).err


def test_a_stored_run_of_format_1_resumes(cli, songs, tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format_1", tmp_path / "run")
    song = shutil.copytree(songs / "song0", tmp_path / "songs/a").parent
    paths = ["--data_path", song, "--valid_path", song, "--results_path", folder]
    outcome = cli("train", "--resume", *paths, "--set", "training.num_epochs=2")
    assert outcome.status == 0 and "is reset" not in outcome.err
    state = last_state(folder)["training_state"]
    assert {it["step"].item() for it in state["optimizer"]["state"].values()} == {4}
    assert (state["ema"]["n_averaged"], len(state["progress"]["history"])) == (4, 2)


class TestContinuingMsst:
    FLAGS = ("optimizer", "scheduler", "epoch", "best_metric", "all_metrics", "all_losses")

    @pytest.fixture
    def start(self, shared):
        return shared / "reference/trained/msst_training.ckpt"

    def test_goes_on_with_its_third_epoch_and_each_moment_on_its_parameter(self, shared, start, songs, tmp_path):
        theirs = torch.load(start, weights_only=True)
        loads = {f"load_{flag}": True for flag in self.FLAGS}
        frozen = {"training.num_epochs": 3, "training.log_every": 4, "optimizer": STANDSTILL}
        config = stemsmith.load_config(start.with_suffix(".yaml"), frozen)
        stemsmith.train(config, songs, songs, tmp_path, start_check_point=start, **loads)

        rows = logged(tmp_path)
        assert [(row["epoch"], row["step"]) for row in rows] == [(1, 4), (2, 8), (3, 12)]
        assert rows[1]["train/loss"] == pytest.approx(sum(theirs["all_losses"]["epoch_1"]) / 4)
        assert max(row["valid/sdr"] for row in rows[:2]) == pytest.approx(theirs["best_metric"])

        ours = last_state(tmp_path)["training_state"]
        assert ours["progress"]["history"][0]["sdr"] == theirs["best_metric"]
        names = list(theirs["model_state_dict"])  # at depth 1 nothing is shared, and there are no buffers
        expected = {names[number]: state for number, state in theirs["optimizer_state_dict"]["state"].items()}
        assert ours["optimizer"]["state"].keys() == expected.keys()
        for name, state in ours["optimizer"]["state"].items():
            assert state["step"] == expected[name]["step"] + 4
            for moment in ("exp_avg", "exp_avg_sq"):
                torch.testing.assert_close(state[moment], expected[name][moment], rtol=1e-5, atol=1e-10)

    def test_shared_tensors_count_once_and_buffers_never(self, songs, tmp_path):
        config = tiny_config("bs_conformer", model={"depth": 2}, optimizer=STANDSTILL)
        model = stemsmith.build_model(config)
        optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
        model(torch.randn(1, 2, 4096)).sum().backward()
        optimizer.step()
        start = tmp_path / "theirs.ckpt"
        torch.save({"model_state_dict": model.state_dict(), "optimizer_state_dict": optimizer.state_dict()}, start)
        run = stemsmith.train(config, songs, songs, tmp_path / "run", start_check_point=start, load_optimizer=True)

        ours = last_state(run.folder)["training_state"]["optimizer"]["state"]
        expected = {name: optimizer.state[it]["exp_avg"] for name, it in model.named_parameters() if it.requires_grad}
        torch.testing.assert_close({name: state["exp_avg"] for name, state in ours.items()}, expected)
        assert logged(run.folder)[-1]["train/lr"] == pytest.approx(1e-4)

        config.training.lr = 1e-5
        run = stemsmith.train(config, songs, songs, tmp_path / "slower", start_check_point=start, load_optimizer=True)
        assert logged(run.folder)[-1]["train/lr"] == 1e-5

    def test_mistakes(self, start, run, songs, tmp_path):
        config = plain(stemsmith.load_config(start.with_suffix(".yaml")))

        def refusal(config, **options):
            with pytest.raises(UserError) as error:
                stemsmith.train(config, songs, songs, tmp_path, **options)
            return str(error.value)

        assert "needs --load_epoch" in refusal(config, start_check_point=start, load_all_losses=True)
        assert "use --resume" in refusal(None, start_check_point=run.last_checkpoint, load_epoch=True)
        assert "holds no epoch" in refusal(None, start_check_point=start.with_name("weights.ckpt"), load_epoch=True)
        config["training"]["optimizer"] = "sgd"
        assert "holds the state of adam" in refusal(config, start_check_point=start, load_optimizer=True)
        shutil.copy(start, tmp_path / "last_bs_roformer.ckpt")
        assert "not from a Stemsmith run" in refusal(config, resume=True)
