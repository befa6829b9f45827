"""Exporting is slow, so the smallest networks reach each family and block. benchmarks/onnx_export.py has every type."""

import json
import re
import subprocess
import sys
from importlib import import_module

import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import stemsmith
from stemsmith.export.onnx_export import _LEAST_DB, _probe, write_onnx
from stemsmith.export.onnx_translations import Translations
from stemsmith.models.blocks.stft import STFT
from stemsmith.models.blocks.tfc_tdf import InstanceNorm
from stemsmith.models.factory import FAMILIES
from tests.helpers import ROOT, STEMS, agreement, noise, read, save_config, save_model, tiny_config, write

WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, stemsmith=None)\n"
TWO_BANDS = {"freqs_per_bands": [57, 200], "mask_estimator_depth": 1}
# An export takes time by its number of operations, so these options leave out whatever only repeats.
SMALLEST = {
    "bs_roformer": TWO_BANDS | {"use_pope": True, "linear_transformer_depth": 1, "freq_transformer_depth": 0},
    "bs_conformer": TWO_BANDS | {"freq_conformer_depth": 0, "merge_frames": 2},
    # Its 86 frames are two chunks of the scan.
    "bs_mamba2": TWO_BANDS
    | {"module_type": "mamba2-roformer", "freq_module_depth": 0, "mamba_gmlp": True, "stft_hop_length": 48},
    "scnet_masked": {"dims": [4, 8], "conv_depths": [1, 0, 0]},
    "mdx23c": {},
    "htdemucs": {"depth": 1},
    "conformer": {},
    "gaborformer": {"bands": [1000]},
    "sub_roformer": {},
    "moises_light": {"n_enc": 1},
    "apollo": {},
    "bandit_v2": {"n_bands": 2},
}


