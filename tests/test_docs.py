"""The generated reference is current, and the tutorials work as written, at a tiny size."""

import re
import shlex
import shutil

import pytest

import stemsmith
from docs.generate import FOLDER, PAGES, render
from stemsmith.checkpoints.lora import options as lora
from stemsmith.cli import main
from stemsmith.config.schema import SECTIONS
from stemsmith.data.effects.table import (
    AUGMENTATIONS,
    DEGRADATION_EFFECTS,
    DEGRADATIONS,
    MASTERING,
    MIXTURE_EFFECTS,
    STEM_AUGMENTATIONS,
    STEM_EFFECTS,
)
from stemsmith.data.index.holdout import MUSDB18_VALIDATION
from stemsmith.losses.table import LOSSES
from stemsmith.metrics.table import METRICS
from stemsmith.models.factory import MODEL_TYPES
from stemsmith.published import catalogue
from tests.helpers import ROOT, save_config, save_model, tiny_config

SHORT_RUN = ["--training.num_epochs=1", "--training.num_steps=2"]
# These need the network, or are slow and have tests of their own.
NOT_RUN = re.compile(r"pip |hf |stemsmith selftest|.* --selftest |.* --onnx")
RESULTS = {
    "train": ["runs/first/report/index.html", "stems/song/vocals.wav"],
    "fine-tune": ["scores/after/index.html", "my-model/README.md"],
    "musdb": ["table.md", "table.tex"],
    "separate": [
        *("stems/song/bass.wav", "practice/song/no_bass.mp3", "remixes/song/remix.wav"),
        *("karaoke/song/instrumental.wav", "from-python/song/vocals.flac"),
    ],
}


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    assert (FOLDER / name).read_text(encoding="utf-8") == render(name), "Run `make docs`."


def test_every_key_and_flag_has_a_meaning():
    sections = [SECTIONS[name] for name in ("audio", "training", "inference", "reverb")]
    sections += [spec.options for spec in MODEL_TYPES.values()]
    tables = [*({**section.fields, **section.deferred} for section in sections), lora.FIELDS, catalogue.FIELDS]
    tables += [STEM_EFFECTS, MIXTURE_EFFECTS, MASTERING, DEGRADATION_EFFECTS, LOSSES, METRICS]
    assert {key for table in tables for key, declared in table.items() if not declared.help} == set()
    assert re.findall(r"(?m)^\| (`.*`) \|  \|$", render("commands.md")) == []


@pytest.mark.parametrize("section", [AUGMENTATIONS, STEM_AUGMENTATIONS, DEGRADATIONS])
def test_every_key_of_an_effect_is_listed(section):
    page, keys = render("keys.md"), [*section.fields, *section.deferred]
    starred = {key: re.sub(r"(?<![^_])(min|max)(?![^_])", "*", key) for key in keys}
    assert [key for key in keys if f"`{key}`" not in page and f"`{starred[key]}`" not in page] == []


@pytest.fixture
def newcomer(songs, tmp_path, monkeypatch):
    """A working folder with what the tutorials start from. A published model's name is a tiny model's file there."""
    monkeypatch.chdir(tmp_path)
    folders = ["songs/train/a", "songs/valid/b", "songs/test/c", "musdb18hq/train/d", "musdb18hq/test/e"]
    for number, folder in enumerate([*folders, f"musdb18hq/train/{MUSDB18_VALIDATION[0]}"]):
        shutil.copytree(songs / f"song{number % 2}", folder)
    (tmp_path / "music").mkdir()
    shutil.copy(songs / "song0/vocals.flac", "music/song.flac")
    save_model(
        tmp_path / "kim_vocals.ckpt", training={"instruments": ["vocals", "other"], "target_instrument": "vocals"}
    )
    save_model(tmp_path / "htdemucs.ckpt")
    save_config(tiny_config(), tmp_path / "tiny.yaml")


def at_a_tiny_size(text):
    text = re.sub(r"--config_path \w+", "--config_path tiny.yaml", text)
    return text if "stemsmith models" in text else re.sub(r"\b(kim_vocals|htdemucs)\b", r"\1.ckpt", text)


@pytest.mark.parametrize("tutorial", sorted(page.stem for page in (ROOT / "docs/tutorials").glob("*.md")))
def test_a_tutorial_works_as_written(tutorial, newcomer, tmp_path):
    page = (ROOT / f"docs/tutorials/{tutorial}.md").read_text(encoding="utf-8")
    for recipe in re.findall(r"--config_path ([a-z_]+)", page):
        stemsmith.load_config(recipe)
    for kind, block in re.findall(r"(?s)```(sh|python)\n(.*?)```", page):
        if kind == "python":
            exec(at_a_tiny_size(block), {})
            continue
        for line in block.replace("\\\n", "").splitlines():
            if not NOT_RUN.match(line):
                _, command, *flags = shlex.split(at_a_tiny_size(line), comments=True)
                assert main([command.removesuffix(".py"), *flags, *SHORT_RUN * (command == "train.py")]) == 0, line
    assert [name for name in RESULTS[tutorial] if not (tmp_path / name).is_file()] == []
