"""`valid.py --stems` and `--each`."""

import json
import shlex

import numpy as np
import pytest

import stemsmith
from stemsmith.separation.single import SingleModel
from tests.helpers import STEMS, agreement, gains_separator, read, save_model, write


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    splits = {
        "a": (["vocals", "other"], "vocals"),
        "b": (["Instrumental", "Vocals"], "Instrumental"),
        "c": (STEMS, None),
    }
    for name, (instruments, target) in splits.items():
        save_model(folder / f"{name}.ckpt", training={"instruments": instruments, "target_instrument": target})
    return sorted(folder.iterdir())


def sdr_in(report, stem):
    return json.loads((report / "scores.json").read_text())["songs"]["song0"][stem]["sdr"]


@pytest.mark.parametrize(
    ("model", "stem"),
    [(0, "instrumental"), (0, "other"), (1, "instrumental"), (1, "other"), (2, "instrumental"), (2, "no_bass")],
)
def test_a_chosen_stem_is_scored_against_the_song_without_the_rest(cli, models, songs, tmp_path, model, stem):
    flags = "--valid_path", songs, "--stems", stem, "--report", tmp_path
    assert cli("valid", "--start_check_point", models[model], *flags).status == 0
    true = {name: read(songs / f"song0/{name}.flac") for name in STEMS}
    [estimate] = stemsmith.load(models[model]).separate(mixture := sum(true.values()), stems=stem).values()
    reference = mixture - true["bass" if stem == "no_bass" else "vocals"]
    assert sdr_in(tmp_path, stem) == pytest.approx(agreement(reference, estimate), abs=1e-3)


def test_a_models_stems_are_scored_against_files_of_another_name(songs, tmp_path):
    audio = read(songs / "song0/vocals.flac")
    for name, gain in {"dry": 0.7, "reverb": 0.3}.items():
        write(tmp_path / f"a/{name}.wav", np.float32(gain) * audio)
    assert (
        stemsmith.validate(gains_separator([0.7, 0.3], ["noreverb", "reverb"]), tmp_path)["stems"]["noreverb"]["sdr"]
        > 60
    )
    inverse = gains_separator([0.5], ["Instrumental", "vocal"], training={"target_instrument": "Instrumental"})
    assert stemsmith.validate(inverse, songs)["song_counts"] == {"Instrumental": 2, "vocal": 2}


def test_each_model_and_ensemble_is_scored_as_on_its_own_from_one_separation(cli, models, songs, tmp_path, monkeypatch):
    flags = "--valid_path", songs, "--stems", "instrumental", "--ensemble_type", "max_fft"
    stream, calls = SingleModel.stream, []
    monkeypatch.setattr(SingleModel, "stream", lambda *given: calls.append(1) or stream(*given))
    outcome = cli("valid", "--start_check_point", *models, *flags, "--each", "--report", tmp_path / "each")
    assert outcome.status == 0 and len(calls) == 3 * 2
    rows = [line.split() for line in outcome.out.splitlines() if line[:1].isdigit() and ":" not in line]
    scores = [float(row[1]) for row in rows]
    assert len(rows) == 7 and scores == sorted(scores, reverse=True) and rows[1][-3:] == ["too", "few", "songs"]
    assert "None of these scores better than doing nothing" in outcome.err  # Their weights are random.
    for label, members in {"2": models[1:2], "1+3": models[::2], "1+2+3": models}.items():
        cli("valid", "--start_check_point", *members, *flags, "--report", tmp_path / label)
        assert sdr_in(tmp_path / "each" / label, "instrumental") == pytest.approx(
            sdr_in(tmp_path / label, "instrumental"), abs=1e-4
        )

    monkeypatch.chdir(tmp_path)
    write(tmp_path / "music/a.wav", read(songs / "song0/bass.flac"))
    _, *command = shlex.split(outcome.out.splitlines()[-1])
    assert [word for word in command if word.endswith(".ckpt")] == [
        str(models[int(at) - 1]) for at in rows[0][0].split("+")
    ]
    assert cli(*command).status == 0 and len(list(tmp_path.glob("stems/a/*.wav"))) == 1


def test_each_scores_the_stems_that_all_can_give_and_needs_several_models(cli, models, songs):
    assert "vocals SDR" in cli("valid", "--start_check_point", *models, "--valid_path", songs, "--each").out
    assert "two or more" in cli("valid", "--start_check_point", models[0], "--valid_path", songs, "--each").err


def test_the_other_of_a_two_stem_model_is_ranked_and_printed_as_the_instrumental(cli, models, songs, tmp_path):
    save_model(tmp_path / "o.ckpt", training={"instruments": ["vocals", "other"], "target_instrument": "other"})
    out = cli("valid", "--start_check_point", tmp_path / "o.ckpt", models[2], "--valid_path", songs, "--each").out
    assert "instrumental SDR" in out and "--stems instrumental" in out


def test_an_ensembles_remainder_is_scored_as_it_is_written(cli, models, songs, tmp_path):
    flags = "--start_check_point", *models, "--ensemble_type", "max_fft", "--valid_path", songs
    for name, more in {"plain": [], "asked": ["--stems", "other"]}.items():
        cli("valid", *flags, "--report", tmp_path / name, *more)
    assert sdr_in(tmp_path / "plain", "instrumental") == pytest.approx(sdr_in(tmp_path / "asked", "other"), abs=1e-3)