class Recurrent(nn.Module):
    """What the other families need and a RoFormer does not, at sizes where an FFT in fp32 would fall short."""

    def __init__(self):
        super().__init__()
        self.stft = STFT(750, 220, 601, normalized=True)
        self.lstm = nn.LSTM(376, 188, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(376, 376)
        self.norm = InstanceNorm(376)

    def forward(self, mixture):
        spectrum = self.stft(mixture)[:, 0]
        x = self.lstm(spectrum.abs().mT)[0]
        x = self.norm((x + self.gru(x.transpose(0, 1))[0].transpose(0, 1)).mT)
        x = torch.fft.irfft(torch.fft.rfft(x, norm="ortho"), x.shape[-1], norm="ortho")
        estimate = (x * torch.exp(1j * spectrum.angle()))[:, None, None, :-1]
        return self.stft.inverse(F.pad(estimate, (0, 0, 0, 1)), mixture.shape[-1])


class Wide(nn.Module):
    """Statistics over millions of values, as MDX23C and HTDemucs take at their published chunks."""

    def __init__(self):
        super().__init__()
        self.spread = nn.Conv1d(1, 512, 1)
        self.norms = nn.ModuleList([nn.GroupNorm(1, 512, affine=False), InstanceNorm(1)])

    def forward(self, mixture):
        x = self.spread(mixture)
        deviation, mean = torch.std_mean(x, dim=(1, 2), keepdim=True)
        wide = self.norms[0](x) + self.norms[1](x[:, None])[:, 0] + (x - mean) / deviation
        return wide[:, None, :1]


class Faulty(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.gain = fault, nn.Parameter(torch.ones(1))

    def forward(self, mixture):
        if self.fault == "operation":
            mixture = torch.special.bessel_j0(mixture)
        return self.gain * mixture[:, None] * (1.01 if torch.compiler.is_exporting() else 1)


@pytest.fixture
def export_own(cli, tmp_path):
    def call(network, *flags, **options):
        audio, training = {"chunk_size": 4096, "num_channels": 1}, {"instruments": ["vocals"]}
        config = save_config({"audio": audio, "model": options, "training": training}, tmp_path / "own.yaml")
        model = network(**options)
        torch.save(model.state_dict(), tmp_path / "own.ckpt")
        files = "--start_check_point", tmp_path / "own.ckpt", "--config_path", config, "--output", tmp_path / "out"
        return model, cli("export", "--onnx", "--model_type", f"{__name__}:{network.__name__}", *files, *flags)

    return call


@torch.no_grad()
def agreement_at_a_batch_of_three(model, path):
    """Also checks what makes the file portable: no fp64, which WebGPU's runtime lacks, and no path of this machine."""
    graph = onnx.load(path, load_external_data=False).graph
    types = {value.type.tensor_type.elem_type for value in graph.value_info}
    assert onnx.TensorProto.FLOAT in types and onnx.TensorProto.DOUBLE not in types
    assert not any(str(folder).encode() in path.read_bytes() for folder in (f"{ROOT}/", sys.prefix, path.parents[1]))
    session = onnxruntime.InferenceSession(path)
    mixture = 0.1 * torch.randn(3, *session.get_inputs()[0].shape[1:])
    return agreement(model(mixture), session.run(None, {"mixture": mixture.numpy()})[0])


@torch.no_grad()
def smallest(model_type):
    """Its gains and biases are moved, as new ones would hide a branch that starts faint or a norm's lost weight."""
    training = {"mask_init": "random", "instruments": ["vocals"]}
    config = tiny_config(model_type, model=SMALLEST[model_type], training=training, inference={"chunk_size": 4096})
    model = stemsmith.build_model(config)
    for parameter in (it for it in model.parameters() if it.ndim == 1 and it.requires_grad):
        parameter.add_(0.2 * torch.randn_like(parameter))
    return model.eval(), config


@pytest.mark.parametrize("model_type", SMALLEST)
def test_each_family_and_shared_block_exports(model_type, tmp_path):
    model, config = smallest(model_type)
    found = write_onnx(model, config, tmp_path), agreement_at_a_batch_of_three(model, tmp_path / "model.onnx")
    print(f"{model_type}: {found[0]:.0f} dB on the probe and {found[1]:.0f} dB on a batch")
    assert all(it > 100 for it in found)


def test_the_exported_networks_leave_out_no_family_and_no_shared_block():
    def layers(models):
        return {type(layer) for model in models for layer in model.modules()}

    exported = layers(smallest(it)[0] for it in SMALLEST)
    assert {f"stemsmith.models.{it}.network" for it in FAMILIES} <= {it.__module__ for it in exported}
    files = (ROOT / "models/blocks").glob("[!_]*.py")
    names = [it for file in files for it in vars(import_module(f"stemsmith.models.blocks.{file.stem}")).values()]
    blocks = {it for it in names if isinstance(it, type) and issubclass(it, nn.Module) and ".blocks." in it.__module__}
    assert STFT in blocks and blocks - exported == set()


def test_an_average_exports_and_the_example_in_the_docs_separates_with_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("stemsmith.models.blocks.tiles.TILE", 100)  # as a large model would be tiled
    paths, out = [tmp_path / "a.ckpt", tmp_path / "b.ckpt"], tmp_path / "out"
    for path in paths:
        save_model(
            path,
            "mel_band_roformer",
            model={"num_bands": 3, "mask_estimator_depth": 1},
            training={"instruments": ["Åse", "rest"]},
        )
    settings = "inference.normalize=true", "inference.chunk_size=5000", "inference.num_overlap=3"
    outcome = cli("export", "--onnx", "--start_check_point", *paths, "--output", out, "--set", *settings)
    assert outcome.status == 0 and "agrees with torch" in outcome.out and not outcome.err
    assert sorted(it.name for it in out.glob("model.*")) == ["model.ckpt", "model.onnx"]
    assert ROOT.name.encode() + b"/stemsmith" not in (out / "model.onnx").read_bytes()

    session, separator = onnxruntime.InferenceSession(out / "model.onnx"), stemsmith.load(out, device="cpu")
    assert [it.shape for it in session.get_inputs()] == [["batch", 2, 5000]]
    assert [it.shape for it in session.get_outputs()] == [["batch", 2, 2, 5000]]
    assert json.loads(session.get_modelmeta().custom_metadata_map["stems"]) == ["Åse", "rest"]
    assert agreement_at_a_batch_of_three(separator.model, out / "model.onnx") > 100

    [example] = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/how-to/onnx.md").read_text(encoding="utf-8"))
    song = write(tmp_path / "song.wav", noise(2, 17001) + 0.05)
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH + example, out / "model.onnx", song], cwd=out, check=True)
    for name, stem in separator.separate(read(song)).items():
        assert agreement(stem, read(out / f"{name}.wav")) > 100


