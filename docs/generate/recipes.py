"""The page of shipped recipes, from the comments that their files begin with."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from docs.generate.markdown import as_text, table
from stemsmith.config.loading import recipes


def page() -> Iterator[str]:
    yield "# Recipes"
    yield "A recipe is a config that ships in `configs/`. Give its name, as in `--config_path starter`."
    yield (
        "No full-size recipe has been trained. Those named after a type keep a published config's optimizer, rate and "
        "loss, or our nearest loss. Several of those configs come from late in a run, so use a "
        "[`musdb_` recipe](../tutorials/musdb.md) to train from random weights. For a full-size HTDemucs, start from "
        "the [published model](../how-to/published-models.md). A recipe keeps its meaning in later releases, so a "
        "better one gets a new name."
    )
    yield table(["name", "what it is"], ([f"`{name}`", _first_sentence(file)] for name, file in recipes().items()))


def _first_sentence(recipe: Path) -> str:
    lines = takewhile(lambda line: line.startswith("#"), recipe.read_text(encoding="utf-8").splitlines())
    comment = " ".join(line.lstrip("# ") for line in lines)
    return as_text(comment.partition(". ")[0].removesuffix(".") + ".")
