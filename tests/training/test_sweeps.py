"""Config keys as flags, and trials that wandb's own agent starts."""

import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

import stemsmith
from stemsmith.config.yaml_text import read_yaml
from tests.helpers import ROOT, logged, save_config, tiny_config
from tests.runs import train_flags
from tests.wandb_files import as_dict, run_trial, stored

SWEPT = {
    "training.lr": 1e-05,
    "training.loss": ["l1_loss", "snr_loss"],
    "training.use_amp": True,
    "training.max_steps": None,
    "model": {"ff_dropout": 0.25},
}


@pytest.mark.parametrize("form", ["args", "args_no_boolean_flags"])
def test_every_config_key_is_a_flag_as_the_agent_writes_it(cli, songs, tmp_path, form):
    words = create_sweep_command_args({"args": {name: {"value": it} for name, it in SWEPT.items()}})[form]
    config = tiny_config(training={"max_steps": 1, "use_amp": False})
    assert cli("train", *train_flags(config, songs, tmp_path / "run", *words, "--training.keep-best", 2)).status == 0
    used = read_yaml(tmp_path / "run/config.yaml")
    assert [used["training"][key] for key in ("lr", "loss", "use_amp", "max_steps")] == list(SWEPT.values())[:4]
    assert (used["model"]["ff_dropout"], used["model"]["dim"]) == (0.25, config.model.dim)
    assert used["training"]["keep_best"] == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "--config_path=bs_roformer_small", "--training.lrr=1"], "Did you mean lr"),
        (["train", "--config_path=bs_roformer_small", "--training.lr", "-1"], "must be a number above 0"),
        (["train", "--config_path=bs_roformer_small", "--training.lr", "--resume"], "must be a number above 0"),
        (["models", "--training.lr=1"], "takes no config keys"),
    ],
)
def test_such_a_flag_is_checked(cli, words, message):
    outcome = cli(*words)
    assert outcome.status == 2 and message in outcome.err


def test_a_trial_records_what_trained_and_its_branch_is_a_new_run_that_names_it(songs, tmp_path):
    sweep = yaml.safe_load((ROOT / "configs/sweeps/learning_rate.yaml").read_text())
    config = save_config(tiny_config(training={"keep_states": 2}), tmp_path / "tiny.yaml")
    paths = {"config_path": config, "data_path": songs, "valid_path": songs, "results_path": tmp_path / "sweep"}
    command = [it for it in sweep["command"] if it[2:].partition("=")[0] not in paths]
    sweep["command"] = [*command, *(f"--{flag}={it}" for flag, it in paths.items()), "--training.lr=0.9", "--seed=1"]
    parameters = {name: it["values"][0] for name, it in sweep["parameters"].items()}
    assert run_trial(sweep, "trial1", parameters | {"training.num_steps": 2, "run": {"seed": 5}}, tmp_path) == 0

    folder = tmp_path / "sweep/trial1"
    run, used = stored(folder, "run")[0], read_yaml(folder / "config.yaml")
    recorded = as_dict(run.config.update)
    assert (run.run_id, run.project, run.sweep_id) == ("trial1", "study", "sweep")
    assert {name: recorded[name] for name in used} == used
    assert (recorded["training.lr"], used["run"]["seed"]) == (used["training"]["lr"], 5) == (0.001, 5)
    best = max(row["valid/sdr"] for row in logged(folder) if "valid/sdr" in row)
    assert as_dict(stored(folder, "history")[-1].item)[sweep["metric"]["name"]] == best

    wild = stemsmith.load_config(used, {"training.lr": 5, "training.num_epochs": 4})
    state, offline = folder / "state_bs_roformer_step_2.ckpt", stemsmith.WandbOptions(offline=True)
    stemsmith.train(wild, results_path=tmp_path / "branch", resume_from=state, wandb=offline)
    branch = stored(tmp_path / "branch", "run")[0]
    assert branch.run_id != "trial1" and branch.project == "study" and "wandb run trial1" in branch.notes
    [alert] = stored(tmp_path / "branch", "alert")
    assert "training.lr (now 5)" in alert.text and "--resume_from" in alert.text


def test_a_swept_value_that_would_not_train_is_refused(cli, tmp_path, monkeypatch):
    (tmp_path / "trial.yaml").write_text("wandb_version: 1\nlearning_rate: {value: 0.1}\n")
    for name, value in {"SWEEP_ID": "s", "RUN_ID": "r", "SWEEP_PARAM_PATH": tmp_path / "trial.yaml"}.items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    outcome = cli("train", "--config_path", "bs_roformer_small")
    assert outcome.status == 2 and "The sweep sets learning_rate, which would not train" in outcome.err
