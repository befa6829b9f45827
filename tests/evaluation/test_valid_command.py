import json

import pytest

import stemsmith
from stemsmith.audio.arrays import resample
from stemsmith.metrics.measures import sdr
from tests.helpers import RATE, STEMS, noise, read, tone, write

VOCALS, BASS = tone(2, 6000, RATE), noise(2, 6000)
HALF = 6.0206


@pytest.fixture
def valid(cli, tmp_path):
    """Runs `valid`, and returns its outcome and scores."""

    def call(*words):
        outcome = cli("valid", "--device", "cpu", "--report", tmp_path / "report", *words)
        assert outcome.status < 2, outcome.err
        return outcome, json.loads((tmp_path / "report/scores.json").read_text())

    return call


@pytest.fixture
def estimated(valid, tmp_path):
    """Scores `tmp_path / "theirs"` against a song called `album/My_Song`."""
    for name, audio in {"vocals": VOCALS, "bass": BASS}.items():
        write(tmp_path / f"songs/album/My_Song/{name}.wav", audio)
    return lambda *more: valid("--estimates", tmp_path / "theirs", "--valid_path", tmp_path / "songs", *more)


@pytest.mark.parametrize(
    "layout",
    ["album/My_Song/{}.wav", "album/My_Song/mixture/{}.wav", "My_Song_{}.flac", "my_song_mixture_{}.WAV"],
)
def test_estimates_in_each_layout(estimated, tmp_path, layout):
    write(tmp_path / "theirs" / layout.format("Vocals"), VOCALS / 2)
    write(tmp_path / "theirs" / layout.format("bass"), BASS / 2)
    outcome, scores = estimated("--metrics", "csdr")
    assert (outcome.status, list(scores["stems"])) == (0, ["bass", "vocals"])
    assert scores["mean"] == pytest.approx({"sdr": HALF, "csdr": HALF}, abs=0.01)


def test_estimates_are_fitted_to_the_reference(estimated, tmp_path):
    write(tmp_path / "theirs/My_Song/vocals.wav", resample(tone(1, 2 * RATE, RATE) / 2, RATE, 48000), 48000)
    write(tmp_path / "theirs/My_Song/bass.wav", BASS[:, :3000])
    outcome, scores = estimated()
    assert scores["stems"]["vocals"]["sdr"] == pytest.approx(HALF, abs=0.01)
    assert scores["stems"]["bass"]["sdr"] == pytest.approx(3, abs=0.2)
    assert "1.9 s longer than its song" in outcome.err


def test_a_lone_stem_is_a_single_target_with_its_own_instrumental(estimated, tmp_path):
    write(tmp_path / "theirs/My_Song/vocals.wav", VOCALS)
    write(tmp_path / "theirs/My_Song/instrumental.wav", BASS / 2)
    _, scores = estimated()
    assert scores["outside_mean"] == ["instrumental"]
    assert scores["stems"]["instrumental"]["sdr"] == pytest.approx(HALF, abs=0.01)
    assert scores["baseline"]["mean"]["sdr"] == pytest.approx(sdr(VOCALS, VOCALS + BASS))


def test_a_song_that_lacks_an_estimate_is_skipped_whole(estimated, tmp_path):
    for path in ("theirs/My_Song", "songs/half done"):
        write(tmp_path / path / "vocals.wav", VOCALS)
        write(tmp_path / path / "bass.wav", BASS)
    write(tmp_path / "theirs/half done/vocals.wav", VOCALS)
    outcome, scores = estimated()
    assert (outcome.status, list(scores["songs"])) == (1, ["album/My_Song"])
    assert "no bass for half done" in scores["skipped"]["half done"]


def test_two_devices_and_stored_stems_give_the_models_scores(valid, run, songs, tmp_path):
    expected = stemsmith.validate(stemsmith.load(run.folder, device="cpu"), songs, metrics="si_sdr")
    common = ["--valid_path", songs, "--metrics", "si_sdr", "--device_ids", 0, 1, "--num_workers", 2, "--pin_memory"]
    keeping = ["--store_dir", tmp_path / "stems", "--draw_spectro", 0.5]
    assert valid("--start_check_point", run.folder, *common, *keeping)[1] == expected
    names = {f"{stem}{end}" for stem in STEMS for end in (".wav", ".jpg", "_reference.jpg")}
    assert {file.name for file in (tmp_path / "stems/song1").iterdir()} == names
    stored = ["--estimates", tmp_path / "stems", "--config_path", run.folder / "config.yaml"]
    assert valid(*stored, *common)[1] == expected


def test_an_ensemble_of_a_model_with_itself_scores_the_same(valid, run, songs):
    _, scores = valid("--start_check_point", run.folder, run.folder, "--valid_path", songs / "song0")
    alone = stemsmith.validate(stemsmith.load(run.folder, device="cpu"), songs / "song0")
    assert scores["mean"] == pytest.approx(alone["mean"], abs=1e-4)


def test_folders_are_scored_apart_and_namesakes_stay_in_the_store_dir(valid, base, tmp_path):
    roots = [tmp_path / "live", tmp_path / "studio"]
    for root, audio in zip(roots, (VOCALS, BASS), strict=True):
        write(root / "song/vocals.wav", audio)
    _, scores = valid("--start_check_point", base, "--valid_path", *roots, "--store_dir", tmp_path / "stems")
    for root in roots:
        alone = stemsmith.validate(stemsmith.load(base, device="cpu"), root)
        names = [(root / "song").as_posix()]
        assert scores["folders"][root.name] == {"mean": alone["mean"], "stems": alone["stems"], "songs": names}
    assert len(list((tmp_path / "stems").rglob("vocals.wav"))) == 2
    assert (read(roots[0] / "song/vocals.wav") == VOCALS).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "nothing to score"),
        (["--estimates", "empty"], "holds no audio"),
        (["--estimates", "songs", "--use_tta"], "--use_tta is for a model"),
        (["--estimates", "songs", "--metrics", "sisdr"], "Did you mean si_sdr?"),
        (["--estimates", "songs", "--metrics", "neg_log_wmse"], "Use log_wmse"),
        (["--estimates", "songs", "--draw_spectro", 5], "needs --store_dir"),
        (["--estimates", "songs", "--device_ids", 0, 0], "names a device twice"),
        (["--estimates", "songs", "--store_dir", "songs"], "among the files being scored"),
    ],
)
def test_mistakes(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "songs/a/vocals.wav", VOCALS)
    (tmp_path / "empty").mkdir()
    outcome = cli("valid", "--valid_path", "songs", *words)
    assert outcome.status == 2 and message in outcome.err
