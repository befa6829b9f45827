import os
import shutil
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from stemsmith import UserError
from stemsmith.audio.arrays import fit_length, resample
from stemsmith.audio.reading import AudioFile
from stemsmith.data.index.layouts import list_songs
from stemsmith.data.index.songs import index_songs
from stemsmith.data.index.stem_names import StemNames
from stemsmith.data.loader import stream_batches
from stemsmith.utils.files import as_paths
from tests.helpers import RATE, STEMS, datasets_of, noise, tiny_config, write
from tests.media import as_if_piped, encode
from tests.runs import posix_only

AUGMENTED = {"enable": True, "loudness": True, "all": {"channel_shuffle": 0.5, "random_polarity": 0.5}}


def examples_of(folder, **sections):
    return datasets_of(tiny_config(**sections), folder).examples


def songs_in(folders, instruments=STEMS):
    names = StemNames(tiny_config(training={"instruments": instruments}))
    return index_songs(list_songs(as_paths(folders), names, "train"), names).require_readable()


@pytest.fixture
def ramps(tmp_path):
    """Songs whose every sample tells its song and its place."""
    for song in range(3):
        for stem in STEMS:
            write(tmp_path / f"{song}/{stem}.wav", np.tile(song + np.arange(20_000) / 2**15, (2, 1)))
    return tmp_path


def test_untidy_folders_are_found(tmp_path):
    song = tmp_path / "...album [2020]" / "Él 歌"
    for name in ("Vocals.WAV", "drums.flac", "bass.mp3", "other.aiff", "mixture.wav", "guitar.wav", "vocals.ogg"):
        write(song / name, noise(2, 3000))
    for name in (".DS_Store", "._drums.wav", "cover.jpg", "drums.flac.asd", "preview.m4a"):
        (song / name).write_text("junk")
    write(tmp_path / "samples/kick.wav", noise(2, 100))
    (song / "loop").symlink_to(tmp_path)

    index = songs_in(tmp_path, STEMS)
    [found] = index.songs
    assert found.name == "...album [2020]/Él 歌"
    assert [stem.files[0].path.name for stem in found.stems.values()] == [
        "drums.flac",
        "bass.mp3",
        "other.aiff",
        "Vocals.WAV",
    ]
    passed_over, two_files, unused = index.notes
    assert "samples" in passed_over
    assert "Vocals.WAV, not vocals.ogg" in two_files
    assert unused.startswith("No instrument uses these stem files: guitar (1 song), preview (1 song).")


def test_songs_of_one_name_stay_apart_and_a_repeated_folder_counts_once(songs, tmp_path):
    shutil.copytree(songs / "song0", tmp_path / "song0")
    names = [song.name for song in songs_in([songs, tmp_path, songs], STEMS).songs]
    assert len(names) == len(set(names)) == 3


def test_folders_without_songs_are_refused(songs, tmp_path):
    with pytest.raises(UserError, match="holds no audio"):
        songs_in(tmp_path, STEMS)
    with pytest.raises(UserError, match=r"Cannot read the folder .*typo"):
        songs_in(tmp_path / "typo", STEMS)
    with pytest.raises(UserError, match=r"file for piano.*unused: bass, drums, other"):
        examples_of(songs, training={"instruments": ["vocals", "piano"]})


def test_all_unreadable_files_are_named_at_once(ramps):
    (ramps / "0/bass.wav").write_bytes(b"")
    write(ramps / "1/drums.wav", noise(2, 0))
    write(ramps / "2/other.wav", noise(6, 10))
    with pytest.raises(UserError, match=r"(?s)bass\.wav.*drums\.wav holds no audio.*other\.wav has 6 channels"):
        songs_in(ramps, STEMS)


