import pytest
import yaml
from huggingface_hub import constants

from tests.file_server import FileServer


@pytest.fixture
def server():
    server = FileServer()
    yield server
    server.close()


@pytest.fixture
def hub(server, monkeypatch, tmp_path):
    """A Hub that keeps its files on `server`, with an empty cache and a made-up token."""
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
