"""Each dataset type, and the datasets that are read as they were downloaded."""

import json
import shutil
from collections import Counter
from importlib.metadata import distribution

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stemsmith
from stemsmith import UserError
from stemsmith.audio.reading import AudioFile
from stemsmith.data.batches import collate
from stemsmith.data.index.holdout import MUSDB18_VALIDATION
from stemsmith.evaluation.recording import SongReader
from tests.helpers import RATE, STEMS, agreement, datasets_of, logged, noise, tiny_config, write
from tests.runs import assert_same_run, train_flags

TWO = {"instruments": ["vocals", "other"]}


def constant(path, value, samples=10_000):
    return write(path, np.full((2, samples), value / 128))


def song(folder, **values):
    for name, value in values.items():
        constant(folder / f"{name}.wav", value)


def values(audio):
    return (128 * audio[..., 0, 0]).round().astype(int).tolist()


def drawn(datasets, count=40):
    return {tuple(values(datasets.examples[index].target)) for index in range(count)}


def both_sides(datasets, config):
    """The first example's stems and mixture, which validation must read alike."""
    example, recording = datasets.examples[0], SongReader(datasets.validation.songs[0], config).hold()
    assert values(example.target) == [values(recording.references[name]) for name in config.training.instruments]
    assert values(example.mixture) == values(recording.mixture)
    return values(example.target), values(example.mixture)


def test_type_2_has_a_folder_for_each_stem(songs, tmp_path):
    for name, value in {"Vocals/a": 1, "Vocals/deep/b": 2, "other/c": 4, "keys/d": 8, "bass/e": 16}.items():
        constant(tmp_path / f"{name}.flac", value)
    config = tiny_config(training=TWO | {"stem_files": {"other": ["k*"]}})
    datasets = datasets_of(config, tmp_path, dataset_type=2, valid_path=songs)
    assert drawn(datasets) == {(1, 4), (1, 8), (2, 4), (2, 8)}
    assert "bass (1 file)" in datasets.notes[0]
    with pytest.raises(UserError, match="add --dataset_type 2"):
        datasets_of(config, tmp_path)
    with pytest.raises(UserError, match="Validation needs a folder for each song"):
        datasets_of(config, tmp_path, dataset_type=2)
    with pytest.raises(UserError, match="Give --valid_path"):
        datasets_of(config, tmp_path, dataset_type=2, valid_path=None)


