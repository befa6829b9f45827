"""Inputs that are made from clean audio: `degradations`, and dataset type 8."""

import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stemsmith
from stemsmith import UserError
from stemsmith.data.effects import fixed_draw
from stemsmith.data.effects.degrader import Degrader
from stemsmith.data.effects.table import CODECS, DEGRADATION_EFFECTS
from stemsmith.evaluation.recording import SongReader
from tests.helpers import RATE, agreement, datasets_of, noise, read, save_config, tiny_config, tone, write
from tests.runs import assert_same_run

CLEAN = {"instruments": ["clean"]}
EVERY = dict.fromkeys(DEGRADATION_EFFECTS, 1)


def exactly(**values):
    return {f"{key}_{end}": value for key, value in values.items() for end in ("min", "max")}


def degraded(audio, rate=RATE, seed=0, **degradations):
    degrader = Degrader(
        stemsmith.load_config({"training": CLEAN | {"model_type": "custom"}, "degradations": degradations})
    )
    return degrader(np.pad(audio, ((0, 0), (degrader.lead(rate), 0))), rate, np.random.default_rng(seed))


def echo(path, delay):
    """An impulse response that starts late, as measured ones do."""
    response = np.zeros((1, delay + 500), np.float32)
    response[0, [300, 300 + delay]] = 0.5, 0.25
    return str(write(path, response))


@pytest.fixture
def clean(tmp_path):
    for number in range(2):
        write(tmp_path / f"audio/take {number}.wav", noise(2, 12_000, number))
    return tmp_path / "audio"


@settings(max_examples=8)
@given(st.sampled_from([8000, 22050, 44100, 96000]), st.integers(1, 2), st.integers(1, 3000), st.integers(0, 99))
def test_any_audio_keeps_its_shape_and_silence_stays_silent(rate, channels, length, seed):
    audio = 9 * noise(channels, length)
    result = degraded(audio, rate, seed, **EVERY)
    assert result.shape == audio.shape and result.dtype == np.float32 and np.isfinite(result).all()
    assert np.abs(degraded(0 * audio, rate, seed, **EVERY)).max() < 1e-6


def test_made_up_noise_and_reverb_have_their_levels():
    audio = noise(2, RATE)
    assert agreement(audio, degraded(audio, noise=1, **exactly(noise_snr_db=12))) == pytest.approx(12, abs=1e-3)
    assert agreement(audio, degraded(audio, reverb=1, **exactly(reverb_level_db=-7))) == pytest.approx(7, abs=1e-3)


def test_a_short_noise_is_converted_and_looped_and_silence_is_passed_over(tmp_path):
    write(tmp_path / "deep/hum.flac", tone(1, 1600, 16000), 16000)
    write(tmp_path / "silent.wav", np.zeros((2, 100)))
    audio = noise(2, RATE)
    for seed in range(3):
        added = degraded(audio, seed=seed, noise=1, noise_paths=str(tmp_path), **exactly(noise_snr_db=6)) - audio
        assert np.abs(np.fft.rfft(added[1])).argmax() == 440
        assert added[:, -5000:].std() == pytest.approx(audio.std() / 2, rel=0.02)


def test_an_example_has_the_echo_of_what_came_before_it(tmp_path):
    write(tmp_path / "audio/a.wav", song := noise(2, 3 * RATE))
    settings = {"reverb": 1, "reverb_paths": echo(tmp_path / "ir.wav", 9000), **exactly(reverb_level_db=0)}
    example = datasets_of(tiny_config(training=CLEAN, degradations=settings), tmp_path / "audio").examples[0]
    start = round(example.sources["clean"]["seconds"] * RATE)
    assert np.array_equal(example.target[0], song[:, start : start + 8192])
    assert agreement(song[:, start - 9000 :][:, :8192], example.mixture - example.target[0]) > 15


def test_clipping_and_the_band_limit():
    audio = noise(2, RATE)
    assert np.abs(degraded(audio, clipping=1, **exactly(clipping_db=20))).max() == pytest.approx(0.02, rel=1e-3)
    before, after = (np.fft.rfft(it) for it in (audio, degraded(audio, band_limit=1, **exactly(band_limit_hz=4000))))
    assert agreement(before[:, :3500].real, after[:, :3500].real) > 35
    assert np.abs(after[:, 4100:]).mean() < 0.01 * np.abs(before).mean()


@pytest.mark.parametrize("name", CODECS)
def test_a_codec_adds_no_delay_and_follows_its_bitrate(name):
    audio = degraded(noise(2, 12_000), band_limit=1, **exactly(band_limit_hz=6000))
    low, high = (
        agreement(audio, degraded(audio, codec=1, codec_formats=name, **exactly(codec_bitrate=it))) for it in (32, 192)
    )
    assert 0 < low < high - 5 and 15 < high < 80


