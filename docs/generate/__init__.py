"""Makes reference pages from the code's declarations. `make docs` writes them, and a test holds them current."""

from pathlib import Path

from docs.generate import commands, formulas, keys, model_options, python_api, recipes

PAGES = {
    "commands.md": commands.page,
    "keys.md": keys.page,
    "model-options.md": model_options.page,
    "formulas.md": formulas.page,
    "recipes.md": recipes.page,
    "python.md": python_api.page,
}
FOLDER = Path(__file__).parent.parent / "reference"


def render(name: str) -> str:
    notice = "<!-- `make docs` writes this page from the code. Edit the declarations there. -->"
    title, *body = PAGES[name]()
    return "\n\n".join([title, notice, *body]) + "\n"
