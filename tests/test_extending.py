"""The worked examples of docs/extending.md, applied to a copy of the checkout."""

import json
import re
import shlex
import shutil
import subprocess
import sys

from tests.helpers import ROOT, logged
from tests.runs import posix_only

IN_ONE_PROCESS = """
import json, sys
from stemsmith.cli import main
sys.exit(any(main([*words, "--device", "cpu"]) for words in json.loads(sys.argv[1])))
"""


def apply(block, checkout):
    """Its first line names a new file, or a table to add to."""
    first_line, _, code = block.partition("\n")
    name, _, table = first_line.removeprefix("# ").partition(", in ")
    (path := checkout / name).parent.mkdir(exist_ok=True)
    if table:
        code, found = re.subn(rf"(?ms)^{table} = [\[{{]\n.*?^(?=[\]}}])", lambda it: it[0] + code[1:], path.read_text())
        assert found == 1
    path.write_text(code)


@posix_only
def test_every_example_runs(songs, tmp_path):
    for name in ("stemsmith", "configs", "models", "utils"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    shutil.copytree(songs, tmp_path / "songs")
    commands = []
    for kind, block in re.findall(r"(?s)```(\w+)\n(.*?)```", (ROOT / "docs/extending.md").read_text(encoding="utf-8")):
        if kind == "sh":
            commands += [shlex.split(line)[1:] for line in block.replace("\\\n", "").splitlines()]
        else:
            apply(block, tmp_path)
    done = subprocess.run(
        [sys.executable, "-c", IN_ONE_PROCESS, json.dumps(commands)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr

    assert (
        "heads.1 (vocals)" in done.stdout and "its head for bass" in done.stdout and "rank 8 on 2 layers" in done.stdout
    )
    assert re.search(r"^side_sdr +-?\d", done.stdout, re.M) and re.search("^augmentations +tremolo", done.stdout, re.M)
    assert "train/loss/slope" in logged(tmp_path / "runs/slope")[0] and "10 x huber_loss" in done.stdout
    assert "no effect" not in done.stderr
