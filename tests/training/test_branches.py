import hashlib
import shutil

import pytest
import torch

import stemsmith
from stemsmith.checkpoints.lora.adapter_files import folder_beside
from stemsmith.evaluation.history import VALID
from tests.helpers import ROOT, logged
from tests.runs import assert_same_run, busy_config

pytestmark = pytest.mark.xdist_group("branches")


def digests(folder):
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in folder.rglob("*") if file.is_file()}


def state(folder, step):
    return folder / f"state_bs_conformer_step_{step}.ckpt"


@pytest.fixture(scope="module")
def parent(songs, tmp_path_factory):
    """Twelve steps, which validate at every fourth and save at every second."""
    config = busy_config(keep_states=4, save_every_steps=2)
    return stemsmith.train(config, songs, songs, tmp_path_factory.mktemp("parent")).folder


def test_the_last_states_are_kept(parent, run):
    assert not list(run.folder.glob("state_*"))
    assert set(parent.glob("state_*")) == {state(parent, step) for step in (6, 8, 10, 12)}
    assert state(parent, 12).read_bytes() == (parent / "last_bs_conformer.ckpt").read_bytes()


def test_a_branch_with_no_change_ends_as_its_parent_which_is_untouched(parent, cli, tmp_path):
    before = digests(parent)
    command = ["train", "--resume_from", state(parent, 6), "--results_path", tmp_path, "--resume"]
    first = cli(*command, "--training.max_steps=8")
    assert "branched at step 6" in first.out and first.err.count("Changed") == 1
    assert "resumed at step 8" in cli(*command, "--training.max_steps=0").out  # as when a scheduler repeats it
    assert_same_run(tmp_path, parent, but_step=6)  # which it scores, as its best checkpoint of then is gone
    assert digests(parent) == before


def test_a_branch_reports_its_change_and_keeps_the_history_before_it(parent, cli, tmp_path):
    outcome = cli("train", "--resume_from", state(parent, 8), "--results_path", tmp_path, "--training.lr", "1e-4")
    assert outcome.status == 0 and "Changed training.lr: 0.003 -> 0.0001" in outcome.err
    ours, theirs = logged(tmp_path), logged(parent)
    before = [row for row in theirs if row["step"] <= 8]
    assert ours[: len(before)] == before
    assert ours[-1]["train/lr"] == 1e-4 and ours[-1]["valid/sdr"] != theirs[-1]["valid/sdr"]


def test_a_branch_takes_the_best_checkpoint_along_or_keeps_its_start_in_its_place(parent, tmp_path):
    whole = stemsmith.train(results_path=tmp_path / "whole", resume_from=state(parent, 12))
    assert whole.best_checkpoint.read_bytes() == (parent / whole.best_checkpoint.name).read_bytes()
    alone = stemsmith.train(results_path=tmp_path / "alone", resume_from=shutil.copy(state(parent, 12), tmp_path))
    assert alone.step == 12 and alone.best_sdr == max(logged(parent)[-1][f"{name}/sdr"] for name in VALID.values())


def test_a_ruined_branch_of_a_pruned_best_still_has_a_sound_best_checkpoint(parent, songs, cli, tmp_path):
    assert cli("train", "--resume_from", state(parent, 6), "--results_path", tmp_path, "--training.lr=5").status == 0
    [best], rows = tmp_path.glob("model_*.ckpt"), logged(tmp_path)
    marked = [row for row in rows if "best" in row][-1]
    assert marked["step"] == 6 == torch.load(best)["validation"]["step"]
    assert rows[-1]["score"] < marked["score"] == rows[-1]["best_score"]
    assert stemsmith.load(tmp_path).checkpoints[0].path == best


def test_what_cannot_be_branched_is_refused_before_anything_is_written(parent, cli, tmp_path):
    new, [best] = tmp_path / "new", parent.glob("model_*.ckpt")
    for source, more, message in [
        (best, ["--results_path", new], "That folder has last_bs_conformer.ckpt, state_"),
        (parent, ["--results_path", new], "needs a file with a Stemsmith run's whole state"),
        (state(parent, 6), [], "needs a new --results_path"),
        (state(parent, 6), ["--results_path", parent, "--resume"], "needs a new --results_path"),
        (state(parent, 6), ["--results_path", new, "--model.depth=3"], "cannot continue with a changed model.depth"),
    ]:
        outcome = cli("train", "--resume_from", source, *more)
        assert outcome.status == 2 and message in outcome.err and not new.exists()


def test_an_earlier_releases_run_can_be_branched_with_its_adapter(songs, tmp_path):
    last = ROOT / "tests/stored/format_1_lora/last_bs_roformer.ckpt"
    step = logged(last.parent)[-1]["step"] + 1
    settings = {"training.num_epochs": 9, "training.max_steps": step, "training.valid_max_seconds": 0.05}
    run = stemsmith.train(
        stemsmith.load_config(last.with_name("config.yaml"), settings), songs, songs, tmp_path, resume_from=last
    )
    assert run.step == step and logged(tmp_path)[0] == logged(last.parent)[0]
    assert folder_beside(run.last_checkpoint).is_dir()
