import os
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import yaml
from hypothesis import settings

import stemsmith
from stemsmith.cli import main
from stemsmith.data.synthetic import write_song
from stemsmith.utils.imports import import_bitsandbytes
from tests.file_server import FileServer
from tests.helpers import ROOT, freeze_heap, save_model, tiny_config

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
torch.set_num_threads(1)  # test processes share the cores
os.environ["OMP_NUM_THREADS"] = "1"
if find_spec("bitsandbytes"):
    import_bitsandbytes()  # Tests that import peft themselves would let it ask the Hub for a kernel.


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


def pytest_runtest_setup():
    freeze_heap()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["STEMSMITH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs the songs and references in ../shared")
    return folder


@pytest.fixture(scope="session")
def songs(tmp_path_factory) -> Path:
    """Two made-up songs of a second each. Copy them before changing them."""
    folder = tmp_path_factory.mktemp("songs")
    for seed in range(2):
        write_song(folder / f"song{seed}", seed, seconds=1)
    return folder


@pytest.fixture(scope="session")
def run(songs, tmp_path_factory):
    """A finished run of two short epochs, with EMA."""
    config = tiny_config(training={"num_epochs": 2, "num_steps": 6, "log_every": 4, "ema_momentum": 0.9})
    return stemsmith.train(config, songs, songs, tmp_path_factory.mktemp("run"), pre_valid=True)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""

    def call(*words):
        capsys.readouterr()
        return Outcome(main([str(word) for word in words]), *capsys.readouterr())

    return call


@pytest.fixture
def base(tmp_path):
    """A checkpoint to fine-tune: a tiny BS-RoFormer with four stems."""
    save_model(tmp_path / "base.ckpt")
    return tmp_path / "base.ckpt"


@pytest.fixture
def tune(cli, songs, tmp_path):
    """Runs `train` from a checkpoint into `tmp_path / "run"`."""

    def call(start, *more):
        paths = ["--data_path", songs, "--valid_path", songs / "song0", "--results_path", tmp_path / "run"]
        return cli("train", "--start_check_point", start, *paths, "--device", "cpu", "--num_workers", 0, *more)

    return call


@pytest.fixture
def server():
    server = FileServer()
    yield server
    server.close()


@pytest.fixture
def hub(server, monkeypatch, tmp_path):
    """A Hub that keeps its files on `server`, with an empty cache and a made-up token."""
    from huggingface_hub import constants

    hub = FileServer()
    hub.files, hub.storage = server.files, server
    environment = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path / "hf", "HF_TOKEN": "hf_secret", "no_proxy": "127.0.0.1"}
    for name, value in {**environment, "STEMSMITH_CACHE": tmp_path / "cache"}.items():
        monkeypatch.setenv(name, str(value))
    # The library has read its environment already.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    yield hub
    hub.close()


@pytest.fixture
def list_model(monkeypatch, tmp_path):
    """Adds an entry to a catalogue of the user's own."""

    def add(name, **entry):
        monkeypatch.setenv("STEMSMITH_CATALOGUE", str(tmp_path / "mine.yaml"))
        with (tmp_path / "mine.yaml").open("a", encoding="utf-8") as file:
            yaml.safe_dump({name: entry}, file)

    return add
