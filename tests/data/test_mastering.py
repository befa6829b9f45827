import numpy as np
import pyloudnorm
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stemsmith.data.effects.mastering import CEILING, gain_curve
from stemsmith.data.synthetic import compose
from tests.helpers import RATE, agreement, datasets_of, noise, tiny_config


def curve(audio, lufs, rate=RATE):
    return gain_curve(audio, rate, {"lufs": (lufs, lufs), "release_ms": (50, 50)}, np.random.default_rng(0))


@pytest.mark.parametrize(("level", "lufs"), [(0.1, -8), (1, -10), (3, -16)])
def test_the_drawn_loudness_is_reached(level, lufs):
    mixture = level * sum(compose(0, 3).values())
    mastered = mixture * curve(mixture, lufs)
    assert pyloudnorm.Meter(RATE).integrated_loudness(mastered.T) == pytest.approx(lufs, abs=0.5)


@given(st.integers(1, 2), st.integers(80, 9000), st.sampled_from([8000, 44100]), st.sampled_from([0, 1e-6, 0.1, 9]))
def test_no_peak_passes_the_ceiling_and_the_gain_never_jumps(channels, samples, rate, level):
    mixture = level * noise(channels, samples)
    mixture[:, samples // 2] *= 20
    gain = curve(mixture, -6, rate)
    assert np.isfinite(gain).all() and np.abs(mixture * gain).max() <= CEILING + 1e-5
    assert np.abs(np.diff(20 * np.log10(gain))).max() < 60 / (0.005 * rate)


def test_mastered_stems_still_add_up(songs):
    settings = {"enable": True, "mastering": 0.5, "mastering_min_lufs": -7, "mastering_max_lufs": -7}
    plain, mastered = (
        datasets_of(tiny_config(augmentations=it), songs).examples for it in ({"enable": True}, settings)
    )
    gains = [mastered[index].mixture.std() / plain[index].mixture.std() for index in range(16)]
    assert min(gains) == 1 and max(gains) > 1.3
    assert all(agreement(mastered[index].mixture, mastered[index].target.sum(axis=0)) > 120 for index in range(16))
