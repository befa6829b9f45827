import json
import os

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from stemsmith import UserError
from stemsmith.audio.reading import AudioFile
from tests.helpers import RATE, datasets_of, noise, read, tiny_config, write

CONFIG = tiny_config(audio={"min_mean_abs": 0.01, "chunk_size": RATE}, training={"instruments": ["vocals"]})


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEMSMITH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "songs/a/vocals.wav", noise(2, 2 * RATE))
    return tmp_path / "songs"


def test_a_second_start_opens_no_audio_and_the_dataset_is_left_alone(cache, folder, monkeypatch):
    first = datasets_of(CONFIG, folder).training
    monkeypatch.delattr(soundfile, "SoundFile")
    assert datasets_of(CONFIG, folder).training == first
    [stored] = cache.glob("index/*.json")
    assert len(json.loads(stored.read_text())["files"]) == 1 and len(list(folder.rglob("*"))) == 2


def test_a_replaced_or_shortened_file_is_seen(cache, folder):
    path = folder / "a/vocals.wav"
    assert datasets_of(CONFIG, folder).training.songs[0].stems["vocals"].levels().all()
    write(path, np.zeros((2, 2 * RATE)))
    os.utime(path, ns=(0, 0))
    assert not datasets_of(CONFIG, folder).training.songs[0].stems["vocals"].levels().any()
    write(path, noise(2, RATE))
    os.utime(path, ns=(0, 0))
    assert datasets_of(CONFIG, folder).training.seconds == 1
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(UserError, match="cut short"):
        datasets_of(CONFIG, folder)


@pytest.mark.parametrize("content", ["", "[1]", '{"columns": 1}', None])
def test_a_spoilt_or_unwritable_cache_costs_only_time(cache, folder, content):
    if content is None:
        cache.write_text("a file in its way")
    else:
        datasets_of(CONFIG, folder)
        next(cache.glob("index/*.json")).write_text(content)
    assert datasets_of(CONFIG, folder).training.seconds == 2


@given(
    start=st.floats(0, 7),
    seconds=st.floats(0.5, 3),
    rate=st.sampled_from([16000, RATE]),
    kind=st.sampled_from([1, 4, 5, 7]),
)
def test_every_chunk_holds_the_one_audible_stretch(tmp_path_factory, start, seconds, rate, kind):
    folder, audio = tmp_path_factory.mktemp("sparse"), np.zeros((1, 10 * rate), np.float32)
    audio[:, int(start * rate) : int((start + seconds) * rate)] = 0.03
    write(folder / "a/vocals.wav", audio, rate), write(folder / "b/vocals.wav", np.zeros((1, rate)), rate)
    examples = datasets_of(CONFIG, folder, dataset_type=kind).examples
    for index in range(5):  # levels are kept by the quarter second, so an edge can be off by a quarter of that
        assert np.abs(examples[index].mixture).mean() > 0.01 - 0.03 / 16 and not examples[index].notes


@pytest.mark.parametrize(("seconds", "least", "most"), [(10, 55, 60), (0.5, 5, 35)])
def test_aligned_chunks_favour_places_where_all_stems_sound(tmp_path, seconds, least, most):
    late = noise(2, 20 * RATE)
    late[:, : -int(seconds * RATE)] = 0
    write(tmp_path / "a/vocals.wav", late), write(tmp_path / "a/other.wav", noise(2, 20 * RATE))
    config = tiny_config(
        audio={"min_mean_abs": 0.01, "chunk_size": RATE}, training={"instruments": ["vocals", "other"]}
    )
    examples = datasets_of(config, tmp_path, dataset_type=4).examples
    assert least <= sum(examples[index].target[0].any() for index in range(60)) <= most


def test_damage_that_the_index_meets_is_named_and_avoided(tmp_path):
    audio = noise(2, 6 * RATE)
    audio[0, 4 * RATE + 5] = np.nan
    write(tmp_path / "a/vocals.wav", audio)
    datasets = datasets_of(CONFIG, tmp_path)
    assert "vocals.wav holds NaN" in datasets.notes[0]
    assert all(np.isfinite(datasets.examples[index].mixture).all() for index in range(30))


def test_decoding_once_gives_the_same_examples_and_follows_a_changed_file(cache, tmp_path, monkeypatch):
    for song, subtype, channels in ("a", "PCM_16", 2), ("b", "PCM_24", 2), ("c", "PCM_16", 1):
        write(tmp_path / f"songs/{song}/vocals.flac", 5 * noise(channels, 2 * RATE), subtype=subtype)

    def mixtures(examples):
        return np.stack([examples[index].mixture for index in range(12)])

    for _ in range(2):
        expected = mixtures(datasets_of(CONFIG, tmp_path / "songs").examples)
        copied = datasets_of(CONFIG, tmp_path / "songs", decode_once=True).examples
        with monkeypatch.context() as patch:
            patch.delattr(soundfile, "SoundFile")
            np.testing.assert_array_equal(mixtures(copied), expected)
        assert len(list(cache.glob("decoded/*/*"))) == 3
        write(tmp_path / "songs/a/vocals.flac", noise(2, RATE, seed=1))


def test_every_16_bit_value_is_read_as_libsndfile_reads_it(tmp_path):
    values = np.arange(-(2**15), 2**15, dtype=np.int16)
    path = write(tmp_path / "a.wav", np.stack([values, values[::-1]]), subtype="PCM_16")
    np.testing.assert_array_equal(AudioFile.probe(path).decode(), read(path))