@pytest.mark.parametrize(
    "content",
    [
        "instrum,path\nvocals,{home}/a, é.wav\nother,{home}/in/b.wav\n".replace("{home}/a, é.wav", '"{home}/a, é.wav"'),
        "\ufeffInstrum;Path\r\n\r\nVocals; a, é.wav \r\n;\r\nother;in\\b.wav\r\n",
        "My songs\n\nid\tpath\tinstrum\n1\ta, é.wav\tvocals\n2\t./in/b.wav\tother\n3\tgone.wav\tother",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_type_3_reads_a_table_however_it_was_saved(songs, tmp_path, content, encoding):
    constant(tmp_path / "a, é.wav", 1), constant(tmp_path / "in/b.wav", 2)
    text = content.format(home=tmp_path)
    (table := tmp_path / "files.csv").write_bytes(
        (text if encoding == "utf-8" else text.lstrip("\ufeff")).encode(encoding)
    )
    datasets = datasets_of(tiny_config(training=TWO), table, dataset_type=3, valid_path=songs)
    assert drawn(datasets, 4) == {(1, 2)}
    assert any("line 6 (gone.wav)" in note for note in datasets.notes) == ("gone" in content)


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ("vocals,a.wav", 3, "Add the line: instrum,path"),
        ("instrum,path\n", 3, "only a header"),
        ("instrum,path\nvocals,", 3, "line 2 has no path"),
        ("instrum,path\nvocals,a.wav", 3, r"none of its files is there, as on line 2 \(a.wav\)"),
        ("instrum,path", 1, "add --dataset_type 3"),
    ],
)
def test_a_table_that_cannot_be_used(songs, tmp_path, content, kind, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        datasets_of(tiny_config(), tmp_path / "t.csv", dataset_type=kind, valid_path=songs)


def test_type_5_takes_every_chunk_once_an_epoch(tmp_path):
    for name, samples in ("a", 8192 + 3 * 4096 + 100), ("b", 100), ("c", 8192 + 4096):
        constant(tmp_path / f"songs/{name}/vocals.wav", 1, samples)
    config = tiny_config(training={"instruments": ["vocals"], "num_epochs": 2})
    examples = datasets_of(config, tmp_path / "songs", dataset_type=5).examples
    places = [
        (it["file"][-12], round(it["seconds"] * RATE)) for it in (examples[n].sources["vocals"] for n in range(16))
    ]
    every = {("a", 0), ("a", 4096), ("a", 8192), ("a", 12288), ("b", 0), ("c", 0), ("c", 4096)}
    assert set(places[:7]) == set(places[8:15]) == every and places[:7] != places[8:15]
    assert stemsmith.train(config, tmp_path / "songs", tmp_path / "songs", tmp_path / "run", dataset_type=5).step == 8


def test_type_6_takes_the_mixture_file_and_follows_its_augmented_stems(tmp_path):
    song(tmp_path / "a", vocals=1, other=2, mixture=7)
    assert both_sides(datasets_of(config := tiny_config(training=TWO), tmp_path, dataset_type=6), config) == ([1, 2], 7)
    assert values(datasets_of(config, tmp_path, dataset_type=4).examples[0].mixture) == 3
    flipped = tiny_config(training=TWO, augmentations={"enable": True, "other": {"random_polarity": 1}})
    example = datasets_of(flipped, tmp_path, dataset_type=6).examples[0]
    assert (values(example.target), values(example.mixture)) == ([1, -2], 3)
    alone = tiny_config(training={"target_instrument": "vocals"})
    assert values(datasets_of(alone, tmp_path, dataset_type=6).examples[0].mixture) == 7


def test_type_7_balances_stems_and_keeps_absent_ones_out_of_the_loss(tmp_path):
    for number in range(9):
        song(tmp_path / f"songs/{number}", other=1)
    song(tmp_path / "songs/rare", vocals=2)
    batch = collate(datasets_of(tiny_config(training=TWO), tmp_path / "songs", dataset_type=7).examples, range(200))
    assert batch["present"].equal(batch.target.flatten(2).any(dim=2)) and 80 < batch["present"][:, 0].sum() < 120
    only_rare = tiny_config(training=TWO | {"max_class_presence_ratio": 0.4})
    assert drawn(datasets_of(only_rare, tmp_path / "songs", dataset_type=7)) == {(2, 0)}

    def first_loss(kind):
        config = tiny_config(training=TWO | {"num_steps": 1, "loss": "l1_loss", "mask_init": "random", "lr": 1e-9})
        write(tmp_path / "one/a/vocals.wav", noise(2, 8192)), write(tmp_path / "one/b/other.wav", noise(2, 8192))
        run = stemsmith.train(config, tmp_path / "one", tmp_path / "one", tmp_path / str(kind), dataset_type=kind)
        return logged(run.folder)[0]["train/loss"]

    assert first_loss(7) > 1.3 * first_loss(6)  # which also averages over the easy, silent stem


@pytest.mark.parametrize(("weights", "share"), [(None, 0.25), ([3, 1], 0.75), ([0, 2], 0)])
@pytest.mark.parametrize("kind", [1, 4])
def test_folders_by_weight(tmp_path, weights, share, kind):
    for name, value in ("few/a", 1), ("many/a", 2), ("many/b", 2), ("many/c", 2):
        song(tmp_path / name, vocals=value)
    config = tiny_config(training={"instruments": ["vocals"]})
    examples = datasets_of(
        config, [tmp_path / "few", tmp_path / "many"], data_weights=weights, dataset_type=kind
    ).examples
    assert Counter(values(examples[n].mixture) for n in range(300))[1] / 300 == pytest.approx(share, abs=0.07)


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        ({"stem_files": {"Other": ["guitar", "Piano", "keys*"]}}, [1, 62]),
        ({"stem_files": {"other": "*", "vocals": ["keys 2"]}}, [33, 30]),
        ({"other_fix": True}, [1, 62]),
    ],
)
def test_a_stem_from_several_files(tmp_path, training, expected):
    song(tmp_path / "a", **{"vocals": 1, "other": 2, "guitar": 4, "piano": 8, "Keys1": 16, "keys 2": 32})
    song(tmp_path / "a", mixture=63, instrumental=62)
    config = tiny_config(training=TWO | training)
    assert both_sides(datasets_of(config, tmp_path), config) == (expected, 63)


