import shutil

import numpy as np
import pytest

from stemsmith.audio.arrays import resample
from stemsmith.data.synthetic import compose, write_song
from tests.helpers import RATE, STEMS, read, save_config, tiny_config, write


@pytest.fixture
def check(cli, tmp_path):
    augmentations = {"enable": True, "loudness": True}
    config = save_config(
        tiny_config(augmentations=augmentations, training={"num_epochs": 50}), tmp_path / "config.yaml"
    )
    return lambda data, *more: cli("check", "--config_path", config, "--data_path", data, *more)


def test_a_sound_run(check, songs, tmp_path):
    outcome = check(songs, "--results_path", tmp_path / "run", "--write_examples", tmp_path / "listen")
    assert outcome.status == 0 and not outcome.err and "holds out 1 song" in outcome.out
    assert all(words in outcome.out for words in ("A step takes", "of 100 steps", "The run will work"))
    assert not (tmp_path / "run").exists()
    example = tmp_path / "listen/example3"
    np.testing.assert_allclose(
        sum(read(example / f"{name}.wav") for name in STEMS), read(example / "mixture.wav"), atol=1e-6
    )


def test_each_kind_of_trouble_is_named(check, tmp_path):
    stems = {name: 0.3 * audio for name, audio in compose(1, 4).items()}
    flaws = {
        "clean": {"mixture": sum(stems.values())},
        "mastered": {"mixture": np.tanh(3 * sum(stems.values()))},
        "hot": {"bass": np.clip(50 * stems["bass"], -1, 1)},
        "mute": {"vocals": 0 * stems["vocals"]},
    }
    for song, changed in flaws.items():
        for name, audio in (stems | changed).items():
            write(tmp_path / f"train/{song}/{name}.flac", audio)
    write(tmp_path / "train/clean/drums.flac", resample(stems["drums"], RATE, 48000), 48000)
    write_song(tmp_path / "valid/new", 2, 4)
    outcome = check(tmp_path / "train", "--valid_path", tmp_path / "valid")
    assert outcome.status == 0 and "1 file to 44100 Hz" in outcome.out
    assert "silent from start to end: vocals in mute." in outcome.err
    assert "clipping in 1 file: " in outcome.err and "hot/bass.flac" in outcome.err
    assert "mastered (" in outcome.err and "sound the same as training songs" not in outcome.err
    assert next(line for line in outcome.out.splitlines() if line.startswith("drums")).split()[1] == "4"


def test_a_renamed_recoded_louder_excerpt_of_a_real_song_is_found(check, shared, tmp_path):
    songs = shared / "data/songs"
    for name in STEMS:
        excerpt = read(songs / f"train/Caesium/{name}.flac")[:, 500_123 : 500_123 + 15 * RATE]
        write(tmp_path / f"valid/Fresh/{name}.mp3", resample(0.6 * excerpt, RATE, 48000), 48000)
    outcome = check(songs / "train", "--valid_path", tmp_path / "valid", songs / "test")
    [line] = [line for line in outcome.err.splitlines() if "sound the same as training songs" in line]
    assert line.count("(its") == 1 and "Fresh (its" in line and "Caesium" in line


def test_what_would_stop_the_run_gives_status_2(check, songs, run, tmp_path):
    assert "would overwrite" in check(songs, "--results_path", run.folder).err
    assert "matches nothing" in check(songs, "--freeze_layers", "nothing").err
    broken = shutil.copytree(songs, tmp_path / "songs")
    (broken / "song0/bass.flac").write_bytes(b"")
    outcome = check(broken, "--valid_path", songs)
    assert outcome.status == 2 and "song0/bass.flac" in outcome.err and "silent" in outcome.out


def test_it_takes_the_runs_own_set_up(check, songs, run, tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write to" in check(songs, "--results_path", tmp_path / "file/run").err
    assert "names a device twice" in check(songs, "--device_ids", 0, 0).err
    copy = shutil.copytree(run.folder, tmp_path / "run")
    outcome = check(songs, "--results_path", copy, "--resume", "--valid_path", songs / "song0")
    assert outcome.status == 0 and "resumed at step 12" in outcome.out and "The best score is reset" in outcome.err


def test_a_stem_that_is_silent_in_every_song_changes_the_verdict(check, songs, tmp_path):
    for name, audio in compose(1, 2).items():
        write(tmp_path / f"train/mute/{name}.flac", 0.3 * audio * (name != "vocals"))
    verdict = check(tmp_path / "train", "--valid_path", songs).out.splitlines()[-1]
    assert verdict.startswith("The run will start, but cannot learn vocals, which is silent in every training song.")
