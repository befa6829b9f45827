"""The worked examples of docs/how-to/extending.md and of docs/how-to/built-in.md, in a copy of the checkout."""

import ast
import json
import re
import shlex
import shutil
import subprocess
import sys

import stemsmith
from tests.helpers import ROOT, logged
from tests.runs import last_state, posix_only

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


def blocks_of(page):
    return re.findall(r"(?s)```(\w+)\n(.*?)```", (ROOT / "docs/how-to" / page).read_text(encoding="utf-8"))


def follow(blocks, songs, folder):
    shutil.copytree(songs, folder / "songs")
    commands = []
    for kind, block in blocks:
        if kind == "sh":
            commands += [shlex.split(line)[1:] for line in block.replace("\\\n", "").splitlines()]
        else:
            apply(block, folder)
    done = subprocess.run(
        [sys.executable, "-c", IN_ONE_PROCESS, json.dumps(commands)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "no effect" not in done.stderr
    return done.stdout


def test_each_idea_is_one_short_file_that_uses_only_public_names():
    for block in (block for kind, block in blocks_of("extending.md") if kind == "python"):
        assert len(block.splitlines()) < 60 and "from stemsmith" not in block
        uses = (node for node in ast.walk(ast.parse(block)) if isinstance(node, ast.Attribute))
        assert {node.attr for node in uses if ast.unparse(node.value) == "stemsmith"} <= set(stemsmith.__all__)


@posix_only
def test_each_idea_runs_outside_the_checkout(songs, tmp_path):
    printed, runs = follow(blocks_of("extending.md"), songs, tmp_path), tmp_path / "runs"
    assert "heads.1 (vocals)" in printed and "its head for bass" in printed and "rank 8 on 2 layers" in printed
    assert any("narrow" in name for name in last_state(runs / "gated")["model_state_dict"])
    assert "train/loss/sparsity" in logged(runs / "sparse")[0] and "train/loss/slope" in logged(runs / "loss")[0]
    [log_scale] = last_state(runs / "loss")["training_state"]["task"]["modules"].values()
    assert log_scale.all() and re.search("^augmentations +.*tremolo", printed, re.M)
    assert re.search(r"^slope_sdr +-?\d", printed, re.M) and any(runs.glob("metric/model_*_slope_sdr_*.ckpt"))
    assert last_state(runs / "tones")["config"]["run"]["own_dataset"] == "tones"
    assert {file.stem for file in tmp_path.glob("stems/*/*.wav")} == {"vocals", "bass"}


@posix_only
def test_each_built_in_part_is_its_code_and_one_entry(songs, tmp_path):
    for name in ("stemsmith", "configs", "models", "utils"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    network = [(kind, block) for kind, block in blocks_of("extending.md") if block.startswith("# my_net.")]
    printed = follow([*network, *blocks_of("built-in.md")], songs, tmp_path)
    assert re.search(r"^side_sdr +-?\d", printed, re.M) and re.search("^augmentations +tremolo", printed, re.M)
    assert "10 x huber_loss" in printed