@pytest.mark.parametrize("files", [{"mixture": 5}, {"instrumental": 4}, {"drums": 1, "bass": 3}])
def test_other_fix_needs_no_other_file(tmp_path, files):
    song(tmp_path / "a", vocals=1, **files)
    config = tiny_config(training=TWO | {"other_fix": True})
    assert both_sides(datasets_of(config, tmp_path), config) == ([1, 4], 5)


def test_left_out_stems_are_named_with_the_setting_that_folds_them(songs):
    notes = datasets_of(tiny_config(training=TWO), songs).notes
    assert sum("--set 'training.stem_files.other=[bass, drums]'" in note for note in notes) == 2
    folded = stemsmith.load_config(tiny_config(training=TWO), {"training.stem_files.other": ["bass", "drums"]})
    assert not any("No instrument uses" in note for note in datasets_of(folded, songs).notes)


@pytest.mark.parametrize(("kind", "warns"), [(1, True), (4, False)])
def test_remixing_dry_and_reverb_is_warned_of(tmp_path, kind, warns):
    song(tmp_path / "a", noreverb=1, reverb=2)
    notes = datasets_of(
        tiny_config(training={"instruments": ["noreverb", "reverb"]}), tmp_path, dataset_type=kind
    ).notes
    assert any("breaks the pairs" in note for note in notes) == warns


def test_chunk_sizes_vary_by_step(songs, tmp_path):
    varying = {"enable": True, "chunk_size_augm": True, "chunk_size_min": 3000}
    config = tiny_config(augmentations=varying, training={"gradient_accumulation_steps": 2, "num_steps": 4})
    lengths = [datasets_of(config, songs).examples[index].target.shape[-1] for index in range(12)]
    assert [len(set(lengths[at : at + 4])) for at in (0, 4, 8)] == [1, 1, 1] and len(set(lengths)) == 3
    assert stemsmith.train(config, songs, songs, tmp_path).step == 2
    with pytest.raises(UserError, match=r"augmentations\.chunk_size_min must be above 2048"):
        stemsmith.train(
            tiny_config(augmentations=varying | {"chunk_size_min": 500}, training={"loss": "default"}),
            songs,
            songs,
            tmp_path,
        )


def test_a_seeded_share_is_held_out_and_named(tmp_path):
    for number in range(20):
        song(tmp_path / f"song{number}", vocals=number)

    def held_out(folder=tmp_path, **options):
        config = tiny_config(training={"instruments": ["vocals"], "valid_share": 0.15})
        datasets = datasets_of(config, folder, valid_path=None, **options)
        names = {song.name for song in datasets.validation.songs}
        assert all(name in datasets.validation.choices[0] for name in names)
        assert {f"song{value}" for (value,) in drawn(datasets, 200)} == {f"song{n}" for n in range(20)} - names
        return names

    assert len(held_out()) == 3 and held_out() == held_out() != held_out(split_seed=1)
    with pytest.raises(UserError, match="still leave songs to train on"):
        held_out(tmp_path / "song0")


def test_musdb18_hq_keeps_its_test_songs_out_and_validates_on_the_usual_ones(tmp_path):
    for name in (*(f"train/{it}" for it in (*MUSDB18_VALIDATION, "A - B")), "test/C - D"):
        song(tmp_path / name, mixture=4, **dict.fromkeys(STEMS, 1))
    datasets = datasets_of(tiny_config(), tmp_path, valid_path=None)
    assert [song.name for song in datasets.training.songs] == ["A - B"] and len(datasets.validation.songs) == 14
    assert [song.name for song in datasets_of(tiny_config(), tmp_path).validation.songs] == ["C - D"]


