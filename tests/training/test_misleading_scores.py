"""Scores and advice that would mislead: songs that need no separating, degraded songs, test sets, futile fine-tunes."""

import json

import pytest
import torch

import stemsmith
from tests.helpers import datasets_of, gains_separator, logged, noise, save_model, tiny_config, write
from tests.runs import last_state, train_flags

INSTRUMENTAL = {"instruments": ["vocals", "other"], "target_instrument": "other", "other_fix": True}


def write_songs(folder, vocal_gains):
    for number, gain in enumerate(vocal_gains):
        write(folder / f"song{number}/other.wav", noise(2, 20_000, number))
        write(folder / f"song{number}/vocals.wav", gain * noise(2, 20_000, 100 + number))
    return folder


def test_a_song_whose_input_is_the_reference_is_left_out_and_counted(tmp_path):
    separator = gains_separator([0.9], training=INSTRUMENTAL)
    scores, without = (
        stemsmith.validate(separator, write_songs(tmp_path / name, gains), metrics="si_sdr")
        for name, gains in (("with", [0.5, 0.5, 0]), ("without", [0.5, 0.5]))
    )
    assert (scores["mean"], scores["baseline"]["mean"]) == (without["mean"], without["baseline"]["mean"])
    assert (
        scores["songs"]["song2"]["other"]
        == scores["baseline"]["songs"]["song2"]["other"]
        == {"sdr": None, "si_sdr": None}
    )
    assert scores["equal_to_input"] == {"other": ["song2"]} and scores["song_counts"]["other"] == 2


def test_a_stored_run_that_counted_such_a_song_starts_its_best_afresh(cli, tmp_path):
    songs, folder = write_songs(tmp_path / "songs", [0.5, 0]), tmp_path / "run"
    outcome = cli("train", *train_flags(tiny_config(training=INSTRUMENTAL), songs, folder))
    assert "The score of other leaves out 1 song whose input already equals that stem: song1." in outcome.out
    last = last_state(folder)
    del last["training_state"]["progress"]["may_count_inputs"], last["training_state"]["circumstances"]["version"]
    last["training_state"]["progress"]["history"][0]["score"] = 40.0
    torch.save(last, folder / "last_bs_roformer.ckpt")
    outcome = cli("train", "--resume", "--results_path", folder, "--training.num_epochs=3")
    assert outcome.err.count("The best score is reset") == 1 and logged(folder)[-1]["best_score"] < 40


def test_a_rising_run_raises_no_alarm_where_its_clip_is_unlike_the_other_songs(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("stemsmith.training.validation.initial_masks._input_is_better", lambda *_: False)
    songs = write_songs(tmp_path / "songs", [1, 0.1, 0.1])
    outcome = cli("train", *train_flags(tiny_config(training=INSTRUMENTAL), songs, tmp_path / "run"))
    [score] = (row["score"] for row in logged(tmp_path / "run"))
    nothing = stemsmith.validate(stemsmith.load(tmp_path / "run"), songs)["baseline"]["mean"]["sdr"]
    assert score < nothing - 3 and "failing" not in outcome.out + outcome.err


@pytest.mark.parametrize(("vocal_gain", "kind"), [(0.3, "input"), (1, "equal share")])
def test_even_masks_start_at_the_better_way_of_doing_nothing(vocal_gain, kind, tmp_path):
    songs, config = write_songs(tmp_path / "songs", [vocal_gain] * 2), tiny_config(training=INSTRUMENTAL)
    run = stemsmith.train(config, songs, songs, tmp_path / "run", pre_valid=True)
    scores = stemsmith.validate(stemsmith.load(run.folder), songs)
    assert scores["baseline_kind"]["other"] == kind
    assert logged(run.folder)[0]["valid/sdr"] == pytest.approx(scores["baseline"]["mean"]["sdr"], abs=0.5)


def test_scores_on_degraded_songs_say_so(cli, songs, tmp_path):
    save_model(tmp_path / "model.ckpt", degradations={"clipping": 0.5})
    command = "valid", "--start_check_point", tmp_path / "model.ckpt", "--valid_path", songs / "song0"
    assert "The songs were degraded first (clipping)" in cli(*command, "--report", tmp_path / "report").out
    assert json.loads((tmp_path / "report/scores.json").read_text())["degradations"] == ["clipping"]
    clean = cli(*command, "--set", "degradations=null")
    assert clean.status == 0 and "degraded first" not in clean.out


@pytest.mark.parametrize(("valid", "warns"), [("", True), ("test", True), ("train/song1", False)])
def test_a_test_set_that_would_choose_checkpoints_is_named(valid, warns, cli, tmp_path):
    for split in "train", "test":
        write_songs(tmp_path / "set" / split, [1, 1])
    flags = train_flags(tiny_config(training=INSTRUMENTAL), tmp_path / "set", tmp_path / "run")
    flags[flags.index("--valid_path") + 1] = tmp_path / "set" / valid
    assert ("will choose the best checkpoint" in cli("train", *flags).err) == warns


def test_only_the_splits_own_seed_changes_the_held_out_songs(tmp_path):
    songs, config = write_songs(tmp_path, [1] * 8), tiny_config(training=INSTRUMENTAL | {"valid_share": 0.3})

    def held_out(**options):
        return [song.name for song in datasets_of(config, songs, valid_path=None, **options).validation.songs]

    assert held_out() == held_out(seed=1) == held_out(seed=2) != held_out(split_seed=1)


@pytest.mark.parametrize("flags", [[], ["--pre_valid"]])
def test_a_fine_tune_that_never_beat_its_start_says_so_and_advises_no_more_epochs(flags, run, tune, tmp_path):
    outcome = tune(run.folder, "--set", "training.lr=0.1", "training.num_epochs=1", "training.ema_momentum=0", *flags)
    assert "has not beaten its start" in outcome.err and "num_epochs" not in outcome.out
    stored = last_state(tmp_path / "run")["start_score"]
    assert stored["best"] == logged(tmp_path / "run")[-1]["score"] < stored["score"]


def test_one_that_did_is_told_how_to_go_on(base, tune):
    outcome = tune(base)
    assert "has not beaten" not in outcome.err and "To train for longer" in outcome.out
