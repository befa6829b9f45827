"""Blocks that are pushed, and pipes."""

import gc
import io
import itertools
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import stemsmith
from stemsmith.audio.reading import AudioFile
from stemsmith.cli import main
from stemsmith.separation.ensemble_rule import EnsembleRule
from stemsmith.separation.separator import _EnsembleSeparator
from tests.helpers import ROOT, agreement, gains_separator, noise, read, save_model, write


def streamed(separator, audio, sizes, rate=None, **options):
    """Also holds the stream to its latency."""
    stream, parts, pushed, returned = separator.open_stream(rate, **options), [], 0, 0
    for size in itertools.cycle(sizes):
        parts.append(stream.push(audio[..., pushed : pushed + size]))
        pushed, returned = pushed + size, returned + parts[-1][stream.stems[0]].shape[-1]
        if pushed >= audio.shape[-1]:
            break
        assert pushed - returned <= stream.latency
    parts.append(stream.finish())
    return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in stream.stems}


@pytest.mark.parametrize(("sizes", "rate"), [([1], 44100), ([4096], 44100), ([0, 7, 9001, 300], 48000)])
def test_blocks_of_any_size_give_what_separate_gives(base, sizes, rate):
    separator, audio = stemsmith.load(base, overrides={"inference.num_overlap": 4}), noise(2, 40_000)
    options = {"stems": ["bass", "instrumental"], "exact_sum": True}
    expected, stems = separator.separate(audio, rate, **options), streamed(separator, audio, sizes, rate, **options)
    assert all(agreement(expected[name], stems[name]) > 100 for name in expected)


@given(
    st.integers(1, 60_000),
    st.lists(st.integers(50, 9000), min_size=1, max_size=3),
    st.sampled_from([8000, 44100, 96000]),
    st.sampled_from(["fades", "flat", "triangle", "padded_triangle"]),
    st.sampled_from([1, 1.5, 4]),
)
@settings(max_examples=60)
def test_the_latency_holds_at_any_length_rate_and_window(length, sizes, rate, window, overlap):
    separator = gains_separator([0.5], ["a"], inference={"window": window, "num_overlap": overlap, "batch_size": 4})
    audio = noise(1, length)[0]
    np.testing.assert_allclose(
        streamed(separator, audio, sizes, rate)["a"], separator.separate(audio, rate)["a"], atol=1e-6
    )


@pytest.mark.parametrize("kind", ["avg_wave", "max_fft"])
def test_an_ensemble_streams_in_constant_memory(kind):
    members = [gains_separator([gain], ["vocals"]) for gain in (0.2, 0.6)]
    ensemble, audio = _EnsembleSeparator(members, EnsembleRule(kind, (1, 1))), noise(2, 300_000)
    expected = ensemble.separate(audio, remix={"vocals": -6})["remix"]
    assert agreement(expected, streamed(ensemble, audio, [5000], remix={"vocals": -6})["remix"]) > 100
    stream, peaks = ensemble.open_stream(stems="instrumental"), []
    tracemalloc.start()
    try:
        for _ in range(3):
            for start in range(0, 600 * 2048, 2048):
                stream.push(audio[:, start % 200_000 :][:, :2048])
            peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert peaks[2] < peaks[0] + 3e6  # The input between the two is 20 MB.


def test_a_stream_refuses_what_cannot_work_and_leaves_no_thread():
    with pytest.raises(stemsmith.UserError, match="cannot stream"):
        gains_separator([1.0], ["a"], inference={"normalize": True}).open_stream()
    assert gains_separator([1.0], ["a"]).open_stream().finish()["a"].size == 0
    broken = gains_separator([float("nan")], ["a"]).open_stream()
    for message in "NaN", "has ended":
        with pytest.raises(stemsmith.UserError, match=message):
            broken.push(noise(2, 20_000))
    before, stream = set(threading.enumerate()), gains_separator([1.0], ["a"]).open_stream()
    [thread] = set(threading.enumerate()) - before
    stream.push(noise(2, 20_000))
    with pytest.raises(stemsmith.UserError, match="other channels"):
        stream.push(noise(1, 10))
    del stream
    gc.collect()
    thread.join(10)
    assert not thread.is_alive()


@pytest.fixture
def piped(base, monkeypatch, capsysbinary):
    def call(content, *more):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        status = main(
            [*map(str, ["inference", "--start_check_point", base, "--input_folder", "-", "--store_dir", "-", *more])]
        )
        out, err = capsysbinary.readouterr()
        return status, out, err.decode()

    return call


@pytest.mark.parametrize(
    ("flags", "least_db"),
    [
        ([], 100),
        (["--bigshifts", 2], 100),
        (["--pcm_type", "PCM_24"], 100),
        (["--format", "flac"], 100),
        (["--format", "mp3"], None),
    ],
)
def test_a_song_goes_from_pipe_to_pipe(piped, base, tmp_path, flags, least_db):
    song = write(tmp_path / "a.flac", noise(2, 30_000), 48000)
    status, out, err = piped(song.read_bytes(), "--stems", "no_bass", *flags)
    assert status == 0 and "Loaded" in err
    (tmp_path / "out").write_bytes(out)
    written = AudioFile.probe(tmp_path / "out").decode()
    expected = stemsmith.load(base).separate(read(song), 48000, stems="no_bass", bigshifts=1 + ("--bigshifts" in flags))
    assert agreement(expected["no_bass"], written) > least_db if least_db else written.shape[1] >= 30_000


def test_standard_input_can_fill_a_folder_and_mistakes_are_named(piped, tmp_path):
    song = write(tmp_path / "a.wav", noise(2, 3000)).read_bytes()
    assert (
        piped(song, "--store_dir", tmp_path / "out")[0] == 0
        and soundfile.info(tmp_path / "out/stdin/bass.wav").frames == 3000
    )
    for content, flags, message in [
        (song, [], "takes one stem"),
        (song, ["--stems", "bass", "--format", "m4a"], "cannot write m4a"),
        (b"", ["--stems", "bass"], "Cannot read standard input"),
        (b"not audio" * 99, ["--stems", "bass"], "Cannot read standard input"),
    ]:
        status, out, err = piped(content, *flags)
        assert (status, out) == (2, b"") and message in err


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    save_model(tmp_path / "a.ckpt")
    song = write(tmp_path / "a.wav", noise(2, 200_000))
    words = ["inference.py", "--start_check_point", tmp_path / "a.ckpt", "--input_folder", "-", "--store_dir", "-"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        song.open("rb") as file,
        subprocess.Popen([sys.executable, *words, "--stems", "bass"], cwd=ROOT, stdin=file, **pipes) as process,
    ):
        assert process.stdout.read(4) == b"RIFF"
        process.stdout.close()
        lines = process.stderr.read().decode().splitlines()
    assert process.returncode == 141 and [line.split()[0] for line in lines] == ["Loaded"]
