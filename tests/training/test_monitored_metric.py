"""Training by other metrics than the mean SDR."""

import pytest
import torch

import stemsmith
from stemsmith import UserError
from stemsmith.checkpoints.files import best_name, choose_in_folder, write_checkpoint
from stemsmith.evaluation.recording import SongReader
from stemsmith.separation.base import NonFiniteOutput
from stemsmith.separation.separator import Separator
from stemsmith.training.validation.validator import Validator
from tests.helpers import logged, tiny_config
from tests.runs import last_state, train_flags


def test_one_stems_metric_picks_the_best_and_steers(cli, songs, tmp_path):
    config, folder = tiny_config(training={"num_epochs": 3, "ema_momentum": 0.5}), tmp_path / "run"
    choice = ["--metric_for_scheduler", "l1_freq", "--stem_for_scheduler", "Bass", "--each_metrics_in_name"]
    flags = train_flags(config, songs, folder, "--metrics", "csdr", *choice, "--set_per_process_memory_fraction")
    assert cli("train", *flags).status == 0

    rows, path = logged(folder), choose_in_folder(folder)
    best = max(row[f"{prefix}/l1_freq/bass"] for row in rows for prefix in ("valid", "valid_ema"))
    assert f"_l1_freq_{best:.4f}__bass_only__drums_l1_freq_" in path.name
    assert last_state(folder)["training_state"]["scheduler"]["best"] == best
    assert {"valid/sdr", "valid/csdr", "valid_ema/csdr/vocals"} <= rows[0].keys()
    scores = stemsmith.validate(stemsmith.load(folder, device="cpu"), songs, metrics=["l1_freq"])
    assert scores["stems"]["bass"]["l1_freq"] == best
    assert scores["mean"]["sdr"] == torch.load(path)["validation"]["sdr"]


def test_the_early_stop_follows_the_metric(songs, tmp_path):
    config = tiny_config(training={"num_epochs": 4, "early_stop": 1, "k_sdr": 1e-9})  # so that it never rises
    run = stemsmith.train(config, songs, songs, tmp_path, metric_for_scheduler="k_sdr", stem_for_scheduler="bass")
    assert (run.stopped_by, run.step, run.best_sdr) == ("training.early_stop", 4, logged(tmp_path)[0]["valid/sdr"])


def test_a_change_of_metric_starts_the_best_afresh(songs, tmp_path):
    first = stemsmith.train(tiny_config(), songs, songs, tmp_path, metric_for_scheduler="k_sdr")
    longer = tiny_config(training={"num_epochs": 2})
    second = stemsmith.train(longer, results_path=tmp_path, resume=True, metric_for_scheduler="sdr")
    assert first.best_score > second.best_score == second.best_sdr
    assert list(tmp_path.glob("model_*")) == [second.best_checkpoint]

    (tmp_path / "superseded" / first.best_checkpoint.name).rename(first.best_checkpoint)  # as a kill would leave it
    assert choose_in_folder(tmp_path) == second.best_checkpoint


def test_a_folders_best_is_among_scores_of_the_latest_kind(tmp_path):
    kinds = [(1, "si_sdr", "lead vocals", 9), (2, "si_sdr", None, -1), (3, "si_sdr", None, -2)]
    files = [tmp_path / best_name("bs_roformer", *kind) for kind in kinds]
    for file in files:
        file.touch()
    assert choose_in_folder(tmp_path) == files[1]


def test_a_stem_that_the_model_lacks(songs, tmp_path):
    with pytest.raises(UserError, match="piano, which the model does not output"):
        stemsmith.train(tiny_config(), songs, songs, tmp_path, stem_for_scheduler="piano")


@pytest.fixture
def only_validations(monkeypatch):
    """Without the alarm's clip before the first step, for tests that count what validation does."""
    monkeypatch.setattr(Validator, "clip_lead", lambda _: None)


def test_folders_are_logged_apart_and_each_song_is_read_once(songs, tmp_path, monkeypatch, only_validations):
    seen, hold = [], SongReader.hold
    monkeypatch.setattr(SongReader, "hold", lambda it: it._held or seen.append(it.name) or hold(it))
    stemsmith.train(tiny_config(training={"ema_momentum": 0.5}), songs, sorted(songs.iterdir()), tmp_path)
    [row] = logged(tmp_path)
    assert sorted(seen) == ["song0", "song1"]
    for prefix in ("valid", "valid_ema"):
        first, second = (row[f"{prefix}/folders/{name}/sdr/bass"] for name in seen)
        assert first != second and (first + second) / 2 == pytest.approx(row[f"{prefix}/sdr/bass"])


def test_the_average_keeps_its_score_when_the_raw_weights_fail(songs, tmp_path, monkeypatch, only_validations):
    separate, calls = Separator.stream, []

    def failing_first(*args):
        calls.append(args)
        if len(calls) == 1:
            raise NonFiniteOutput("NaN")
        return separate(*args)

    monkeypatch.setattr(Separator, "stream", failing_first)
    run = stemsmith.train(tiny_config(training={"ema_momentum": 0.5}), songs, songs, tmp_path)
    [row] = logged(tmp_path)
    assert "valid/sdr" not in row and row["valid_ema/sdr"] == run.best_sdr


def test_mssts_best_score_is_taken_in_this_runs_terms(shared, songs, tmp_path):
    theirs = torch.load(shared / "reference/trained/msst_training.ckpt")
    theirs["all_metrics"] = {f"epoch_{n}": {"fullness": {"vocals": [99 - n, 97 - n]}} for n in range(2)}
    torch.save(theirs, tmp_path / "theirs.ckpt")
    config = stemsmith.load_config(shared / "reference/trained/msst_training.yaml", {"training.num_epochs": 2})
    flags = {"start_check_point": tmp_path / "theirs.ckpt", "num_workers": 0, "device": "cpu", "pre_valid": True}
    flags |= dict.fromkeys(["load_epoch", "load_best_metric", "load_all_metrics"], True)

    with pytest.raises(UserError, match="holds no scores by the mean sdr"):
        stemsmith.train(config, songs, songs, tmp_path / "run", **flags)
    run = stemsmith.train(config, songs, songs, tmp_path / "run", metric_for_scheduler="fullness", **flags)
    assert (run.best_checkpoint, logged(run.folder)[0]["valid/fullness"]) == (None, 98)


def test_scores_that_round_to_one_name_are_told_apart(tmp_path):
    (tmp_path / "metrics.jsonl").touch()
    for epoch, score in enumerate([0.229231, 0.229185]):
        path = tmp_path / best_name("bs_roformer", epoch, "sdr", None, score)
        write_checkpoint(path, tiny_config(), {"weight": torch.ones(2)}, validation={"score": score})
    assert choose_in_folder(tmp_path).name == "model_bs_roformer_ep_0_sdr_0.2292.ckpt"