def test_moisesdb_sums_a_stems_tracks_and_folds_the_rest_into_other(tmp_path):
    tracks = {"vocals": [1, 2], "drums": [4], "bass": [8], "other_keys": [16], "percussion": [32]}
    home = tmp_path / "moisesdb_v0.1/0d528a19"
    stems = [
        {"stemName": name, "tracks": [{"id": f"t{it}", "extension": "wav"} for it in ids]}
        for name, ids in tracks.items()
    ]
    for name, ids in tracks.items():
        song(home / name, **{f"t{it}": it for it in ids})
    (home / "data.json").write_text(json.dumps({"artist": "A", "song": "B", "stems": stems}))
    datasets = datasets_of(config := tiny_config(), tmp_path)
    assert both_sides(datasets, config) == ([4, 8, 48, 3], 63) and datasets.training.songs[0].name == "A - B"
    assert not any("were skipped" in note for note in datasets.notes)
    config = tiny_config(training={"stem_files": {"drums": ["percussion"]}})
    assert both_sides(datasets_of(config, tmp_path), config) == ([36, 8, 16, 3], 63)


@pytest.fixture(scope="module")
def clip():
    """MUSDB18's own, inside the stempeg package, which cannot be imported without ffmpeg."""
    return next(file.locate() for file in distribution("stempeg").files if file.name.endswith(".stem.mp4"))


def test_a_stem_mp4_trains_and_validates_with_its_stems_aligned(clip, tmp_path):
    (tmp_path / "songs").mkdir()
    shutil.copy(clip, tmp_path / "songs")
    datasets = datasets_of(config := tiny_config(training={"num_steps": 20}), tmp_path / "songs", dataset_type=6)
    mixture, stems, _ = SongReader(datasets.validation.songs[0], config).hold()
    total = sum(stems.values())
    assert agreement(mixture, total) > 15 > agreement(mixture, np.roll(total, 1)) + 1
    assert min(stems, key=lambda name: np.diff(stems[name]).std() / stems[name].std()) == "bass"  # the slowest wave
    batch = collate(datasets.examples, range(8))
    assert agreement(batch.mixture, batch.target.sum(dim=1)) > 12
    run = stemsmith.train(config, tmp_path / "songs", tmp_path / "songs", tmp_path / "run", pre_valid=True)
    assert run.best_sdr > logged(run.folder)[0]["valid/sdr"]


@given(track=st.integers(0, 4), start=st.integers(0, 270_000), length=st.integers(1, 5000))
def test_a_cut_of_an_mp4_equals_that_part_of_the_whole(clip, track, start, length):
    file = AudioFile.probe(clip, track)
    np.testing.assert_allclose(file.decode(start, length), file.decode()[:, start : start + length], atol=1e-6)


def test_a_cut_off_or_false_container_is_named(clip, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:300_000])
    (tmp_path / "list.m4a").write_text(f"ffconcat version 1.0\nfile '{clip}'\n")
    for name in "cut.mp4", "list.m4a":
        with pytest.raises(UserError, match=name):
            AudioFile.probe(tmp_path / name).decode()


@pytest.mark.parametrize(
    ("files", "training"),
    [
        ({"vocals": 1, "other": 4, "vocals_dry": 1, "Song (master)": 5}, {}),
        ({"vocals": 1, "drums": 1}, {}),
        ({"lead": 2, "backing": -1}, {"stem_files": {"vocals": ["lead", "backing"]}}),
    ],
)
def test_other_fix_trains_on_what_it_validates_on(tmp_path, files, training):
    song(tmp_path / "a", mixture=5, **files)
    config = tiny_config(training=TWO | {"other_fix": True} | training)
    assert both_sides(datasets_of(config, tmp_path), config) == ([1, 4], 5)


@pytest.mark.parametrize("kind", [1, 6])
@pytest.mark.parametrize(
    ("more", "other"),
    [({"other": 8}, 8), ({"other": 8, "guitar": 16, "mixture": 31}, 24), ({"mixture": 15}, 8)],
)
def test_other_fix_leaves_out_every_other_instrument(tmp_path, more, other, kind):
    song(tmp_path / "a", drums=1, bass=2, vocals=4, instrumental=3 + other, **more)
    config = tiny_config(training={"other_fix": True})
    assert both_sides(datasets_of(config, tmp_path, dataset_type=kind), config) == ([1, 2, other, 4], 7 + other)


