"""Stems that a model does not put out itself, ensembles of unlike models, and remixes."""

import numpy as np
import pytest
import torch

import stemsmith
from stemsmith.separation.chain import Chain
from stemsmith.separation.ensemble import Ensemble
from stemsmith.separation.ensemble_rule import EnsembleRule
from stemsmith.separation.ensemble_types import ENSEMBLE_TYPES
from tests.helpers import STEMS, agreement, gains_separator, noise, read, save_model, write

AUDIO = noise(2, 9000)


@pytest.fixture(scope="module")
def unlike(tmp_path_factory):
    """A vocal, an instrumental and a four-stem model."""
    folder = tmp_path_factory.mktemp("unlike")
    splits = {"a": (["vocal", "other"], "vocal"), "b": (["Instrumental", "Vocals"], "Instrumental"), "c": (STEMS, None)}
    for name, (instruments, target) in splits.items():
        save_model(folder / f"{name}.ckpt", training={"instruments": instruments, "target_instrument": target})
    return sorted(folder.iterdir())


def test_own_stems_keep_their_names_and_others_take_the_one_that_was_asked():
    separator = gains_separator([0.1, 0.2, 0.3], ["Bass", "vocal", "other"])
    stems = separator.separate(AUDIO, stems=["vocals", "no_bass", "accompaniment"], extract_instrumental=True)
    assert list(stems) == ["vocal", "no_bass", "accompaniment", "instrumental"]
    assert agreement(np.multiply.outer([0.2, 0.9, 0.8, 0.8], AUDIO), np.stack(list(stems.values()))) > 100
    later = separator.separate(AUDIO, then={"no bass": separator}, stems="no_bass_no_vocals")
    assert agreement(0.9 * 0.8 * AUDIO, later["no_bass_no_vocals"]) > 100


@pytest.mark.parametrize("kind", ENSEMBLE_TYPES)
def test_an_ensemble_blends_the_stem_that_is_asked_for(cli, unlike, tmp_path, kind):
    song = write(tmp_path / "song.wav", AUDIO)
    files = [stemsmith.load(it).separate_file(song, tmp_path / it.stem, stems="instrumental")[0] for it in unlike]
    assert cli("ensemble", "--files", *files, "--type", kind, "--output", tmp_path / "apart.wav").status == 0
    flags = "--ensemble_type", kind, "--stems", "instrumental", "--input_folder", song, "--store_dir", tmp_path / "out"
    assert cli("inference", "--start_check_point", *unlike, *flags).status == 0
    assert agreement(read(tmp_path / "apart.wav"), read(tmp_path / "out/song/instrumental.wav")) > 80


def test_an_ensemble_of_unlike_models_has_a_network_and_refuses_what_one_lacks(unlike):
    ensemble = stemsmith.load(unlike, overrides={"inference.window": "flat"})
    expected = ensemble.separate(AUDIO[:, :8192])["vocal"]
    assert agreement(expected, ensemble.model(torch.from_numpy(AUDIO[None, :, :8192]))[0, 0]) > 80
    with pytest.raises(stemsmith.UserError, match="names 'drums'"):
        ensemble.separate(AUDIO, stems="drums")


def test_a_remix_changes_only_what_it_is_told_to(cli, base, tmp_path):
    def remix(*gains):
        paths = "--input_folder", write(tmp_path / "song.wav", AUDIO), "--store_dir", tmp_path / "out"
        outcome = cli("inference", "--start_check_point", base, *paths, "--remix", *gains)
        return read(tmp_path / "out/song/remix.wav") if outcome.status == 0 else outcome.err

    stems = stemsmith.load(base).separate(AUDIO)
    assert np.array_equal(remix("vocals=0"), AUDIO) and len(list(tmp_path.glob("out/song/*"))) == 1
    expected = AUDIO - stems["bass"] + (10 ** (-6 / 20) - 1) * stems["vocals"] + (10**0.1 - 1) * stems["drums"]
    assert agreement(expected, remix("Vocal=-6", "drums=+2dB", "bass=-inf")) > 100
    mistakes = {"vocals": "STEM=DB", "vocals=nan": "not one", "harp=1": "--remix names", "vocal=1 vocals=2": "twice"}
    assert all(message in remix(*words.split()) for words, message in mistakes.items())


def test_a_warm_start_pairs_heads_by_meaning(unlike, tune, tmp_path):
    outcome = tune(unlike[1], "--set", "training.instruments=[vocals, other]", "training.target_instrument=other")
    assert outcome.status == 0 and "(other, from Instrumental)" in outcome.out


@pytest.mark.parametrize(
    ("lead", "asked", "expected"),
    [
        ("both", "rest", 0.7),
        ("other", "instrumental", 0.725),
        ("Instrumental", "other", 0.725),
        ("other", "no_other", 0.25),
    ],
)
def test_a_member_gives_a_stem_as_it_would_alone(lead, asked, expected):
    both = gains_separator([0.3, 0.65], ["Vocals", "Instrumental"])
    first = both if lead == "both" else gains_separator([0.8], [lead, "vocals"], training={"target_instrument": lead})
    [stem] = Chain(Ensemble([first, both], EnsembleRule("avg_wave", (1, 1))), stems=[asked]).separate(AUDIO).values()
    assert agreement(expected * AUDIO, stem) > 100


def test_a_later_models_stem_can_be_taken_out_of_the_song_and_no_stem_is_remixed_twice():
    separator = gains_separator([0.5, 0.2], ["vocals", "drums"])
    then = {"vocals": gains_separator([0.4, 0.6], ["lead", "back"])}
    assert agreement(0.8 * AUDIO, separator.separate(AUDIO, then=then, stems="no_vocals_lead")["no_vocals_lead"]) > 100
    with pytest.raises(stemsmith.UserError, match="twice"):
        separator.separate(AUDIO, remix={"instrumental": -3, "no_vocals": -3})
