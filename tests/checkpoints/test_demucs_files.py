"""Demucs' own files and bags, made here as Demucs writes them."""

import json
import os
import sys
import types
from fractions import Fraction

import numpy as np
import pytest
import safetensors.torch
import torch

import stemsmith
from stemsmith.models.factory import MODEL_TYPES
from tests.helpers import STEMS, noise, output_of, read, tiny_config, write

ARGUMENTS = {**MODEL_TYPES["htdemucs"].tiny(2), "sources": STEMS, "multi_freqs": [], "t_lr": None, "long_gone": 1}
SIGNATURES = ["f7e0c4bc", "955717e8"]  # YAML may take the second for a number
BAG = f"models: [{', '.join(SIGNATURES)}]\nweights: [[1., 0., 3., 0.], [0., 1., 1., 1.]]\n"


def new_state():
    return {name: it.half() for name, it in stemsmith.build_model(tiny_config("htdemucs")).state_dict().items()}


def save_th(path, state=None, klass="demucs.htdemucs.HTDemucs", **more):
    module, _, name = klass.rpartition(".")
    pickled = type(name, (), {"__module__": module})
    with pytest.MonkeyPatch.context() as patch:
        for each in "demucs", module:
            patch.setitem(sys.modules, each, types.SimpleNamespace(**{name: pickled}))
        arguments = ARGUMENTS | {"segment": Fraction(1, 10)} | more
        torch.save({"klass": pickled, "args": (), "kwargs": arguments, "state": state or new_state()}, path)
    return path


def as_safetensors(state, klass="demucs.htdemucs.HTDemucs", **more):
    arguments = ARGUMENTS | {"segment": {"_type": "fraction", "numerator": 1, "denominator": 10}} | more
    return safetensors.torch.save(state, {"klass": klass, "args": "[]", "kwargs": json.dumps(arguments)})


class Pickles:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_both_formats_and_both_ways_to_pickle_a_fraction_read_alike(tmp_path):
    state = new_state()
    (tmp_path / "a.safetensors").write_bytes(as_safetensors(state))
    save_th(tmp_path / "b.th", state)
    save_th(tmp_path / "c.th", state, segment=Pickles(Fraction, ("1/10",)))
    first, *others = (stemsmith.load(file, device="cpu") for file in sorted(tmp_path.iterdir()))
    assert first.config.audio.chunk_size == 4410 and first.config.model.use_train_segment
    assert all(it.config == first.config and output_of(it.model).equal(output_of(first.model)) for it in others)
    assert "demucs" not in sys.modules


def test_a_file_that_names_other_code_is_refused_and_nothing_runs(tmp_path):
    save_th(tmp_path / "a.th", segment=Pickles(os.mkdir, (str(tmp_path / "ran"),)))
    save_th(tmp_path / "b.th", klass="demucs.other.Thing")
    (tmp_path / "c.safetensors").write_bytes(as_safetensors(new_state(), klass="os.mkdir"))
    for file in list(tmp_path.iterdir()):
        with pytest.raises(stemsmith.UserError, match="refused, and nothing was run"):
            stemsmith.load(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"klass": "demucs.hdemucs.HDemucs"}, "Demucs before version 4"),
        ({"segment": Pickles(Fraction, ("1e999999999",))}, "damaged"),
        ({"segment": "long"}, "describes its network wrongly"),
        ({"sources": ["../up", *STEMS[1:]]}, "can serve as a file name"),
        ({"t_sparse_self_attn": True}, "not supported"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, changes, message):
    with pytest.raises(stemsmith.UserError, match=message):
        stemsmith.load(save_th(tmp_path / "a.th", **changes))


def test_any_stem_can_be_the_target(tmp_path):
    file = save_th(tmp_path / "a.th")
    one = stemsmith.load(file, device="cpu", overrides={"training.target_instrument": "bass"})
    assert one.stems == ["bass"]
    torch.testing.assert_close(output_of(one.model), output_of(stemsmith.load(file, device="cpu").model)[1:2])


@pytest.fixture
def bag_on_the_hub(hub):
    hub.files["adefossez/HTDemucs-ft/htdemucs_ft.yaml"] = BAG.encode()
    for signature in SIGNATURES:
        hub.files[f"adefossez/HTDemucs-ft/{signature}.safetensors"] = as_safetensors(new_state())


def test_a_bag_by_name_weighs_its_members_by_stem(bag_on_the_hub, hub, cli, tmp_path):
    assert cli("models", "--download", "htdemucs_ft").status == 0
    hub.close()
    assert "(downloaded)" in cli("models", "htdemucs_ft").out
    song = write(tmp_path / "in/song.wav", audio := noise(2, 9000))
    paths = "--input_folder", song.parent, "--store_dir", tmp_path / "out"
    assert cli("inference", "--start_check_point", "htdemucs_ft", *paths, "--force_cpu").status == 0
    members = (stemsmith.load(f"hf://adefossez/HTDemucs-ft/{it}.safetensors", device="cpu") for it in SIGNATURES)
    first, second = (it.separate(audio) for it in members)
    expected = second | {"drums": first["drums"], "other": (3 * first["other"] + second["other"]) / 4}
    for stem in STEMS:
        np.testing.assert_allclose(read(tmp_path / f"out/song/{stem}.wav"), expected[stem], atol=1e-6)


def test_a_bag_of_several_is_not_trained_or_exported(bag_on_the_hub, cli, tune, tmp_path):
    for outcome in tune("htdemucs_ft"), cli("export", "--start_check_point", "htdemucs_ft", "--output", tmp_path / "o"):
        assert outcome.status == 2 and "give one of them: hf://adefossez/HTDemucs-ft/f7e0c4bc" in outcome.err


def test_a_local_bag_of_one_is_that_model(cli, tune, tmp_path):
    save_th(tmp_path / "955717e8-8726e21a.th")
    (tmp_path / "bag.yaml").write_text("models: [955717e8]\nsegment: 0.05")
    assert stemsmith.load(tmp_path / "bag.yaml", device="cpu").config.inference.chunk_size == 2205
    assert cli("export", "--start_check_point", tmp_path / "bag.yaml", "--output", tmp_path / "out").status == 0
    assert stemsmith.load(tmp_path / "out", device="cpu").config.inference.chunk_size == 2205
    short = "training.num_epochs=1", "training.num_steps=1", "training.valid_max_seconds=0.1"
    assert tune(tmp_path / "bag.yaml", "--train_lora_peft", "--set", *short).status == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {dim: 8}", "goes with --config_path"),
        ("models: [../a]", "without a folder"),
        ("models: [a, b]", "no b.safetensors or b.th"),
        ("models: [a, a]\nweights: [[1, 1, 1, 0], [1, 1, 1, 0]]", "one above 0"),
        ("models: [a, a]\nweights: [[1, 1], [1, 1]]", "a weight for each of drums"),
    ],
)
def test_a_wrong_bag_is_named(tmp_path, text, message):
    save_th(tmp_path / "a.th")
    (tmp_path / "bag.yaml").write_text(text)
    with pytest.raises(stemsmith.UserError, match=message):
        stemsmith.load(tmp_path / "bag.yaml", device="cpu")
