import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import stemsmith
from stemsmith import UserError
from stemsmith.checkpoints.files import read_checkpoint
from stemsmith.training.finetune.warm_start import warm_start
from tests.helpers import STEMS, output_of, save_config, save_model, tiny_config


def start(path, stems=STEMS, model_type="bs_roformer", model=None, **run):
    config = tiny_config(model_type, model=model or {}, training={"instruments": stems}, run=run)
    network = stemsmith.build_model(config)
    return network, warm_start(network, read_checkpoint(path), config)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "source.ckpt"
    torch.manual_seed(1)  # not the seed of the models that start from it
    return path, save_model(path)


@pytest.fixture
def bare(source, tmp_path):
    torch.save(source[1].state_dict(), tmp_path / "bare.ckpt")
    return tmp_path / "bare.ckpt"


@given(st.lists(st.sampled_from([*STEMS[:3], "VOCALS", "guitar", "piano"]), min_size=1, unique=True))
def test_a_kept_stem_sounds_the_same_wherever_it_moves(source, stems):
    before, after = output_of(source[1]), output_of(start(source[0], stems)[0])
    for stem, output in zip(stems, after, strict=True):
        assert [name for name, old in zip(STEMS, before, strict=True) if output.equal(old)] == (
            [stem.lower()] if stem.lower() in STEMS else []
        )


def test_the_real_model_keeps_two_stems_and_gains_one(shared, cli, tmp_path):
    weights = shared / "reference/trained/weights.ckpt"
    song = shutil.copytree(
        shared / "data/songs/test/MusicDelta_Rockabilly", tmp_path / "songs/a", copy_function=shutil.copyfile
    )
    song.chmod(0o755)
    (song / "other.flac").rename(song / "guitar.flac")
    settings = ["training.instruments=[vocals, guitar, drums]", "training.max_steps=1", "training.loss=snr_loss"]
    paths = ["--data_path", song, "--valid_path", song, "--results_path", tmp_path / "run"]
    flags = ["--pre_valid", "--device", "cpu", "--set", *settings, "training.valid_max_seconds=0.5"]
    assert cli("train", "--start_check_point", weights, *paths, *flags).status == 0
    [at_step_0] = (tmp_path / "run").glob("model_*_ep_0_*.ckpt")
    before, after = (output_of(stemsmith.load(it, device="cpu").model) for it in (weights, at_step_0))
    assert after[0].equal(before[3]) and after[2].equal(before[0])


def test_the_report_groups_by_module(source):
    model, warm = start(source[0], ["vocals", "guitar"], model={"depth": 2})
    rows = {line.split("  ")[0]: line.split()[-4:] for line in warm.report.splitlines()[1:]}
    head = f"{sum(it.numel() for it in model.mask_estimators[0].parameters()):,}"
    assert rows["mask_estimators.0 (vocals)"] == [head, "-", "-", "-"]
    assert rows["mask_estimators.1 (guitar)"] == ["-", "-", head, "-"]
    assert rows["its head for bass"] == ["-", "-", "-", head]
    assert rows["layers"][0] != "-" and rows["layers"][2] != "-"
    assert "model.depth is 1 in the weights and 2 in the config" in warm.notes[0]


def test_a_resized_tensor_keeps_its_corner_and_a_table_its_own_values(source):
    model, warm = start(source[0], model={"mlp_expansion_factor": 2, "dim_head": 12})
    name = "mask_estimators.1.to_freqs.0.0.0.weight"
    assert model.get_parameter(name)[:16].equal(source[1].get_parameter(name)) and model.get_parameter(name)[16:].any()
    table = "layers.0.0.layers.0.0.rotary_embed.freqs"
    assert model.get_parameter(table).equal(10_000 ** -(torch.arange(0, 12, 2) / 12))
    assert name in warm.fresh


def test_stems_come_from_a_flag_then_a_yaml_then_by_place(source, bare):
    drums = output_of(source[1])[0]
    with pytest.raises(UserError, match=r"4 heads.*--source_stems"):
        start(bare, ["vocals"])
    assert "assumed" in start(bare, ["a", "b", "c", "d"])[1].report
    bare.with_suffix(".yaml").write_text("not: a config")
    assert "assumed" in start(bare)[1].report
    save_config(tiny_config(training={"instruments": STEMS[::-1]}), bare.with_suffix(".yaml"))
    assert output_of(start(bare, ["vocals"])[0])[0].equal(drums)
    assert output_of(start(bare, ["kick"], source_stems=["kick", "b", "c", "d"])[0])[0].equal(drums)
    for names in ["a", "b"], ["a", "A", "b", "c"]:
        with pytest.raises(UserError, match="a name of its own"):
            start(bare, source_stems=names)


def test_a_new_target_is_told_how_to_keep_the_head(tmp_path):
    save_model(tmp_path / "vocals.ckpt", training={"target_instrument": "vocals"})
    assert "--source_stems" in start(tmp_path / "vocals.ckpt", ["guitar"])[1].notes[0]
    assert (
        "(guitar, from vocals)"
        in start(tmp_path / "vocals.ckpt", ["guitar"], load_only_compatible_weights=True)[1].report
    )


