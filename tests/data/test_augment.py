import pickle
import random
import sys
import tempfile
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng

from stemsmith import load_config
from stemsmith.data.effects.augmenter import Augmenter
from stemsmith.data.effects.table import (
    EXTRAS,
    STEM_EFFECTS,
)
from stemsmith.data.loader import stream_batches
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import plain
from tests.helpers import RATE, agreement, datasets_of, noise, tiny_config, tone, write

EVERYTHING = {"enable": True, "loudness": True, "mixup": True, "mp3_compression_on_mixture": 0.5}
EVERYTHING["all"] = dict.fromkeys(STEM_EFFECTS, 0.3)
NOISE, TONE = noise(2, RATE // 2), tone(2, RATE // 2, RATE)
BURST = np.pad(TONE[:, :4410], ((0, 0), (4410, 30_870)))  # from 0.1 s to 0.2 s


def augmenter(rate=RATE, **keys):
    return Augmenter(tiny_config(audio={"sample_rate": rate}, augmentations={"enable": True} | keys))


def changed(audio, effect, sample_rate=RATE, **values):
    """Through one effect, with the ranges named in `values` closed on those values."""
    keys = {effect: 1}
    for pattern in STEM_EFFECTS[effect].ranges:
        if (value := values.pop(pattern.strip("*_") or "amount", None)) is not None:
            keys |= {f"{effect}_{pattern.replace('*', end)}": value for end in ("min", "max")}
    assert not values
    return augmenter(sample_rate, all=keys).stem(audio, "vocals", default_rng(0))


def spectrum(audio):
    return np.abs(np.fft.rfft(audio[0] * np.hanning(audio.shape[1]), RATE))  # one bin a hertz


def treble_kept(audio, original):
    return spectrum(audio)[12_000:].sum() / spectrum(original)[12_000:].sum()


def centre_seconds(audio):
    return np.average(np.arange(audio.shape[1]), weights=audio[0] ** 2) / RATE


def first_targets(config, folder, count=2, **options):
    examples = datasets_of(config, folder).examples
    with closing(stream_batches(examples, 2, **options)) as batches:
        return torch.cat([torch.cat([it.target, it.mixture[:, None]], dim=1) for it in islice(batches, count)])


@st.composite
def chunks(draw):
    rate = draw(st.sampled_from([44100, 8000, 44000, 96000]))
    audio = noise(draw(st.sampled_from([2, 1])), draw(st.integers(rate // 100, 6000)), draw(st.integers(0, 9)))
    if draw(st.booleans()):
        audio[:] = audio[0]
    return audio * np.float32(draw(st.sampled_from([1, 0, 1e-20, 20]))), rate


@pytest.mark.parametrize("effect", STEM_EFFECTS)
@settings(max_examples=15)
@given(chunks())
def test_any_chunk_comes_out_finite_in_its_shape_and_the_same_each_time(effect, chunk):
    audio, rate = chunk
    before = audio.copy()
    first, second = (changed(audio, effect, rate) for _ in range(2))
    assert (first.shape, first.dtype) == (audio.shape, np.float32) and np.isfinite(first).all()
    assert audio.any() or not first.any() or effect == "gaussian_noise"
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(audio, before)


def test_only_the_generator_decides_and_nothing_else_is_touched(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("PATH", "")  # no ffmpeg
    everything = augmenter(all=dict.fromkeys(STEM_EFFECTS, 1) | {"mute": 0})  # which would hide the others
    results = []
    for seed, global_seed in (0, 0), (0, 1), (1, 1):
        random.seed(global_seed)
        np.random.seed(global_seed)
        results.append(pickle.loads(pickle.dumps(everything)).stem(NOISE, "bass", default_rng(seed)))
        assert random.random() == random.Random(global_seed).random()
        assert np.random.random() == np.random.RandomState(global_seed).random()
    assert np.array_equal(results[0], results[1]) and not np.array_equal(results[1], results[2])
    assert not any(tmp_path.iterdir())


@given(st.integers(0, 99), *[st.sampled_from([None, 0, 0.5, 1])] * 2, st.booleans())
def test_the_first_three_augmentations_draw_as_stored_runs_expect(seed, shuffle, polarity, loudness):
    ours, theirs = default_rng(seed), default_rng(seed)
    expected = NOISE[::-1] if theirs.random() < (shuffle or 0) else NOISE
    expected = -expected if theirs.random() < (polarity or 0) else expected
    expected = expected * np.float32(theirs.uniform(0.5, 1.5)) if loudness else expected
    basic = augmenter(loudness=loudness, all={"channel_shuffle": shuffle, "random_polarity": polarity})
    assert basic.chunk_size(ours) == 8192
    audio = basic.mixture(basic.mixup(basic.stem(NOISE, "bass", ours), pytest.fail, ours), ours)
    assert np.array_equal(audio, expected) and ours.random() == theirs.random()


def test_the_switch_turns_everything_off():
    off, rng = augmenter(**EVERYTHING | {"enable": False, "chunk_size_augm": True}), default_rng(0)
    assert off.mixture(off.mixup(off.stem(NOISE, "bass", rng), pytest.fail, rng), rng) is NOISE
    assert (off.chunk_size(rng), off.active(), rng.random()) == (8192, [], default_rng(0).random())


def test_a_stem_overrides_all_key_by_key_and_for_itself_alone():
    every = {"gaussian_noise": 1, "gaussian_noise_min_amplitude": 0.01, "gaussian_noise_max_amplitude": 0.01}
    louder = {"gaussian_noise_min_amplitude": 0.1, "gaussian_noise_max_amplitude": "1e-1"}
    noisy = augmenter(all=every, Bass=louder, drums={"gaussian_noise": 0})
    levels = [noisy.stem(0 * NOISE, name, default_rng(0)).std() for name in ("BASS", "drums", "vocals", "kazoo")]
    assert levels == pytest.approx([0.1, 0, 0.01, 0.01], rel=0.02)


def test_an_effect_comes_as_often_as_its_chance():
    sometimes, rng = augmenter(all={"random_inverse": 0.2}), default_rng(0)
    assert np.mean([sometimes.stem(NOISE, "bass", rng) is not NOISE for _ in range(2000)]) == pytest.approx(
        0.2, abs=0.03
    )


def test_swapping_reversing_inverting_and_muting():
    assert not changed(NOISE, "mute").any()
    np.testing.assert_array_equal(changed(NOISE, "channel_shuffle"), NOISE[::-1])
    np.testing.assert_array_equal(changed(NOISE, "random_inverse"), NOISE[:, ::-1])
    np.testing.assert_array_equal(changed(NOISE, "random_polarity"), -NOISE)


@pytest.mark.parametrize("effect", ["pitch_shift", "pedalboard_pitch_shift"])
@pytest.mark.parametrize(("semitones", "rate"), [(7, RATE), (-5, 48000)])
def test_pitch_shift_moves_the_pitch_and_not_the_notes(effect, semitones, rate):
    shifted = changed(BURST, effect, rate, semitones=semitones)
    assert spectrum(shifted).argmax() == pytest.approx(440 * 2 ** (semitones / 12), rel=0.03)
    assert centre_seconds(shifted) == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize("speed", [0.25, 0.5, 0.8, 2])
def test_time_stretch_moves_the_notes_and_not_the_pitch(speed):
    stretched, again = (changed(BURST, "time_stretch", rate=speed) for _ in range(2))
    assert spectrum(stretched).argmax() == pytest.approx(440, rel=0.02)
    assert centre_seconds(stretched) == pytest.approx(0.15 / speed, rel=0.25)
    np.testing.assert_array_equal(stretched, again)


@pytest.mark.parametrize("semitones", [-7, 5])
def test_varispeed_moves_the_pitch_and_the_notes_and_leaves_no_silence(semitones):
    speed, moved = 2 ** (semitones / 12), changed(BURST, "varispeed", semitones=semitones)
    assert spectrum(moved).argmax() == pytest.approx(440 * speed, abs=2)
    assert centre_seconds(moved) == pytest.approx(0.15 / speed, rel=0.01)
    assert changed(TONE, "varispeed", semitones=semitones)[:, -2000:].std() == pytest.approx(TONE.std(), rel=0.05)


def test_the_random_equaliser_keeps_to_its_range_and_moves_nothing_in_time():
    assert agreement(NOISE * 10 ** (6 / 20), changed(NOISE, "random_eq", gain_db=6)) > 100
    click = np.zeros((2, 8193), np.float32)
    click[:, 4096] = 1
    response = changed(click, "random_eq")
    gains_db = 20 * np.log10(np.abs(np.fft.rfft(response[0])))
    assert np.ptp(gains_db) > 4 and np.abs(gains_db).max() < 6.01
    assert agreement(response, response[:, ::-1].copy()) > 100


@pytest.mark.parametrize("rate", [RATE, 8000])
def test_the_equaliser_boosts_and_cuts(rate):
    gains = [changed(TONE, "seven_band_parametric_eq", rate, gain_db=db).std() / TONE.std() for db in (-9, 0, 9)]
    assert gains[0] < 0.8 and gains[1] == pytest.approx(1, abs=0.01) and gains[2] > 1.25


@pytest.mark.parametrize(
    ("effect", "values"), [("tanh_distortion", {"amount": 0.9}), ("pedalboard_distortion", {"drive_db": 20})]
)
def test_distortion_adds_harmonics(effect, values):
    levels = spectrum(changed(TONE, effect, **values))
    assert levels[3 * 440] > 0.1 * levels[440]


def test_noise_may_have_no_amplitude():
    assert agreement(TONE, changed(TONE, "gaussian_noise", amplitude=0)) > 150


def test_reverb_rings_on():
    assert changed(BURST, "pedalboard_reverb", room_size=0.9, wet_level=0.5)[:, RATE // 2 :].std() > 1e-3


def test_chorus_adds_a_delayed_copy():
    delayed = changed(NOISE, "pedalboard_chorus", depth=0, feedback=0, mix=1, centre_delay_ms=10)
    assert agreement(NOISE[:, :-441], delayed[:, 441:]) > 40


def test_the_phaser_cuts_notches():
    phased = changed(NOISE, "pedalboard_phazer", depth=0, feedback=0, mix=0.5, centre_frequency_hz=1000)
    response = spectrum(phased) / spectrum(NOISE)
    assert np.median(response[990:1010]) < 0.1 and np.median(response[15_000:]) > 0.9


def test_resampling_takes_the_treble():
    assert treble_kept(changed(NOISE, "pedalboard_resample", target_sample_rate=8000), NOISE) < 0.05


def test_bitcrush_leaves_few_levels():
    assert len(np.unique(changed(TONE, "pedalboard_bitcrash", bit_depth=3))) == 5


def test_a_worse_mp3_loses_more_treble():
    for effect, key, best, worst in (
        ("mp3_compression", "bitrate", 320, 32),
        ("pedalboard_mp3_compressor", "pedalboard_mp3_compressor", 0, 10),
    ):
        good, bad = (treble_kept(changed(NOISE, effect, **{key: it}), NOISE) for it in (best, worst))
        assert bad < 0.1 < 0.7 < good


@pytest.mark.parametrize(
    ("backend", "bitrate", "rate", "gain"),
    [("lameenc", 32, RATE, 1), ("pydub", 128, RATE, 10), (None, 128, 96000, 1), (None, 64, 8000, 1)],
)
def test_an_mp3_mixture_is_neither_delayed_nor_rescaled(backend, bitrate, rate, gain):
    keys = {"": 1, "_bitrate_min": bitrate, "_bitrate_max": bitrate, "_backend": backend}
    lossy = augmenter(rate, **{f"mp3_compression_on_mixture{key}": value for key, value in keys.items()})
    clean = np.float32(gain) * (TONE + NOISE / 20)
    coded = lossy.mixture(clean, default_rng(0))
    assert 20 < agreement(clean, coded) < 60 and agreement(clean[:, -500:], coded[:, -500:]) > 20
    assert agreement(clean, coded) > max(agreement(clean, np.roll(coded, lag, axis=1)) for lag in (-1, 1))
    assert spectrum(coded).max() == pytest.approx(spectrum(clean).max(), rel=0.01)
    assert lossy.stem(clean, "bass", default_rng(0)) is clean


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"mixup_probs": [1, 0, 1]}, 2 * (1 + 4 + 4) / 3),
        ({"mixup_probs": []}, 2),
        ({"mixup_probs": [1], "mixup_loudness_min": 3, "mixup_loudness_max": 3}, 3 * (1 + 4) / 2),
    ],
)
def test_mixup_averages_chunks_at_their_gains(keys, expected):
    mixing = augmenter(mixup=True, loudness_min=2, loudness_max=2, **keys)
    mixed = mixing.mixup(TONE, lambda: 4 * TONE, default_rng(0))
    assert mixed.dtype == np.float32 and agreement(expected * TONE, mixed) > 100


@pytest.mark.parametrize(("most", "expected"), [(8191, {8190, 8191}), (99_999, {8190, 8191, 8192})])
def test_chunk_sizes_vary_up_to_the_configured_one(most, expected):
    varying = augmenter(chunk_size_augm=True, chunk_size_min=8190, chunk_size_max=most)
    assert {varying.chunk_size(default_rng(seed)) for seed in range(30)} == expected


def test_active_lists_what_is_on():
    some = augmenter(mixup=True, vocals={"pitch_shift": 0.1, "time_stretch": 0}, all={"random_inverse": True})
    assert some.active() == ["random_inverse", "pitch_shift", "mixup"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"all": {"pitch_shift": 10}}, "augmentations.all.pitch_shift must be a number from 0 to 1, not 10"),
        (
            {"bass": {"time_stretch": 1, "time_stretch_min_rate": "fast"}},
            "augmentations.bass.time_stretch_min_rate must be a number from 0.1 to 10",
        ),
        (
            {"all": {"time_stretch": 1, "time_stretch_max_rate": 1}, "bass": {"time_stretch_min_rate": 2}},
            r"augmentations.bass.time_stretch_min_rate \(2\) is above .*augmentations.all.time_stretch_max_rate \(1\)",
        ),
        ({"all": {"tanh_distortion": 1, "tanh_distortion_min": 0.8}}, r"the default tanh_distortion_max \(0.7\)"),
        (
            {"all": {"mp3_compression": 1, "mp3_compression_min_bitrate": 65, "mp3_compression_max_bitrate": 70}},
            "No usable value .* 64, 80",
        ),
        ({"mixup": True, "mixup_probs": [0.2, 2]}, "mixup_probs must be a list, each item a number from 0 to 1"),
        ({"chunk_size_augm": True, "chunk_size_min": 9000}, r"chunk_size_min \(9000\) is above audio.chunk_size"),
        ({"chunk_size_augm": True, "chunk_size_min": 2}, "chunk_size_min must be a whole number of 441 or more"),
    ],
)
def test_odd_values_load_and_are_refused_only_by_training(keys, message):
    config = tiny_config(augmentations={"enable": True} | keys)
    with pytest.raises(UserError, match=message):
        Augmenter(config)
    assert not augmenter(**keys, enable=False).active()


