import json

from stemsmith.cli.selftest import GROUPS
from stemsmith.models.blocks import stft
from stemsmith.selftest import numerics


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