@pytest.mark.parametrize("suffix", [".wav", ".aiff", ".flac", ".mp3"])
def test_a_truncated_file_is_never_taken_for_a_short_one(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", noise(2, RATE))
    assert AudioFile.probe(path).decode().shape == (2, RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="cut short"):
        AudioFile.probe(path).decode()


def test_a_wav_written_to_a_pipe_is_whole(tmp_path):
    path = write(tmp_path / "a.wav", noise(2, 100))
    head, _, rest = path.read_bytes().partition(b"data")
    path.write_bytes(head + b"data\xff\xff\xff\xff" + rest[4:])
    assert AudioFile.probe(path).frames == 100


def test_a_flac_written_to_a_pipe_counts_for_its_real_length(tmp_path):
    path = write(tmp_path / "a/vocals.flac", noise(2, RATE))
    audio = AudioFile.probe(path).decode()
    path.write_bytes(as_if_piped(path.read_bytes()))
    for _from_the_cache in False, True:
        [song] = songs_in(tmp_path, ["vocals"]).songs
        assert song.seconds == 1
        np.testing.assert_array_equal(song.stems["vocals"].read(RATE, 2, 30_000, 500), audio[:, 30_000:30_500])


@posix_only
def test_pipes_videos_and_backups_are_no_stems(tmp_path):
    shutil.copy(write(tmp_path / "a/vocals.wav", noise(2, 100)), tmp_path / "a/vocals.wav.bak")
    encode(tmp_path / "a/clip.mp4", noise(2, 3000), RATE, "aac", video=True)
    encode(tmp_path / "a/bass.ac3", noise(2, 3000), RATE, "ac3")
    os.mkfifo(tmp_path / "a/drums.wav")
    index = songs_in(tmp_path)
    assert list(index.songs[0].stems) == ["bass", "vocals"] and not index.unused
    assert "pipes or devices" in index.notes[0] and "drums.wav" in index.notes[0]


def test_training_names_the_songs_that_are_too_quiet(ramps):
    click = np.zeros((2, 20_000))
    click[:, :5] = 0.5
    write(ramps / "1/drums.wav", click)
    notes = datasets_of(tiny_config(audio={"min_mean_abs": 1e-2}), ramps).notes
    assert sum(note.endswith("quieter than audio.min_mean_abs: drums in 1.") for note in notes) == 1


def test_type_4_aligns_stems_and_type_1_remixes_them(ramps):
    aligned, remixed = (examples_of(ramps, run={"dataset_type": kind}) for kind in (4, 1))
    for index in range(8):
        assert len(set(aligned[index].target[:, 0, 0])) == 1
        assert len(set(remixed[index].target[:, 0, 0])) == 4
    assert {int(aligned[index].target[0, 0, 0]) for index in range(20)} == {0, 1, 2}


def test_a_missing_stem_is_reported_and_a_short_one_padded(tmp_path):
    write(tmp_path / "a/vocals.wav", np.ones((1, 100)))
    write(tmp_path / "b/other.wav", np.ones((2, 100)))
    two = {"instruments": ["vocals", "other"]}
    assert "There is no other file in 1 song: a." in songs_in(tmp_path, two["instruments"]).notes

    remixed = examples_of(tmp_path, training=two)[0]
    assert (remixed.mixture[:, :100] == 2).all() and not remixed.mixture[:, 100:].any()
    assert (examples_of(tmp_path, training=two, run={"dataset_type": 4})[0].mixture[:, :100] == 1).all()


@pytest.mark.parametrize("least", [0, 1e-3])
def test_only_the_chunk_is_decoded_and_silence_is_never_read(ramps, monkeypatch, least):
    write(ramps / "0/drums.wav", np.zeros((2, 20_000)))
    examples = examples_of(ramps, audio={"min_mean_abs": least})
    sizes, decode = [], soundfile.SoundFile.read
    monkeypatch.setattr(soundfile.SoundFile, "read", lambda it, n, **kw: sizes.append(n) or decode(it, n, **kw))
    for index in range(10):
        examples[index]
    assert sizes == [8192] * 40


@given(rate=st.sampled_from([16000, 44100, 48000, 96000]), start=st.integers(0, 50_000), length=st.integers(1, 9000))
def test_a_cut_equals_that_part_of_the_whole_converted_file(tmp_path_factory, rate, start, length):
    audio = noise(2, rate)
    file = AudioFile.probe(write(tmp_path_factory.mktemp("cut") / "a.wav", audio, rate))
    whole = resample(audio, rate, RATE).mean(axis=0, keepdims=True)
    np.testing.assert_allclose(file.read(RATE, 1, start, length), fit_length(whole[:, start:], length), atol=1e-5)


def test_augmented_mixture_is_the_sum_of_its_stems_whatever_the_target(songs):
    every = examples_of(songs, augmentations=AUGMENTED)[3]
    one = examples_of(songs, augmentations=AUGMENTED, training={"target_instrument": "bass"})[3]
    np.testing.assert_array_equal(every.mixture, every.target.sum(axis=0))
    np.testing.assert_array_equal(one.mixture, every.mixture)
    np.testing.assert_array_equal(one.target, every.target[1:2])


def test_each_augmentation_and_a_stem_section_over_all(songs):
    settings = {
        "loudness": True,
        "loudness_min": 0.5,
        "loudness_max": 0.5,
        "all": {"channel_shuffle": 1, "random_polarity": 1},
        "Bass": {"random_polarity": 0},
    }
    off, on = (
        examples_of(songs, run={"dataset_type": 4}, augmentations=settings | {"enable": enable})[0].target
        for enable in (False, True)
    )
    np.testing.assert_array_equal(on, off[:, ::-1] * np.array([-0.5, 0.5, -0.5, -0.5])[:, None, None])


def test_normalize_standardises_each_example(songs, tmp_path):
    raw, normal = (examples_of(songs, training={"normalize": it})[0] for it in (False, True))
    assert (normal.mixture.mean(), normal.mixture.std()) == pytest.approx((0, 1), abs=1e-5)
    np.testing.assert_allclose(normal.target * raw.mixture.std() + raw.mixture.mean(), raw.target, atol=1e-6)
    write(tmp_path / "a/vocals.wav", np.zeros((2, 100)))
    assert not examples_of(tmp_path, training={"normalize": True, "instruments": ["vocals"]})[0].mixture.any()


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_batches_depend_only_on_seed_and_index(songs, context):
    def take(count, seed=0, **options):
        examples = examples_of(songs, augmentations=AUGMENTED, run={"seed": seed})
        with closing(stream_batches(examples, **options)) as batches:
            return torch.cat([batch.target for batch in islice(batches, count)])

    expected = take(4, batch_size=2)
    assert take(2, batch_size=3, first=2, num_workers=2, multiprocessing_context=context).equal(expected[2:])
    assert not take(4, batch_size=2, seed=1).equal(expected)


def test_quiet_chunks_are_drawn_again_but_never_forever(ramps, caplog):
    write(ramps / "0/drums.wav", np.zeros((2, 20_000)))
    for song in range(3):
        write(ramps / f"{song}/bass.wav", np.zeros((2, 20_000)))
    for batch in islice(stream_batches(examples_of(ramps, audio={"min_mean_abs": 1e-3}), 4), 3):
        assert batch.target[:, 0].flatten(1).any(dim=1).all()
    assert caplog.text.count("as loud as audio.min_mean_abs") == caplog.text.count("Few chunks of bass") == 1


def test_nan_is_named_and_never_trained_on(ramps, caplog):
    write(ramps / "1/vocals.wav", np.full((2, 20_000), np.nan))
    for batch in islice(stream_batches(examples_of(ramps), 4), 3):
        assert batch.mixture.isfinite().all()
    assert caplog.text.count("vocals.wav holds NaN") == 1


def test_a_dataset_that_vanishes_is_one_clean_error_from_a_worker(ramps):
    examples = examples_of(ramps)
    shutil.rmtree(ramps)
    with pytest.raises(UserError, match=r"^Hardly any chunk of drums can be read.*no such file"):
        next(stream_batches(examples, 1, num_workers=1))


@pytest.mark.parametrize("suffix", [".voc", ".nist", ".paf", ".w64", ".caf"])
def test_rarer_formats_are_stems_too(tmp_path, suffix):
    write(tmp_path / f"a/vocals{suffix}", noise(2, 3000))
    assert songs_in(tmp_path).songs[0].stems["vocals"].frames == 3000


def test_every_link_of_a_chained_ogg_file_is_read(tmp_path):
    links = [write(tmp_path / f"{seed}.ogg", noise(2, RATE, seed)).read_bytes() for seed in range(2)]
    (tmp_path / "both.ogg").write_bytes(b"".join(links))
    assert AudioFile.probe(tmp_path / "0.ogg").frames == RATE
    assert AudioFile.probe(tmp_path / "both.ogg").decode().shape[1] == pytest.approx(2 * RATE, abs=2048)
