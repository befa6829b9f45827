"""`python -m benchmarks`: its list, its shared flags, and a user's own songs."""

import ast
import os
import signal
import subprocess
import sys
from importlib import import_module

import pytest

import stemsmith
from benchmarks import songs
from benchmarks.cases import CASES
from benchmarks.common import STEMS, train_uninterrupted
from tests.helpers import RATE, ROOT, noise, read, tiny_config, write
from tests.runs import posix_only

MODULES = sorted(ROOT.glob("benchmarks/*.py"))


def run(*words, **environment):
    command = [sys.executable, "-m", "benchmarks", *map(str, words)]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture
def own_songs(tmp_path):
    """WAV files with a mixture beside the stems, as in MUSDB18-HQ."""
    for song, seconds in {"train/a": 0.1, "test/brief": 0.1, "test/longer": 0.3}.items():
        for seed, stem in enumerate([*STEMS, "mixture"]):
            write(tmp_path / "songs" / song / f"{stem}.wav", noise(2, round(seconds * RATE), seed))
    return tmp_path / "songs"


def test_the_list_names_every_case_and_imports_no_torch():
    listed = run(PYTHONPROFILEIMPORTTIME="1")
    names = [line.split()[0] for line in listed.stdout.split("cases:\n")[1].splitlines()]
    scripts = [file.stem for file in MODULES if '__name__ == "__main__"' in file.read_text(encoding="utf-8")]
    assert names == [name for name in scripts if name != "__main__"]
    assert "argparse" in listed.stderr and " torch" not in listed.stderr


def test_the_cases_that_take_rounds_are_those_that_use_them():
    users = {file.stem for file in MODULES if "rounds_or(" in file.read_text(encoding="utf-8")} & set(CASES)
    assert users | {"on_gpu"} == {name for name, case in CASES.items() if case.fewest_rounds is not None}


@posix_only
def test_every_case_can_be_imported():
    for name, case in CASES.items():
        if not any(need.lack() for need in case.needs if need.name in ("onnxruntime", "pedalboard", "peft")):
            import_module(f"benchmarks.{name}")


def test_no_benchmark_imports_the_tests():
    for file in MODULES:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert "tests" not in {name.partition(".")[0] for name in names}, file.name


def test_a_case_runs_on_given_songs_and_its_output_is_copied(own_songs, tmp_path):
    own_words = "--recipes", "bs_roformer_small", "--seconds", 0.2
    ran = run("one_stem", *own_words, "--songs", own_songs, "--rounds", 1, "--output", tmp_path / "new/results.txt")
    assert ran.returncode == 0 and "bs_roformer_small: one stem" in ran.stdout, ran.stderr
    copy = (tmp_path / "new/results.txt").read_text(encoding="utf-8")
    assert copy.startswith("# command: python -m benchmarks one_stem --recipes") and ran.stdout in copy
    assert all(f"\n# {fact}: " in copy for fact in ("commit", "torch", "machine", "status"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sped", "there is no case called sped"),
        ("--rounds 2", "name a case"),
        ("memory --rounds 2", "memory has no rounds"),
        ("memory --songs .", "memory reads no songs"),
        ("one_stem --rounds 0", "1 or more"),
        ("one_stem --songs absent", "This case needs songs. There are no song folders in"),
    ],
)
def test_a_mistake_stops_the_runner_at_once(words, message):
    ran = run(*words.split())
    assert ran.returncode and message in ran.stderr and "Traceback" not in ran.stderr


def test_songs_are_chosen_from_those_given(own_songs, monkeypatch):
    monkeypatch.setattr(songs, "SONGS", own_songs)
    assert songs.pick_test_song("longer").name == songs.pick_test_song("absent", RATE // 5).name == "longer"
    song = songs.pick_test_song("absent")
    assert songs.mixture_of(song) == pytest.approx(sum(read(song / f"{stem}.wav") for stem in STEMS), abs=1e-6)
    with pytest.raises(SystemExit, match="3 songs or more"):
        songs.pick_training_names(("x", "y"))
    for name in "bcd":
        (own_songs / "train" / name).mkdir()
    assert songs.pick_training_names(("x", "y")) == ("a", "c") and songs.pick_training_names(("d", "b")) == ("d", "b")
    assert "has no WAV or FLAC file for drums" in songs.first_fault()


def test_results_of_other_songs_are_not_reused(tmp_path, monkeypatch):
    for _ in range(2):
        songs.tie_to_songs(tmp_path)
    monkeypatch.setattr(songs, "SONGS", tmp_path / "others")
    with pytest.raises(SystemExit, match="Choose another folder"):
        songs.tie_to_songs(tmp_path)


@posix_only
def test_an_interrupted_run_gives_no_result(own_songs, tmp_path):
    class Interrupt(stemsmith.Callback):
        def on_log(self, step, values):
            os.kill(os.getpid(), signal.SIGTERM)

    config, folder = tiny_config(training={"log_every": 1, "num_steps": 5}), own_songs / "test"
    with pytest.raises(SystemExit, match="Stopped by SIGTERM"):
        train_uninterrupted(config, folder, folder, tmp_path / "run", callbacks=[Interrupt()], num_workers=0)
