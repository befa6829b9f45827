import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.helpers import ROOT

ROOT_FOLDERS = ("configs", "models", "utils")
BUILD_A_RECIPE = "import stemsmith; stemsmith.build_model('bs_roformer_small'); print(stemsmith.__file__)"


@pytest.fixture
def checkout(tmp_path):
    """As git leaves it on Windows: the symlinks are text files."""
    folder = tmp_path / "checkout"
    for name in ("stemsmith", *ROOT_FOLDERS):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", *ROOT_FOLDERS))
    for name in ROOT_FOLDERS:
        (folder / "stemsmith" / name).write_text(f"../{name}")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def python(*words, cwd):
    return subprocess.run([sys.executable, *words], cwd=cwd, check=True, capture_output=True, text=True).stdout


def test_a_checkout_without_symlinks_works(checkout):
    assert python("-c", BUILD_A_RECIPE, cwd=checkout).startswith(str(checkout))


def test_the_wheel_adds_only_stemsmith_and_all_of_it(checkout, tmp_path):
    python("-c", f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})", cwd=checkout)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}

    sources = [file for name in ("stemsmith", *ROOT_FOLDERS) for file in (checkout / name).rglob("*.*")]
    names = [file.relative_to(checkout).as_posix() for file in sources if file.suffix != ".pyc"]
    assert packed == {f"stemsmith/{name.removeprefix('stemsmith/')}" for name in names}
    assert python("-c", BUILD_A_RECIPE, cwd=tmp_path / "site").startswith(str(tmp_path / "site"))


@pytest.mark.parametrize(("given", "spins"), [({}, "1000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "None")])
def test_threads_spin_briefly_unless_the_user_says_otherwise(given, spins):
    environment = {key: it for key, it in os.environ.items() if key != "GOMP_SPINCOUNT"} | given
    code = "import os, sys, stemsmith; print('torch' in sys.modules, os.environ.get('GOMP_SPINCOUNT'))"
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=ROOT, text=True)
    assert printed.split() == ["False", spins]
