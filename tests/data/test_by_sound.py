"""Mixtures under other names, and instruments that are versions of one recording."""

import shlex

import numpy as np
import pytest
import soundfile
from scipy import signal

import stemsmith
from stemsmith.config.yaml_text import parse_yaml
from stemsmith.data.index.layouts import list_songs
from stemsmith.data.index.songs import index_songs
from stemsmith.data.index.stem_names import StemNames
from stemsmith.evaluation.estimates import Estimates
from stemsmith.evaluation.recording import SongReader
from stemsmith.tasks.choice import task_for
from tests.helpers import RATE, datasets_of, noise, read, tiny_config, write

SPEECH, MUSIC, SFX = (noise(2, 8192, seed) for seed in range(3))
STEMS = {"speech": SPEECH, "music": MUSIC, "sfx": SFX}
WHOLE = SPEECH + MUSIC + SFX
TWO = {"instruments": ["speech", "other"]}
GLOB = TWO | {"stem_files": {"other": ["*"]}}
VERSIONS = "sound like versions of one recording"


def write_song(folder, files):
    for name, audio in files.items():
        write(folder / f"{name}.wav", audio)
    return folder


def validation_mixture(datasets, config):
    return SongReader(datasets.validation.songs[0], stemsmith.load_config(config)).hold().mixture


def indexed(folder, training):
    names = StemNames(stemsmith.load_config(tiny_config(training=training)))
    return index_songs(list_songs([folder], names, "train"), names)


def settings_in(note):
    return {
        key: parse_yaml(value, key) for key, value in (word.split("=") for word in shlex.split(note.split("--set")[1]))
    }


@pytest.mark.parametrize("name", ["mix", "Take 7 (full)"])
@pytest.mark.parametrize("training", [{"instruments": list(STEMS)}, TWO | {"other_fix": True}, GLOB])
def test_the_sum_of_its_neighbours_is_the_mixture(tmp_path, name, training):
    write_song(tmp_path / "a", STEMS | {name: WHOLE})
    datasets = datasets_of(config := tiny_config(training=training), tmp_path)
    [song] = datasets.training.songs
    assert np.allclose(sum(stem.read(RATE, 2, 0, 8192) for stem in song.stems.values()), WHOLE, atol=1e-6)
    assert np.array_equal(validation_mixture(datasets, config), WHOLE)
    assert datasets.validation.songs[0].mixture.files[0].path.stem == name
    assert f"used as the mixture, and not as a stem: {name.lower()} (1 song)." in datasets.notes[0]


@pytest.mark.parametrize(
    "mixes",
    [{"master": np.tanh(3 * WHOLE)}, {"mix": np.roll(WHOLE, 999)}, {"mixture": WHOLE, "bounce": WHOLE}],
    ids=["mastered", "shifted", "second"],
)
def test_a_mix_that_cannot_serve_as_the_mixture_is_left_out(tmp_path, mixes):
    write_song(tmp_path / "a", STEMS | mixes)
    datasets = datasets_of(config := tiny_config(training=GLOB), tmp_path)
    assert datasets.training.songs[0].stems["other"].keys == ["music", "sfx"]
    assert np.allclose(validation_mixture(datasets, config), WHOLE, atol=1e-6)
    assert "left out, because they are mixes" in datasets.notes[0]


def test_a_mix_beside_one_stem_gives_the_other(tmp_path):
    write_song(tmp_path / "a", {"speech": SPEECH, "mix": WHOLE})
    [song] = indexed(tmp_path, TWO | {"other_fix": True}).songs
    assert np.allclose(song.stems["other"].read(RATE, 2, 0, 8192), MUSIC + SFX, atol=1e-6)