def test_a_codec_first_hears_its_lead_in_and_gives_back_only_the_rest():
    audio, keys = noise(2, 12_000), {"codec": 1, "codec_formats": "opus", **exactly(codec_bitrate=32)}
    whole = degraded(np.concatenate((audio[:, 4409::-1], audio), axis=1), **keys)
    np.testing.assert_array_equal(degraded(audio, codec_lead_in=0.1, **keys), whole[:, 4410:])


def test_only_the_input_changes_and_by_seed_and_index_alone(songs):
    plain = datasets_of(tiny_config(), songs).examples[3]
    examples = datasets_of(tiny_config(degradations={"noise": 1, "codec": 1}), songs).examples
    first, _, again = examples[3], examples[4], pickle.loads(pickle.dumps(examples))[3]
    assert np.array_equal(first.target, plain.target) and agreement(plain.mixture, first.mixture) < 30
    assert np.array_equal(first.mixture, again.mixture)


def test_one_stem_is_validated_on_itself_and_never_undegraded(songs):
    config = tiny_config(training={"instruments": ["vocals"]}, degradations={"noise": 0.01, **exactly(noise_snr_db=20)})
    mixture, references, _ = SongReader(datasets_of(config, songs).validation.songs[0], config).hold()
    assert list(references) == ["vocals"] and agreement(references["vocals"], mixture) == pytest.approx(20, abs=1e-3)


def test_the_validation_draw_is_fixed_however_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(fixed_draw, "_PIECE_SECONDS", 1)
    write(tmp_path / "here/a.wav", noise(1, 100_001))
    shutil.copytree(tmp_path / "here", tmp_path / "there/deeper")
    config = tiny_config(training=CLEAN, degradations={"reverb": 0.5, "noise": 1})
    here, there = (datasets_of(config, tmp_path / it, seed=len(it)).validation.songs[0] for it in ("here", "there"))
    whole = SongReader(here, config).hold().mixture
    assert np.array_equal(np.concatenate(list(SongReader(there, config).mixture()), axis=1), whole)
    assert np.array_equal(SongReader(here, config, 1).hold().mixture, whole[:, 27_950:72_050])


@pytest.mark.parametrize(
    ("sections", "kind", "message"),
    [
        ({"degradations": {"noise": 1, "noise_paths": "{}/gone"}}, 1, "noise_paths names .*gone, which does not"),
        ({"degradations": {"reverb": 1, "reverb_paths": "{}/empty"}}, 1, "no audio, or only silence"),
        ({"degradations": {"noise": 1, "noise_paths": "{}/broken"}}, 1, "1 unreadable file.*NaN"),
        ({"degradations": {"noise": 1, "noise_snr_db_min": 40}}, 1, r"noise_snr_db_min \(40\) is above"),
        ({"degradations": {"codec": 1, "codec_formats": "flac"}}, 1, "one of mp3, aac, opus"),
        ({"degradations": {"noise_paths": "{}/broken"}}, 1, "turn on a degradation"),
        ({"degradations": {"noise": 1}}, 6, "takes the mixture file"),
        ({"reverb": {"method_weights": {"spring": 1}}}, 8, "The methods are"),
        ({"training": {"instruments": ["a", "b"]}}, 8, "has one target"),
    ],
)
def test_mistakes_name_their_fix(clean, tmp_path, sections, kind, message):
    (tmp_path / "empty").mkdir()
    write(tmp_path / "broken/a.wav", np.full((1, 99), np.nan))
    placed = {
        name: {key: it.format(tmp_path) if isinstance(it, str) else it for key, it in section.items()}
        for name, section in sections.items()
    }
    with pytest.raises(UserError, match=message):
        datasets_of(tiny_config(**{"training": CLEAN} | placed), clean, dataset_type=kind)


