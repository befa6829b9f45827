"""`make test-gpu`: all that needs a GPU, the most valuable first.

Each line is added to runs/test-gpu.txt, or to the file of --output, as it is printed.
"""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from benchmarks.common import ROOT, chosen_parts, warn_if_given, without_home
from stemsmith.cli.selftest import GROUPS

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|PROXY", re.IGNORECASE)
_ADDRESS = re.compile(r"\w+://\S+")
_FIND_GPU = """
import sys, torch
cards = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
cards = cards or ["Apple's MPS"] * torch.backends.mps.is_available()
print(f"torch {torch.__version__} sees {', '.join(cards) or 'no GPU'}")
sys.exit(not cards)
"""


class Part(NamedTuple):
    seconds: float
    """For all its steps together."""
    steps: Mapping[str, Sequence[str]]
    """Python's arguments, by the step's name."""


def plan(scratch: str) -> dict[str, Part]:
    def selftest(*groups: str) -> list[str]:
        skipped = [group for group in GROUPS if group not in groups]
        return ["-m", "stemsmith", "selftest", "--output", scratch, "--skip", *skipped]

    # Only these files are collected, as others import tools that a rented machine may lack.
    files = [str(file) for file in sorted(ROOT.glob("tests/**/test_*.py")) if b"mark.gpu" in file.read_bytes()]
    tests = ["-m", "pytest", "-v", "--tb=short", "-p", "benchmarks.on_gpu", "-m", "gpu", *files]
    first = {
        "selftest's gradients": selftest("gradients"),
        "the tests of agreement with a CPU": [*tests, "-k", "agrees"],
        "selftest's numerics": selftest("families", "kernels", "precisions"),
    }
    return {
        "first": Part(460, first),  # with starting and stopping, that stays under eight minutes
        "tests": Part(1800, {"all GPU tests": tests}),
        "selftest": Part(1800, {"all but its gradients": selftest(*set(GROUPS) - {"gradients"})}),
        "speed": Part(3600, {"the benchmark": ["-m", "benchmarks", "speed"]}),
    }


def pytest_runtest_logreport(report: Any) -> None:
    """A hook for pytest, which otherwise keeps the causes of failures for an end that may never come."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)


def run_parts(parts: Mapping[str, Part], find_gpu: str = _FIND_GPU) -> bool:
    """Returns whether every step passed."""
    started = time.monotonic()
    _show(f"=== {time.strftime('%Y-%m-%d %H:%M')}, parts: {', '.join(parts)}")
    if _run_step(["-c", find_gpu], started + 120) != "passed":
        _show("=== Nothing was run: this needs a GPU, and a build of torch that can use it.")
        return False
    outcomes = {}
    for part_name, part in parts.items():
        for step_name, arguments in part.steps.items():
            name = f"{part_name}, {step_name}"
            _show(f"=== {name}")
            outcomes[name] = _run_step(arguments, started + part.seconds)
            _show(f"=== {outcomes[name]}, {time.monotonic() - started:.0f} s into this part")
        started = time.monotonic()
    _show("\n".join(["=== Finished", *(f"{name}: {outcome}" for name, outcome in outcomes.items())]))
    return set(outcomes.values()) == {"passed"}


def _run_step(arguments: Sequence[str], deadline: float) -> str:
    if time.monotonic() >= deadline:
        return "not reached in time"
    # A failure may quote its environment, so no secret is passed on.
    environment = {name: value for name, value in os.environ.items() if not _SECRET_NAME.search(name)}
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=environment | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )

    def copy_lines() -> None:
        for line in process.stdout:
            _show(line.rstrip())

    # In a thread, because a worker that outlives the step would hold the pipe open.
    copier = threading.Thread(target=copy_lines, daemon=True)
    copier.start()
    try:
        status = process.wait(deadline - time.monotonic())
        return f"failed with status {status}" if status else "passed"
    except subprocess.TimeoutExpired:
        return "stopped at the time limit"
    finally:
        process.kill()
        copier.join(5)


def _show(text: str) -> None:
    print(_ADDRESS.sub("<address>", without_home(text)), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        parts = plan(scratch)
        names = chosen_parts(__doc__, parts)
        if "speed" not in names:
            warn_if_given("--songs", "--rounds", reason="only the part `speed` takes it")
        sys.exit(0 if run_parts({name: parts[name] for name in names}) else 1)
