import re
from functools import reduce

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ml_collections import ConfigDict

import stemsmith
from stemsmith import UserError, load_config
from stemsmith.config.loading import recipes
from stemsmith.config.yaml_text import dump_yaml, parse_yaml
from stemsmith.utils.fields import plain
from tests.helpers import save_config

BASE = "model:\n  dim: 16\n  depth: 1\n{model}\ntraining:\n  instruments: [Vocals, other]\n{training}\n{rest}"
ALIASES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 8}]\n" for n in range(12))
MERGES = ALIASES.replace("[", "{<<: [").replace("]", "]}")


@pytest.fixture
def load(tmp_path):
    def call(model="", training="", rest="", encoding="utf-8", newline="\n", **options):
        text = BASE.format(model=f"  {model}", training=f"  {training}", rest=rest)
        (tmp_path / "config.yaml").write_text(text, encoding=encoding, newline=newline)
        return load_config(tmp_path / "config.yaml", **options)

    return call


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_values_are_read_as_meant(load, encoding, newline):
    config = load(
        model="stereo: True\n  freqs_per_bands: !!python/tuple [1000, 25]",
        training="lr: 1e-4\n  target_instrument: None\n  use_amp: 'False'",
        rest="audio: {sample_rate: 44100.0}\noptimizer: {eps: 1e-8}",
        encoding=encoding,
        newline=newline,
    )
    assert (config.training.lr, config.optimizer.eps) == (1e-4, 1e-8)
    assert repr(config.audio.sample_rate) == "44100"
    assert config.training.target_instrument is None
    assert (config.model.stereo, config.training.use_amp) == (True, False)
    assert config.model.freqs_per_bands == (1000, 25)


def test_derived_values(load):
    assert load().model.num_stems == 2
    config = load(training="target_instrument: vocals", rest="inference: {chunk_size: 5000}")
    assert (config.model.num_stems, config.training.target_instrument) == (1, "Vocals")
    assert (config.audio.chunk_size, config.audio.num_channels) == (5000, 1)
    assert load(model="num_bands: 8\n  sample_rate: 48000").audio.sample_rate == 48000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "dim_haed: 8"}, "model.dim_haed is not a config key. Did you mean dim_head?"),
        ({"model": "num_bands: 8\n  haeds: 8"}, "Did you mean heads?"),
        ({"overrides": {"training.batchsize": 2}}, "Did you mean batch_size?"),
        ({"overrides": {"trainig.lr": 2}}, "Did you mean training?"),
        ({"overrides": {"lr": 2}}, "Did you mean training.lr?"),
        ({"overrides": {"augmentations.all.chanel_shuffle": 1}}, "Did you mean channel_shuffle?"),
        ({"overrides": {"audio.dim_t": 2}}, "audio.dim_t has no effect"),
        ({"overrides": {"model.dim": None}}, "model.dim is missing"),
        ({"overrides": {"model.dim.x": 1}}, "dim must be a section"),
        ({"model": "num_stems: 1", "training": "instruments: [a, b, c]"}, "is 1, but training.instruments lists 3"),
        ({"training": "target_instrument: piano"}, "training.target_instrument is piano, which is not in training.in"),
        ({"overrides": {"training.instruments": ["a", "A"]}}, "names a stem twice"),
        ({"overrides": {"training.instruments": ["../a"]}}, "serve as a file name"),
        ({"overrides": {"training.instruments": "a, b"}}, "Write [a, b]"),
        ({"model": "num_bands: 60", "model_type": "bs_roformer"}, "fits mel_band_roformer"),
        ({"training": "model_type: bs_conformer", "model_type": "bs_roformer"}, "config is for bs_conformer"),
        ({"model_type": "dttnet"}, "DTTNet is not supported"),
        ({"model": "kernel: 3\n  towers: 128\n  rounds: 5"}, "fits no type here"),
        ({"model": "module_type: mamba"}, "model.module_type must be one of"),
        ({"training": "lr: fast"}, "training.lr must be a number above 0, not 'fast'"),
        ({"training": "lr: .nan"}, "training.lr must be"),
        ({"training": "batch_size: 1.5"}, "training.batch_size must be a whole number"),
        ({"training": "batch_size: true"}, "training.batch_size must be a whole number"),
        ({"rest": "audio: {chunk_size: 8}"}, "It counts samples"),
        ({"model": "stft_n_fft: 4096"}, "adds up to 1025 bins"),
        ({"model": "stft_win_length: 4096"}, "exceeds model.stft_n_fft"),
        ({"model": "stft_hop_length: 2048"}, "must be below"),
        ({"model": "stft_hop_length: 2040"}, "too long for model.stft_win_length (2048) to be inverted"),
        ({"rest": ALIASES}, "limit of 20,000 keys and values"),
        ({"rest": MERGES}, "limit of 20,000 keys and values"),
        ({"rest": "a: &a [*a]"}, "limit of 20 levels"),
        ({"rest": "a: " + "[" * 50_000}, "limit of 20 levels"),
        ({"rest": "a: " + "1:" * 50_000 + "1"}, "limit of 10,000 characters in one value"),
        ({"rest": f"a: [&a {'x' * 9000}{', *a' * 200}]"}, "limit of 1,048,576 characters"),
        ({"rest": "#" * 2**20}, "limit of 1,048,576 bytes"),
        ({"model": "conv_kernel_size: 4"}, "must be odd"),
        ({"model": "dim_head: 7"}, "even number"),
        ({"overrides": {"model.module_type": "mamba2", "model.dim": 24}}, "multiple of 16"),
        ({"rest": "augmentations: {loudness_min: 2}"}, "Swap them"),
        ({"rest": "a: [1"}, "is not usable YAML"),
        ({"model": "heads:\xa04"}, "non-breaking spaces"),
        ({"rest": "# é", "encoding": "cp1252"}, "saved as UTF-8"),
    ],
)
def test_mistakes_are_named(load, change, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(**change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"training": "batchsize: 2"}, "Did you mean batch_size?"),
        ({"rest": "augmentation: {enable: true}"}, "Did you mean augmentations?"),
        ({"rest": "augmentations: {vocal: {channel_shuffle: 1}}"}, "Did you mean Vocals?"),
        ({"rest": "augmentations: {all: {pich_shift: 1}}"}, "Did you mean pitch_shift?"),
        ({"model": "dim: 32"}, "sets dim again"),
        ({"rest": "audio: {num_channels: 2}"}, "model.stereo takes precedence"),
    ],
)
def test_doubts_are_warned_about(load, caplog, change, message):
    load(**change)
    assert message in caplog.text


