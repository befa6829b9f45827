import json

import numpy as np
import pytest
from scipy import signal

from stemsmith.data.synthetic import compose
from tests.helpers import RATE, write


def song(seed, seconds=8):
    """With a little noise of each stem's own, as a recording has."""
    rng = np.random.default_rng(seed)
    return {
        name: audio + 3e-4 * rng.standard_normal(audio.shape, np.float32)
        for name, audio in compose(seed, seconds).items()
    }


def bleed_of(source, gain=0.25, delay=500):
    filtered = signal.sosfilt(signal.butter(2, 6000, fs=RATE, output="sos"), source)
    return gain * np.pad(filtered, ((0, 0), (delay, 0)))[:, :-delay].astype(np.float32)


@pytest.fixture
def dataset(tmp_path):
    def save(**songs):
        for name, stems in songs.items():
            for stem, audio in stems.items():
                write(tmp_path / "songs" / name / f"{stem}.wav", audio)
        return tmp_path / "songs"

    return save


@pytest.fixture
def audit(cli, tmp_path):
    def call(*more):
        return cli("audit", "--data_path", tmp_path / "songs", "--report", tmp_path / "report", *more)

    call.findings = lambda: json.loads((tmp_path / "report/audit.json").read_text(encoding="utf-8"))["findings"]
    return call