def test_a_recurrent_network_exports_and_large_weights_lie_beside_the_graph(export_own, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.onnx._internal.exporter._onnx_program._LARGE_MODEL_THRESHOLD", 0)
    model, outcome = export_own(Recurrent)
    assert outcome.status == 0 and "model.onnx.data" in outcome.out
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert agreement_at_a_batch_of_three(model, moved / "model.onnx") > 100


def bent(network):
    return nn.Sequential(network, nn.LeakyReLU(0.5))


def test_long_sums_keep_their_precision_and_an_edit_is_part_of_the_graph(export_own, tmp_path):
    model, outcome = export_own(Wide, "--edit_model", f"{__name__}:bent")
    assert outcome.status == 0 and agreement_at_a_batch_of_three(bent(model), tmp_path / "out/model.onnx") > 120


def test_the_check_of_an_export_does_not_magnify_the_gabor_transforms_rounding():
    config = tiny_config("gaborformer", training={"mask_init": "random"}, inference={"chunk_size": 44100})
    model, probe = stemsmith.build_model(config).eval(), _probe(config)
    assert agreement(model(probe), model(probe * (1 + 2**-23))) > _LEAST_DB + 20


@pytest.mark.parametrize("model_type", ["scnet_tran", "bs_roformer_experimental", "bs_roformer+axial"])
@torch.no_grad()
def test_the_translations_change_no_result(model_type):
    """For variants that no test here exports."""
    model = stemsmith.build_model(tiny_config(model_type, training={"mask_init": "random"})).eval()
    mixture = 0.1 * torch.randn(2, 2, 3001)
    with Translations():
        translated = model(mixture)
    assert translated.shape[1] == len(STEMS) and agreement(model(mixture), translated) > 100


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("size", [1, 64, 75, 3001])
def test_the_translated_transforms_and_statistics_take_torchs_options(size, norm):
    x = torch.randn(2, 1500, 3)

    def results():
        spectrum = torch.fft.rfft(x, size, 1, norm)
        waves = torch.view_as_real(spectrum), torch.fft.irfft(spectrum, size, 1, norm)
        return *waves, *torch.std_mean(x), *torch.std_mean(x, 1, correction=0), *torch.std_mean(x, (0, -2), True, True)

    with Translations():
        translated = results()
    torch.testing.assert_close(translated, results(), rtol=1e-5, atol=2e-4)


@pytest.mark.parametrize(("fault", "cause"), [("operation", "bessel_j0"), ("result", "agrees with torch to 40 dB")])
def test_a_network_that_fails_is_refused_by_name_and_leaves_nothing(export_own, tmp_path, fault, cause):
    _, outcome = export_own(Faulty, fault=fault)
    assert outcome.status == 2 and "(Faulty) cannot be exported" in outcome.err and cause in outcome.err
    assert {path.name for path in tmp_path.iterdir()} == {"own.ckpt", "own.yaml"}


def test_an_earlier_file_and_a_missing_extra_are_named_before_any_work(cli, tmp_path, monkeypatch):
    command = "export", "--onnx", "--start_check_point", tmp_path / "never read.ckpt", "--output", tmp_path
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert 'needs onnxscript. In the checkout, run pip install -e ".[onnx]"' in cli(*command).err
    (tmp_path / "model.onnx.data").touch()
    assert "already holds model.onnx.data" in cli(*command).err
