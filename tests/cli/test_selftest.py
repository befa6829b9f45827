import json

import stemsmith
from stemsmith.cli.selftest import GROUPS
from stemsmith.models.blocks import recurrent, stft
from stemsmith.selftest import gradients, numerics
from stemsmith.training.gradients.comparison import GradientTrial
from tests.device_rules import as_cudnn, mps_in_trials
from tests.helpers import every_type


def selftest(cli, folder, *groups):
    outcome = cli("selftest", "--output", folder, "--device", "cpu", "--skip", *(set(GROUPS) - set(groups)))
    return outcome, {it["name"]: it for it in json.loads((folder / "selftest.json").read_text())["checks"]}


def test_a_cpu_passes_what_applies_and_marks_the_rest(cli, tmp_path):
    outcome, checks = selftest(cli, tmp_path, "families", "kernels", "run", "gpus")
    assert outcome.status == 0 and "0 failed" in outcome.out and not outcome.err
    assert {checks[it]["status"] for it in ("htdemucs", "inverse FFT", "a run and its resume")} == {"passed"}
    assert {checks[it]["status"] for it in ("Mamba kernel", "several GPUs", "torch.compile")} == {"not run"}


def test_a_planted_fault_fails_with_a_remedy_and_gives_no_secret_away(cli, tmp_path, monkeypatch):
    def broken(*_):
        raise RuntimeError("refused hunter22 at https://me:pw@example.org")

    monkeypatch.setenv("WANDB_API_KEY", "hunter22")
    monkeypatch.setattr(stft, "irfft", lambda *given, irfft=stft.irfft: 1.01 * irfft(*given))
    monkeypatch.setattr(numerics, "rescale", broken)
    outcome, checks = selftest(cli, tmp_path, "kernels")
    assert outcome.status == 1 and "2 failed" in outcome.out and numerics.REINSTALL in outcome.out
    assert checks["inverse FFT"]["detail"] == "output agrees to 40 dB, and needs 80"
    assert checks["norm at silence"]["detail"] == "RuntimeError: refused <WANDB_API_KEY> at <address>"
    assert checks["attention, long batch"]["status"] == "passed"


@every_type
def test_each_type_has_an_example_that_its_network_takes(model_type):
    """The whole check of gradients takes minutes, and needs a device with 16 bits."""
    config = stemsmith.load_config(gradients._as_in_recipe(model_type), {"audio.chunk_size": 8192})
    example = gradients._example(config)
    assert stemsmith.build_model(config)(example.mixture).shape == example.target.shape
    assert not example.mixture[:, None].equal(example.target)


def test_the_lstm_fault_fails_it(cli, tmp_path, monkeypatch):
    as_cudnn(monkeypatch)
    # An excerpt, as bf16 is slow on most CPUs. Its gradient is as small as the whole chunk's.
    monkeypatch.setattr(gradients, "GradientTrial", lambda *arguments, whole=False: GradientTrial(*arguments))
    monkeypatch.setattr(gradients, "MODEL_TYPES", ["scnet"])
    monkeypatch.setattr(gradients, "STATELESS_LOSSES", ["l1_loss"])
    monkeypatch.setattr(gradients, "has_fast", lambda precision, device: precision == "bf16")
    assert selftest(cli, tmp_path, "gradients")[1]["gradients of scnet"]["status"] == "passed"
    monkeypatch.setattr(recurrent, "_must_leave_autocast", lambda weight: False)
    outcome, checks = selftest(cli, tmp_path, "gradients")
    assert outcome.status == 1 and "separation_net.dp_modules.0.lstm_layers.0" in checks["gradients of scnet"]["detail"]


def test_the_padding_fault_fails_it(cli, tmp_path, monkeypatch):
    mps_in_trials(monkeypatch)
    monkeypatch.setattr(gradients, "MODEL_TYPES", [])
    monkeypatch.setattr(gradients, "STATELESS_LOSSES", ["l1_loss", "default"])
    outcome, checks = selftest(cli, tmp_path, "gradients")
    assert outcome.status == 1 and checks["gradients of the losses"]["detail"].endswith("for the loss default")