@pytest.mark.parametrize("speaks", [True, False])
def test_a_backing_track_is_no_mixture_while_the_speaker_rests(tmp_path, speaks):
    speech, music, sfx = (noise(2, 3 * RATE, seed) for seed in range(3))
    speech[:, RATE // 2 * speaks :] = 0
    write_song(tmp_path / "a", {"speech": speech, "music": music, "sfx": sfx, "backing": music + sfx})
    listed = {"stem_files": {"other": ["music", "sfx"] if speaks else ["back*"]}}
    config = stemsmith.load_config(
        tiny_config(training=TWO | listed), {"run.data_path": tmp_path, "run.valid_path": tmp_path}
    )
    [song] = task_for(config).index_songs()[1].songs
    assert "other" in song.stems and song.mixture is None


def test_each_song_is_heard_where_a_name_means_different_things(tmp_path):
    for number in range(10):
        write_song(tmp_path / f"{number}", STEMS | {"extra": WHOLE if number % 3 else noise(2, 8192, 9)})
    folded = ["extra" in song.stems["other"].keys for song in indexed(tmp_path, GLOB).songs]
    assert folded == [number % 3 == 0 for number in range(10)]


def test_a_few_songs_speak_for_many_and_are_heard_again_only_once_changed(tmp_path, monkeypatch):
    songs = [write_song(tmp_path / f"{number:02}", STEMS | {"full": WHOLE}) for number in range(16)]
    (songs[1] / "full.wav").write_text("never opened")
    assert all(song.stems["other"].keys == ["music", "sfx"] for song in indexed(tmp_path, GLOB).songs)
    with monkeypatch.context() as patch:
        patch.delattr(soundfile, "SoundFile")
        assert len(indexed(tmp_path, GLOB).songs) == 16
    write(songs[0] / "full.wav", noise(2, 9000, 9))
    assert "full" in indexed(tmp_path, GLOB).songs[0].stems["other"].keys


def test_a_mix_among_estimates_is_not_scored_as_a_stem(tmp_path):
    song = write_song(tmp_path / "a", STEMS | {"mix": WHOLE})
    assert list(Estimates(tmp_path, [song], None, {}).config.training.instruments) == sorted(STEMS)


@pytest.mark.parametrize(("layout", "kind"), [("a/{}.wav", 1), ("a/{}.wav", 6), ("{}/a.wav", 2)])
def test_versions_of_one_recording_are_told_by_their_sound(tmp_path, layout, kind):
    original = noise(2, RATE)
    dull = signal.sosfilt(signal.butter(4, 5000, fs=RATE, output="sos"), np.roll(original, 1105, axis=1))
    for name, audio in ("original", original), ("codec", -0.5 * dull + 0.1 * noise(2, RATE, 1)):
        write(tmp_path / "train" / layout.format(name), audio)
        write(tmp_path / f"valid/a/{name}.wav", audio)
    config = tiny_config(training={"instruments": ["original", "codec"]})
    notes = datasets_of(config, tmp_path / "train", dataset_type=kind, valid_path=tmp_path / "valid").notes
    [note] = (note for note in notes if VERSIONS in note)
    assert settings_in(note) == {"training.input": "codec", "training.instruments": ["original"]}


def test_real_stems_are_no_versions_even_with_bleed(shared, tmp_path):
    song = shared / "data/songs/test/MusicDelta_Punk"
    bass, other = (read(song / f"{name}.flac")[:, 5 * RATE : 10 * RATE] for name in ("bass", "other"))
    write_song(tmp_path / "a", {"bass": bass, "other": other + 0.1 * bass})
    notes = datasets_of(tiny_config(training={"instruments": ["bass", "other"]}), tmp_path).notes
    assert not any(VERSIONS in note for note in notes)


def test_hints_survive_the_shell_and_yaml(tmp_path):
    odd = ["$home `id`", "808", "bob's, #2", "no"]
    write_song(tmp_path / "a", {name: noise(2, 8192, seed) for seed, name in enumerate(["speech", *odd])})
    [note] = (note for note in indexed(tmp_path, TWO).notes if "--set" in note)
    assert sorted(settings_in(note)["training.stem_files.other"]) == odd
    names = StemNames(stemsmith.load_config(tiny_config(training={"instruments": ["it's dry", "$wet"]})))
    assert "'training.input=$wet'" in names.advice_on_pairs()
    assert settings_in(names.advice_on_pairs())["training.instruments"] == ["it's dry"]