@pytest.mark.parametrize(
    "change", [{"stems": STEMS[:3]}, {"stems": STEMS[1:]}, {"stems": [*STEMS, "piano"]}, {"model": {"depth": 2}}]
)
def test_the_strict_load_takes_all_or_nothing(source, change):
    assert start(source[0], load_only_compatible_weights=True)[1].is_exact
    assert not start(source[0], STEMS[::-1], load_only_compatible_weights=True)[1].is_exact
    with pytest.raises(UserError, match="does not fit this config: model"):
        start(source[0], **change, load_only_compatible_weights=True)


@pytest.mark.parametrize("strict", [False, True])
def test_excluded_modules_start_anew(source, strict):
    excluded = ["mask_estimators.1", "band_split."]
    model, _ = start(source[0], STEMS[::-1], checkpoint_exclude_prefixes=excluded, load_only_compatible_weights=strict)
    name = "band_split.to_features.0.1.weight"
    assert not model.get_parameter(name).equal(source[1].get_parameter(name))
    same = [
        all(a.equal(b) for a, b in zip(ours.parameters(), theirs.parameters(), strict=True))
        for ours, theirs in zip(model.mask_estimators, source[1].mask_estimators[::-1], strict=True)
    ]
    assert same == [True, False, True, True]


def test_a_file_that_matches_little_or_nothing_is_an_error(source, tmp_path):
    with pytest.raises(UserError, match=r"only 0%.*the model type is bs_roformer"):
        start(source[0], model_type="bs_conformer")
    with pytest.raises(UserError, match=r"model\.dim is 16 in the weights and 64"):
        start(source[0], model={"dim": 64})
    with pytest.raises(UserError, match="all of it is excluded"):
        start(source[0], checkpoint_exclude_prefixes=["*"])
    with pytest.raises(UserError, match=r"Near names: mask_estimators"):
        start(source[0], checkpoint_exclude_prefixes=["mask_estimator"])
    torch.save({"encoder.weight": torch.ones(3)}, tmp_path / "other.ckpt")
    with pytest.raises(UserError, match="only 0%"):
        start(tmp_path / "other.ckpt")


def test_other_stems_take_one_setting_and_the_report_is_logged(tune, base, tmp_path):
    assert tune(base, "--set", "training.instruments=[vocals, bass]").status == 0
    assert "its head for drums" in (tmp_path / "run/train.log").read_text()
    assert stemsmith.load(tmp_path / "run", device="cpu").stems == ["vocals", "bass"]


def test_a_refused_start_leaves_no_folder(tune, base, tmp_path):
    assert tune(base, "--set", "model.dim=64").status == 2
    assert not (tmp_path / "run").exists()


def test_a_yaml_beside_the_weights_is_heeded_but_gives_no_orders(bare, tune, tmp_path, caplog):
    orders = {"checkpoint_exclude_prefixes": ["mask_estimators"], "freeze_layers": ["nothing"]}
    save_config(tiny_config(run=orders), bare.with_name("config.yaml"))
    assert "The heads are matched to the stems that" in start(bare, STEMS[::-1])[1].notes[0]
    assert "model.stft_hop_length: 256, not 128" in start(bare, model={"stft_hop_length": 128})[1].notes[0]
    stemsmith.load(bare, device="cpu", overrides={"training.instruments": STEMS[::-1]})
    assert "the stems may be wrong" in caplog.text
    assert tune(bare).status == 0
    assert stemsmith.load_config(tmp_path / "run/config.yaml").run.checkpoint_exclude_prefixes is None


def test_dropping_layers_is_warned_of(tmp_path):
    save_model(tmp_path / "deep.ckpt", model={"depth": 2})
    assert "model.depth is 2 in the weights and 1" in start(tmp_path / "deep.ckpt")[1].notes[0]


@pytest.mark.parametrize("model_type", ["bs_roformer", "scnet_masked", "conformer"])
def test_one_head_starts_several_stems(tmp_path, model_type):
    before = output_of(save_model(tmp_path / "a.ckpt", model_type))
    stems, names = ["lead", *STEMS[:3], "Backing"], [*STEMS[:3], "lead,backing"]
    model, _ = start(tmp_path / "a.ckpt", stems, model_type, source_stems=names)
    torch.testing.assert_close(output_of(model), before[[3, 0, 1, 2, 3]])
    with pytest.raises(UserError, match="starts lead,bakcing from one head"):
        start(tmp_path / "a.ckpt", stems, model_type, source_stems=[*STEMS[:3], "lead,bakcing"])


def test_copies_of_a_head_grow_apart_under_lora_and_the_adapter_finds_its_base(tune, tmp_path):
    model = save_model(base := tmp_path / "vocals.ckpt", training={"target_instrument": "vocals"})
    settings = "training.instruments=[drums, bass]", "training.target_instrument=null", "training.valid_max_seconds=0.1"
    assert tune(base, "--source_stems", "drums", "bass", "--train_lora_peft", "--set", *settings).status == 0
    merged = output_of(stemsmith.load(tmp_path / "run", device="cpu").model)
    assert not merged[0].equal(merged[1])
    torch.testing.assert_close(output_of(stemsmith.load(base, device="cpu", adapter=tmp_path / "run").model), merged)

    other = {name: tensor + 1 for name, tensor in model.state_dict().items()}
    torch.save({"state": model.state_dict(), "best_state": other}, both := tmp_path / "both.th")
    torch.testing.assert_close(output_of(stemsmith.load(both, device="cpu", adapter=tmp_path / "run").model), merged)
