"""`make test-gpu`, with small programs for steps, and what the speed benchmark does differently on a GPU."""

import os
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from benchmarks import on_gpu
from benchmarks.on_gpu import Part, run_parts
from stemsmith.cli.selftest import GROUPS
from tests.helpers import ROOT, tiny_config
from tests.runs import posix_only

HANG = "import time; time.sleep(600)"


@pytest.fixture
def results_of(capsys):
    return lambda **parts: (run_parts(parts, find_gpu="pass"), capsys.readouterr().out)


def test_a_part_that_hangs_fails_or_is_missing_hides_no_other(results_of):
    has_passed, text = results_of(
        one=Part(0.5, {"hangs": ["-c", HANG], "late": ["-c", "pass"]}),
        two=Part(600, {"fails": ["-c", "1 / 0"], "missing": ["-m", "no_such_module"]}),
        three=Part(600, {"works": ["-c", "print(6 * 7, 'dB')"]}),
    )
    assert not has_passed and "ZeroDivisionError" in text and "42 dB" in text
    assert text.split("=== Finished\n")[1].splitlines() == [
        "one, hangs: stopped at the time limit",
        "one, late: not reached in time",
        "two, fails: failed with status 1",
        "two, missing: failed with status 1",
        "three, works: passed",
    ]


@posix_only
def test_a_killed_run_leaves_what_it_had(tmp_path):
    step = "import sys; print('so far'); sys.stdin.read()"
    (tmp_path / "waiting_case.py").write_text(f"""
from benchmarks.on_gpu import Part, run_parts
run_parts({{"one": Part(600, {{"waits": ["-c", {step!r}]}})}}, "pass")
""")
    program = f"""
from benchmarks.recording import Path, run_and_record
run_and_record("waiting_case", [], Path({str(tmp_path / "results")!r}))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options = {"cwd": ROOT, "env": os.environ | {"PYTHONPATH": str(tmp_path)}, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", program], **options, **pipes) as runner:
        assert "so far\n" in runner.stdout
        os.killpg(runner.pid, signal.SIGKILL)
    assert (tmp_path / "results").read_text().endswith("=== one, waits\nso far\n")


def test_the_results_hold_no_secret(monkeypatch, results_of):
    monkeypatch.setenv("WANDB_API_KEY", "hunter2")
    monkeypatch.setenv("PIP_INDEX_URL", "https://user:hunter2@index.invalid")
    has_passed, text = results_of(one=Part(600, {"tells": ["-c", "import os; print(os.environ)"]}))
    assert has_passed and "PIP_INDEX_URL" in text and "hunter2" not in text and f"{Path.home()}/" not in text


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="this GPU cannot be hidden")
def test_without_a_gpu_it_says_so_and_keeps_earlier_results(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    (file := tmp_path / "results").write_text("earlier\n")
    command = [sys.executable, "-m", "benchmarks", "on_gpu", "first", "--output", file]
    assert subprocess.run(command, cwd=ROOT).returncode == 1
    assert file.read_text().startswith("earlier\n") and "sees no GPU\n=== Nothing was run" in file.read_text()


def test_the_gradients_come_first_and_no_group_or_test_is_left_out():
    parts = on_gpu.plan("scratch")
    steps = [step for part in parts.values() for step in part.steps.values()]
    groups = [set(GROUPS) - set(step[step.index("--skip") :]) for step in steps if "--skip" in step]
    assert groups[0] == {"gradients"} and "--skip" in steps[0] and set().union(*groups) == set(GROUPS)
    assert (
        parts["first"].seconds < 480
        and str(ROOT / "tests/models/test_cuda.py") in parts["tests"].steps["all GPU tests"]
    )


@posix_only
def test_the_benchmarks_clock_waits_for_the_gpu(monkeypatch):
    contenders, events = import_module("benchmarks.contenders"), []
    monkeypatch.setattr(contenders, "DEVICE", torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: events.append("wait"))
    monkeypatch.setattr(contenders.time, "perf_counter", lambda: events.append("clock") or 0)
    contenders.timed(lambda: events.append("work") or torch.zeros(()))
    assert events == ["clock", "work", "wait", "clock"]


@posix_only
def test_the_benchmark_goes_on_after_a_case_that_fails_or_lacks_its_files(monkeypatch, capsys, tmp_path):
    speed = import_module("benchmarks.speed")
    cases = {
        "fails": lambda: 1 / 0,
        "lacks": lambda: speed.compare(speed.stepping, tmp_path / "absent.yaml", ["ours"]),
        "works": lambda: print("1.00 s"),
    }
    monkeypatch.setattr(speed, "CASES", cases)
    assert not speed.run_cases(cases)
    assert capsys.readouterr().out.endswith("not run: it needs ../shared\nworks\n1.00 s\nThese cases failed: fails\n")


@posix_only
def test_the_benchmark_gives_msst_attention_kernels_for_fp32(monkeypatch, tmp_path):
    contenders, attention = import_module("benchmarks.contenders"), torch.nn.Module()
    attention.cpu_config, attention.cuda_config = {"flash", "math", "efficient"}, {"flash"}
    network = torch.nn.Sequential(attention)
    settings = SimpleNamespace(get_model_from_config=lambda *_: (network, None))
    monkeypatch.setitem(sys.modules, "msst.utils.settings", settings)
    monkeypatch.setattr(contenders, "use_peers", lambda: None)
    torch.save({}, tmp_path / "model.ckpt")
    assert "efficient" in contenders.build("msst", tmp_path, tiny_config())[0].cuda_config
