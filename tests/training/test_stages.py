"""A recipe with stages is one command, and resumes like any other."""

from pathlib import Path

import pytest

import stemsmith
from stemsmith.training.run import handover
from tests.helpers import logged, save_config, tiny_config
from tests.runs import assert_same_run, last_state

STAGES = [{"model.bands": [100, 200, 1000, 2000, 4000], "training": {"lr": 1e-3}}, {"training.num_steps": 3}]


def staged(**training):
    return tiny_config("gaborformer", training={"stages": STAGES, "valid_max_seconds": 0.1} | training)


@pytest.fixture(scope="module")
def calm(songs, tmp_path_factory):
    return stemsmith.train(staged(), songs, songs / "song0", tmp_path_factory.mktemp("staged"), seed=5)


@pytest.fixture
def command(songs, tmp_path):
    paths = "--data_path", songs, "--valid_path", songs / "song0", "--results_path", tmp_path / "run"
    return "train", "--config_path", save_config(staged(lr=1), tmp_path / "a.yaml"), *paths, "--seed", 5


def test_each_stage_starts_from_the_last_with_its_changes_and_new_examples(calm):
    folders = calm.folder / "stage_1", calm.folder / "stage_2", calm.folder
    assert [(logged(it)[-1]["step"], logged(it)[-1]["train/lr"]) for it in folders] == [(2, 3e-3), (2, 1e-3), (3, 1e-3)]
    runs = [last_state(it)["config"]["run"] for it in folders]
    assert [Path(run["start_check_point"]).parent for run in runs[1:]] == list(folders[:2])
    assert len({run["seed"] for run in runs}) == 3
    assert len(stemsmith.load(calm.folder).model.bands.ranges) == 6 and calm.best_checkpoint.parent == calm.folder
    assert len(stemsmith.load(folders[0]).model.bands.ranges) == 4


@pytest.mark.parametrize("moves", [0, 2, 7])
def test_the_same_command_resumes_after_a_kill_between_stages(moves, calm, command, cli, tmp_path, monkeypatch):
    replace, allowed = Path.replace, iter(range(moves))

    def dying(path, target):
        if target.parent.name.startswith("stage_") and next(allowed, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    again = *command, "--resume", "--set", "training.lr=3e-3"  # which must not reach the later stages
    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", dying)
        assert cli(*again).status == 130 and (tmp_path / "run" / handover.NEXT_CONFIG).exists()
    assert cli(*command).status == 2
    assert cli(*again).status == 0
    assert_same_run(tmp_path / "run", calm.folder)


def test_a_later_stage_stops_and_resumes_by_its_folder_alone(calm, songs, cli, tmp_path):
    config = staged(stages=[STAGES[0] | {"training.max_steps": 1}, STAGES[1]])
    assert stemsmith.train(config, songs, songs / "song0", tmp_path, seed=5).stopped_by == "training.max_steps"
    assert cli("train", "--resume", "--results_path", tmp_path, "--set", "training.max_steps=null").status == 0
    assert [logged(it)[-1]["step"] for it in (tmp_path / "stage_2", tmp_path)] == [2, 3]


def test_a_fine_tune_with_stages_resumes_by_the_same_flags(base, tune, tmp_path):
    flags = "--resume", "--seed", 5, "--set", "training.stages=[{training.max_steps: 1}]"
    assert tune(base, *flags).status == 0
    before = (tmp_path / "run/config.yaml").read_text()
    assert "Changed" not in tune(base, *flags).err and (tmp_path / "run/config.yaml").read_text() == before


def test_a_fine_tune_does_not_inherit_the_stages(calm, tune, tmp_path):
    assert tune(calm.folder / "stage_1").status == 0 and not list(tmp_path.glob("run/stage_*"))


@pytest.mark.parametrize(
    ("stage", "message"),
    [({"training.lrr": 1}, "stage 3: training.lrr is not a config key"), ({"run.seed": 1}, "none of run"), (4, "keys")],
)
def test_a_mistake_in_a_late_stage_is_refused_at_once(stage, message, songs, tmp_path):
    with pytest.raises(stemsmith.UserError, match=message):
        stemsmith.train(staged(stages=[STAGES[0], stage]), songs, songs, tmp_path / "run")
    assert not (tmp_path / "run").exists()
