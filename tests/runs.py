"""Starting real training processes, and comparing what they leave."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import pytest
import torch

from tests.helpers import ROOT, logged, save_config, tiny_config

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and process groups")


def busy_config(model_type="bs_conformer", **training):
    """Everything that has state is on: dropout, augmentation, BatchNorm, EMA, accumulation, a falling rate."""
    settings = {"num_epochs": 3, "num_steps": 8, "gradient_accumulation_steps": 2, "ema_momentum": 0.9, "log_every": 3}
    return tiny_config(
        model_type,
        model={"attn_dropout": 0.1, "ff_dropout": 0.1},
        training=settings | {"patience": 0, "keep_best": 1, "valid_max_seconds": 0.3} | training,
        augmentations={"enable": True, "loudness": True, "all": {"channel_shuffle": 0.5, "random_polarity": 0.5}},
    )


def last_state(folder):
    return torch.load(next(folder.glob("last_*.ckpt")), weights_only=True)


def assert_same_run(folder, expected, atol=0.0, but_step=None):
    """Weights, average, optimizer, schedule, log and best checkpoints: to the bit, unless `atol` is given."""

    def tensors(it):
        last = last_state(it)
        names = "optimizer", "ema", "scaler", "scheduler", "task"
        parts = {name: last["training_state"].get(name, {}) for name in names}
        return last["model_state_dict"], parts

    def curves(it):
        keys = ("step", "epoch", "train/loss", "train/lr", "valid")
        rows = (row for row in logged(it) if row["step"] != but_step)
        return [{key: value for key, value in row.items() if key.startswith(keys)} for row in rows]

    torch.testing.assert_close(tensors(folder), tensors(expected), atol=atol, rtol=atol)
    torch.testing.assert_close(curves(folder), curves(expected), atol=atol, rtol=atol)
    if not atol:
        assert {it.name for it in folder.glob("*.ckpt")} == {it.name for it in expected.glob("*.ckpt")}


def train_flags(config, songs, folder, *more):
    path = save_config(config, folder.with_suffix(".yaml"))
    flags = ["--config_path", path, "--data_path", songs, "--valid_path", songs, "--results_path", folder, *more]
    return [str(flag) for flag in flags]


@contextmanager
def started(*words, **environment):
    """A Python process in a group of its own, which is killed whole on the way out."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, *map(str, words)],
            cwd=ROOT,
            env=os.environ | environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        process.output = lambda: os.pread(output.fileno(), 10**6, 0).decode()
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def on_ranks(count, module, *words):
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={count}", "--master-addr=127.0.0.1"]
    with started(*launcher, f"--master-port={free_port()}", "-m", module, *words, GLOO_SOCKET_IFNAME="lo") as process:
        assert process.wait(600) == 0, process.output()


def train_in_a_process(*flags, status=0, **environment):
    with started("train.py", *flags, **environment) as process:
        assert process.wait(timeout=180) == status, process.output()
        return process.output()


def wait_until(condition, process, every=0.02):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.output()
        time.sleep(every)


def rows_in(folder):
    return (folder / "metrics.jsonl").read_bytes().count(b"\n") if (folder / "metrics.jsonl").exists() else 0