def test_a_misspelt_option_is_named_and_unset_ones_are_not_stored(caplog):
    config = tiny_config(augmentations={"bass": {"pitch_shift": 1, "pitch_shift_min_semitone": 1}})
    assert "Did you mean pitch_shift_min_semitones?" in caplog.text
    assert plain(config.augmentations.bass) == {"pitch_shift": 1, "channel_shuffle": None, "random_polarity": None}


def test_missing_extras_are_named_together_and_only_when_needed(monkeypatch):
    for modules in EXTRAS.values():
        monkeypatch.setitem(sys.modules, modules[0], None)
    augmenter(mixup=True, all={"random_inverse": 1, "pitch_shift": 0}).stem(NOISE, "bass", default_rng(0))
    with pytest.raises(
        UserError, match=r'for augmentations.mp3_compression_on_mixture .* install -e ".\[audiomentations]"'
    ):
        augmenter(mp3_compression_on_mixture=0.1)
    with pytest.raises(UserError, match=r"all.pitch_shift .*bass.pedalboard_reverb .*\[audiomentations,pedalboard]"):
        augmenter(all={"pitch_shift": 0.1}, bass={"pedalboard_reverb": 0.1})


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_give_the_same_batches(songs, context):
    config = tiny_config(augmentations=EVERYTHING)
    assert first_targets(config, songs, num_workers=1, multiprocessing_context=context).equal(
        first_targets(config, songs)
    )


def test_the_mixture_stays_the_sum_of_its_stems(songs):
    config = tiny_config(model={"stereo": False}, augmentations=EVERYTHING | {"mp3_compression_on_mixture": 0})
    audio = first_targets(config, songs)
    assert audio.shape == (4, 5, 1, 8192) and agreement(audio[:, :-1].sum(dim=1), audio[:, -1]) > 120


def test_community_configs_yield_batches_with_their_own_augmentations(shared, tmp_path, caplog):
    for file in sorted((shared / "reference/community").glob("*.yaml")):
        config = load_config(file, {"audio.chunk_size": 8192, "augmentations.enable": True})
        for seed, name in enumerate(config.training.instruments):
            write(tmp_path / file.stem / f"song/{name}.wav", noise(2, 10_000, seed))
        audio = first_targets(config, tmp_path / file.stem)
        assert audio.isfinite().all() and audio.any(), file.name
    assert "is not a config key" not in caplog.text
