"""What is particular to BandIt: its files, its tables, and heads that are named after their stems."""

import pytest
import safetensors.torch
import torch

import stemsmith
from stemsmith import UserError
from stemsmith.checkpoints.files import read_checkpoint
from stemsmith.config.yaml_text import read_yaml
from stemsmith.export.writing import export
from stemsmith.training.finetune.first_weights import from_start
from stemsmith.training.finetune.warm_start import warm_start
from tests.helpers import agreement, output_of, save_config, save_model, tiny_config
from tests.training.test_gradients import take_first_steps

FILM = ["speech", "music", "sfx"]
AWKWARD = ["train", "Lead vox 1.5", "Lead vox 1_5", "keys"]


def config_of(stems, model=(), **run):
    return tiny_config("bandit_v2", model=dict(model), training={"instruments": stems}, run=run)


def started(path, stems, model=(), **run):
    network = stemsmith.build_model(config := config_of(stems, model, **run))
    return network, warm_start(network, read_checkpoint(path), config)


@pytest.fixture
def film(tmp_path):
    return save_model(tmp_path / "film.ckpt", "bandit_v2", training={"instruments": FILM})


@pytest.mark.parametrize("left_out", [(), (".combined.1.0.", ".combined.2."), (".norm.", ".hidden.", ".output.")])
def test_a_lightning_checkpoint_loads_with_either_name_of_a_heads_layers(film, tmp_path, left_out):
    state = {
        f"model.{name}": tensor.double() if "freq_weights" in name else tensor
        for name, tensor in film.state_dict().items()
        if not (name.startswith("mask_estim") and any(part in name for part in left_out))
    }
    optimizer = {"state": {0: {"exp_avg": torch.ones(4)}}, "param_groups": []}
    content = {
        "epoch": 9,
        "state_dict": state | {"loss_handler.weight": torch.ones(2)},
        "optimizer_states": [optimizer],
    }
    torch.save(content, file := tmp_path / "checkpoint-multi.ckpt")
    config = {"cls": "Bandit", "kwargs": film.spec.tiny(2) | {"in_channels": 1}, "training": {"instruments": FILM}}
    loaded = stemsmith.load(file, config, "cpu").model
    assert output_of(loaded).equal(output_of(film))
    assert all(tensor.dtype != torch.float64 for tensor in loaded.buffers())  # which MPS lacks

    renamed, warm = started(file, ["noise"], source_stems=["speech", "music", "noise"])
    assert agreement(output_of(film)[2:], output_of(renamed)) > 100 and not warm.fresh


def test_a_warm_start_into_other_bands_and_another_window_keeps_its_own_tables(film, tmp_path):
    options = {"n_bands": 4, "window_fn": "hamming_window"}
    model, _ = started(tmp_path / "film.ckpt", FILM, options)
    new = stemsmith.build_model(config_of(FILM, options)).state_dict()
    tables = {name: table for name, table in model.state_dict().items() if "window" in name or "/" in name}
    assert len(tables) == 2 + 3 * 4 and all(table.equal(new[name]) for name, table in tables.items())


@pytest.mark.parametrize("described", [True, False])
def test_heads_follow_their_names_from_a_file_that_sorts_them(tmp_path, described):
    before = save_model(tmp_path / "a.ckpt", "bandit_v2", training={"instruments": AWKWARD})
    file = export([(before, config_of(AWKWARD))], tmp_path / "out", safetensors=True)
    exported = read_yaml(file.with_name("config.yaml"))
    assert exported["kwargs"]["stems"] == list(before.mask_estim) and "model" not in exported
    assert output_of(stemsmith.load(file, device="cpu").model).equal(output_of(before))
    if not described:
        save_config(config_of(["a", "b", "keys", "c"]), file.with_name("config.yaml"))
    model, warm = started(file, ["keys", "items", "train"])
    assert agreement(output_of(before)[[3, 0]], output_of(model)[[0, 2]]) > 100
    assert warm.fresh and all(name.startswith("mask_estim.items_.") for name in warm.fresh)


def test_an_adapter_finds_its_heads_in_any_format_of_its_base(film, tune, tmp_path):
    stems = "training.instruments=[drums, bass, other]", "training.valid_max_seconds=0.1"
    flags = "--source_stems", "bass,drums", "music", "other", "--train_lora_peft", "--set", *stems
    assert tune(tmp_path / "film.ckpt", *flags).status == 0
    weights = {name: tensor.clone() for name, tensor in film.state_dict().items()}
    safetensors.torch.save_file(weights, base := tmp_path / "film.safetensors")
    merged = stemsmith.load(tmp_path / "run", device="cpu").model
    assert merged.mask_estim.other.norm_mlp[0].output[0].weight.equal(film.mask_estim.sfx.norm_mlp[0].output[0].weight)
    adapted = stemsmith.load(base, device="cpu", adapter=tmp_path / "run").model
    assert agreement(output_of(merged), output_of(adapted)) > 80


def test_only_the_same_names_in_the_same_order_are_the_checkpoints_own_network(film, tmp_path):
    def is_exact(stems, **run):
        config = config_of(stems, **run)
        return from_start(stemsmith.build_model(config), read_checkpoint(tmp_path / "film.ckpt"), config).is_exact

    assert is_exact(FILM) and not is_exact(FILM[::-1])
    assert not is_exact(["a", "b", "c"], source_stems=["a", "b", "c"])


def test_the_head_of_an_absent_stem_needs_no_gradient(caplog):
    config = tiny_config("bandit")
    take_first_steps(stemsmith.build_model(config), config, present=torch.tensor([[True, True, False, True]] * 2))
    assert "no gradient" not in caplog.text


@pytest.mark.parametrize("options", [{}, {"use_freq_weights": False, "complex_mask": False}])
def test_new_masks_start_at_an_even_share(options):
    mixture = torch.randn(1, 2, 4096)
    stems = stemsmith.build_model(tiny_config("bandit", model=options))(mixture)
    assert agreement(mixture[:, None].expand_as(stems) / 4, stems) > 15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"band_specs": "mel"}, "model.band_specs must be musical"),
        ({"in_channel": 2}, "model.in_channel must be 1 .*audio.num_channels"),
        ({"wkwargs": {"periodic": False}}, "model.wkwargs must be null"),
        ({"n_fft": 4096}, "model.n_fft must be 2048 .*bandit_v2"),
        ({"stems": ["a", "b"]}, "model.stems is .*lists 4"),
        ({"stems": ["a", "b", "c", "a"]}, "model.stems names a head twice"),
    ],
)
def test_what_cannot_be_built_is_refused_by_its_key(options, message):
    with pytest.raises(UserError, match=message):
        tiny_config("bandit", model=options)


def test_a_config_that_acts_otherwise_than_it_reads_is_warned_of(caplog):
    config = tiny_config("bandit", model={"hop_length": 441, "stems": ["bass", "drums", "other", "vocals"]})
    assert config.model.hop_length == 512 and "model.hop_length is 441, but" in caplog.text
    assert "calls bass outputs drums" in caplog.text


@pytest.mark.parametrize(
    ("stems", "options", "message"),
    [
        (FILM, {"rnn_type": "LSTM"}, "model.rnn_type is GRU in the weights and LSTM in the config"),
        (["speech", "music", "effects"], {}, r"model.stems is \['music', 'sfx', 'speech'\] in the weights"),
    ],
)
def test_a_misfit_is_explained(film, tmp_path, stems, options, message):
    torch.save(film.state_dict(), tmp_path / "bare.ckpt")
    with pytest.raises(UserError, match=message):
        stemsmith.load(tmp_path / "bare.ckpt", config_of(stems, options))