@pytest.mark.parametrize("tag", ["object/apply:os.mkdir", "object/new:os.mkdir", "name:os.mkdir", "module:os"])
def test_other_python_tags_are_refused(load, tmp_path, tag):
    with pytest.raises(UserError, match=r"line 8 .* could run code"):
        load(rest=f"x: !!python/{tag} ['{tmp_path / 'ran'}']")
    assert not (tmp_path / "ran").exists()


def test_missing_file_and_file_that_is_no_config(tmp_path):
    with pytest.raises(UserError, match="Did you mean bs_roformer_small"):
        load_config("bs_roformer_smal")
    (tmp_path / "page.yaml").write_text("<html></html>")
    with pytest.raises(UserError, match="is not a config"):
        load_config(tmp_path / "page.yaml")


def test_a_config_in_a_checkpoint_has_the_same_limits(tmp_path):
    bomb = reduce(lambda inner, _: [inner] * 8, range(12), [1])
    torch.save({"format_version": 1, "config": {"model": bomb}, "model_state_dict": {}}, tmp_path / "a.ckpt")
    with pytest.raises(UserError, match="limit of 20,000"):
        stemsmith.load(tmp_path / "a.ckpt")


def test_one_stem_for_two_instruments_is_the_first(shared, caplog):
    config = load_config(shared / "reference/family_configs/config_melband_roformer_small_by_aname.yaml")
    assert (config.training.target_instrument, config.model.num_stems) == ("Instrumental", 1)
    assert "Instrumental, is taken as the target" in caplog.text


def test_sections_keep_their_order_also_from_a_config_dict_that_sorts():
    given = {"training": {"model_type": "custom", "instruments": ["a"]}, "model": {"blocks": {"z": 1, "a": 2}}}
    assert list(load_config(ConfigDict(given)).model.blocks) == ["z", "a"]


def test_a_config_is_locked():
    with pytest.raises(AttributeError, match="locked"):
        load_config("bs_roformer_small").training.learning_rate = 1


@pytest.mark.parametrize("recipe", recipes())
def test_a_resolved_config_reads_back_the_same(recipe, tmp_path, caplog):
    config = load_config(recipe)
    assert plain(load_config(save_config(config, tmp_path / "config.yaml"))) == plain(config)
    assert not caplog.records


@given(st.lists(st.text() | st.sampled_from(["1e5", "no", "1.0"]) | st.floats(allow_nan=False)))
def test_yaml_round_trip(values):
    assert parse_yaml(dump_yaml(values), "text") == values