def test_a_run_resumes_exactly_and_its_model_needs_no_noise_folder(cli, clean, tmp_path):
    write(tmp_path / "sounds/noise/a.wav", noise(1, 5000, 7))
    paths = {"noise_paths": str(tmp_path / "sounds/noise"), "reverb_paths": echo(tmp_path / "sounds/ir.wav", 900)}
    config = tiny_config(training=CLEAN | {"num_epochs": 2}, degradations=dict.fromkeys(EVERY, 0.7) | paths)
    flags = "--config_path", save_config(config, tmp_path / "my.yaml"), "--data_path", clean, "--valid_path", clean
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    stemsmith.train(config, clean, clean, whole)
    cli("train", *flags, "--results_path", parts, "--set", "training.max_steps=2")
    resumed = cli("train", "--resume", "--results_path", parts, "--set", "training.max_steps=0", "--num_workers", 1)
    assert "resumed at step 2" in resumed.out and "is reset" not in resumed.err
    assert_same_run(parts, whole)

    separator = stemsmith.load(whole, device="cpu")
    best = next(whole.glob(f"model_*_{stemsmith.validate(separator, clean)['mean']['sdr']:.4f}.ckpt"))
    changed = ("degradations.noise_snr_db_max=9", "degradations.clipping=0", "degradations.clipping_db_max=9")
    outcome = cli("check", "--resume", "--results_path", parts, "--set", *changed, "training.num_epochs=3")
    assert "is reset" in outcome.err and "degradations.clipping is 0" in outcome.err

    shutil.rmtree(tmp_path / "sounds")
    assert cli("export", "--start_check_point", best, "--output", tmp_path / "export").status == 0
    exported = stemsmith.load(tmp_path / "export/model.ckpt", device="cpu")
    assert np.array_equal(*(it.separate(noise(2, 5000))["clean"] for it in (separator, exported)))
    with pytest.raises(UserError, match="does not exist"):
        stemsmith.validate(separator, clean)
    assert stemsmith.validate(exported, clean)["degradations"] == list(EVERY)
    for half in "noisy", "clean":
        write(tmp_path / f"real/{half}/a.wav", noise(2, 5000, len(half) // 5))
    on_pairs = cli(
        "valid", "--start_check_point", best, "--valid_path", tmp_path / "real", "--set", "training.input=noisy"
    )
    assert (on_pairs.status, on_pairs.err) == (0, "")


def type_8(folder, **reverb):
    config = tiny_config(training={"instruments": ["dry"]}, reverb=reverb, run={"dataset_type": 8})
    return config, datasets_of(config, folder)


@pytest.fixture
def dry_files(tmp_path):
    files = {name: noise(2, 8192, seed) for seed, name in enumerate(["Lead Vox", "keys", "mixture", "orig"])}
    for name, audio in files.items():
        write(tmp_path / f"songs/a/{name}.wav", audio)
    return files


@pytest.mark.parametrize(
    ("reverb", "summed"),
    [
        ({"source_instruments": "auto", "ir_paths": []}, ["Lead Vox", "keys"]),
        ({"source_instruments": ["keys", "orig", "absent"]}, ["keys", "orig"]),
        ({"exclude_instruments": ["KEYS", "mixture"], "method_weights": {"pedalboard": 1}}, ["Lead Vox", "orig"]),
    ],
)
def test_type_8_has_the_dry_sum_as_its_target(dry_files, tmp_path, reverb, summed):
    config, datasets = type_8(tmp_path / "songs", stem_loudness=False, none_probability=0, **reverb)
    example, recording = datasets.examples[0], SongReader(datasets.validation.songs[0], config).hold()
    for wet, dry in (example.mixture, example.target[0]), (recording.mixture, recording.references["dry"]):
        assert agreement(sum(dry_files[it] for it in summed), dry) > 100 and 0 < agreement(dry, wet) < 20


def test_type_8_gives_each_chosen_stem_its_own_reverb_and_limits_the_peak(dry_files, tmp_path):
    settings = {"ir_paths": echo(tmp_path / "ir.wav", 1000), "method_weights": {"ir": 1}, "match_wet_rms": False}
    settings |= {"none_probability": 0, "all_probability": 0, "max_reverb_stems": 1, "preferred_reverb_stems": "VOX"}
    settings |= exactly(dry_level=0.8, wet_level=0.5, stem_loudness=2)
    examples = type_8(tmp_path / "songs", max_peak=0.5, **settings)[1].examples
    vox, keys = dry_files["Lead Vox"], dry_files["keys"]
    wet_vox, wet_keys = (1.3 * it + 0.25 * np.pad(it, ((0, 0), (1000, 0)))[:, :8192] for it in (vox, keys))
    seen = set()
    for example in map(examples.__getitem__, range(8)):
        gain = example.target.std() / (vox + keys).std()
        fits = [agreement(gain * (wet_vox + it), example.mixture) > 80 for it in (keys, wet_keys)]
        seen.add(fits.index(True))
        assert np.abs(example.mixture).max() == pytest.approx(0.5)
    assert seen == {0, 1}


def test_type_8_validates_on_a_recorded_pair_as_it_is(dry_files, tmp_path):
    write(tmp_path / "songs/a/dry.wav", dry := noise(2, 8192, 9))
    config, datasets = type_8(tmp_path / "songs")
    mixture, references, _ = SongReader(datasets.validation.songs[0], config).hold()
    assert np.array_equal(mixture, read(tmp_path / "songs/a/mixture.wav")) and np.array_equal(references["dry"], dry)


def test_a_type_8_model_scores_later_as_it_did_in_its_run(songs, tmp_path):
    config = tiny_config(training={"instruments": ["noreverb", "reverb"], "target_instrument": "noreverb"})
    stemsmith.train(config, songs, songs, tmp_path, dataset_type=8)
    scores = stemsmith.validate(stemsmith.load(tmp_path, device="cpu"), songs)
    assert list(tmp_path.glob(f"model_*_{scores['mean']['sdr']:.4f}.ckpt"))
    assert scores["baseline_kind"] == {"noreverb": "input"}