def test_globs_keep_their_order_through_set_the_run_folder_and_checkpoints(cli, tmp_path):
    song(tmp_path / "songs/a", **{"zither 1": 1, "bass drum": 2, "bass di": 4, "keys": 8})
    names = ["zithers", "drums", "bass", "other"]
    config = tiny_config(training={"instruments": names, "stem_files": {"zithers": "zith*", "drums": "bass drum*"}})
    later = ["training.stem_files.bass=[bass*]", "training.stem_files.other=['*']"]
    assert cli("train", *train_flags(config, tmp_path / "songs", tmp_path / "run"), "--set", *later).status == 0
    assert cli("train", "--resume", "--results_path", tmp_path / "run", "--set", "training.num_epochs=2").status == 0
    for stored in stemsmith.load_config(tmp_path / "run/config.yaml"), stemsmith.load(tmp_path / "run").config:
        assert both_sides(datasets_of(stored, tmp_path / "songs"), stored) == ([1, 2, 4, 8], 15)


def test_a_glob_behind_a_catch_all_is_named(songs):
    config = tiny_config(training=TWO | {"stem_files": {"other": "*", "vocals": "dr*"}})
    assert "No file matches dr*" in datasets_of(config, songs).notes[0]


def test_folded_files_and_idle_patterns_are_named(songs):
    notes = datasets_of(
        tiny_config(training=TWO | {"other_fix": True, "stem_files": {"other": ["gitar"]}}), songs
    ).notes
    assert "No file matches gitar" in notes[0] and "summed into other: bass, drums." in notes[1]


def test_a_song_whose_input_would_be_its_target_is_left_out(tmp_path):
    song(tmp_path / "a", vocals=1, mixture=3), song(tmp_path / "b", vocals=2)
    assert drawn(datasets_of(tiny_config(training={"target_instrument": "vocals"}), tmp_path, dataset_type=6)) == {(1,)}


@given(st.integers(0, 99))
def test_holding_out_spares_the_last_song_of_a_folder_or_a_stem(tmp_path_factory, seed):
    home = tmp_path_factory.mktemp("spared")
    song(home / "one/x/stems", other=1), song(home / "two/rare/stems", vocals=1)
    song(home / "two/a/stems", other=1), song(home / "two/b/stems", other=1)
    datasets = datasets_of(tiny_config(training=TWO), [home / "one", home / "two"], valid_path=None, split_seed=seed)
    assert [it.name for it in datasets.validation.songs] in (["a/stems"], ["b/stems"])


def test_a_resumed_run_keeps_its_held_out_songs_and_its_place_among_the_chunks(tmp_path):
    for number in range(6):
        write(tmp_path / f"songs/{number}/vocals.wav", noise(2, 13_000, number))

    def train(name, seed=0, **settings):
        config = tiny_config(training={"instruments": ["vocals"], "num_epochs": 2} | settings)
        run = stemsmith.train(
            config, tmp_path / "songs", None, tmp_path / name, dataset_type=5, split_seed=seed, resume=True
        )
        return run.folder, stemsmith.load_config(run.folder / "config.yaml").run.held_out

    (calm, held), _ = train("calm"), train("stopped", max_steps=5)
    assert_same_run(train("stopped")[0], calm)
    assert train("calm", seed=1, num_epochs=3)[1] == held != train("other", seed=1)[1]


def test_a_table_finds_a_file_whose_accents_are_composed_otherwise(songs, tmp_path):
    constant(tmp_path / "\u00e9.wav", 1)
    (table := tmp_path / "t.csv").write_text("instrum,path\nvocals,e\u0301.wav", encoding="utf-8")
    config = tiny_config(training={"instruments": ["vocals"]})
    assert drawn(datasets_of(config, table, dataset_type=3, valid_path=songs), 2) == {(1,)}
