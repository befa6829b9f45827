"""A user's own losses. A config holds only their names, so each job is given the code again."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from stemsmith.losses.table import LOSSES
from stemsmith.utils.errors import UserError
from stemsmith.utils.imports import import_users, is_import_path

OwnLoss = Callable[[Any, Any, Any], Any]
"""From `(estimate, target, mixture)` to one value for each example."""
OwnLosses = Mapping[str, OwnLoss | str]
"""By the term's name, the function or its import path."""


def split_losses(losses: Iterable[OwnLoss | str]) -> tuple[list[str], OwnLosses]:
    """The names for `training.loss`, and the code of those that are not built in."""
    names: list[str] = []
    own: dict[str, OwnLoss | str] = {}
    for loss in losses:
        if isinstance(loss, str) and not is_import_path(loss):
            names.append(loss)
            continue
        given = loss.rpartition(":")[2] if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
        name = re.sub(r"\W", "", given).lower()
        name = f"own_{name}" if name in LOSSES else name
        if own.setdefault(name, loss) != loss:
            raise UserError(f"Two of the losses are called {given}. Rename one.")
        names.append(name)
    return names, own


def load_own(loss: OwnLoss | str) -> OwnLoss:
    if not callable(function := import_users(loss, "--loss") if isinstance(loss, str) else loss):
        raise UserError(f"--loss {loss} is not a function. Check the name.")
    return function


def as_flag(name: str, loss: OwnLoss | str) -> str:
    """What `--loss` would take for it. A pattern to fill in, where another process could not import it."""
    if isinstance(loss, str):
        return loss
    module, attribute = getattr(loss, "__module__", ""), getattr(loss, "__name__", "")
    can_import = module != "__main__" and getattr(sys.modules.get(module), attribute, None) is loss
    return f"{module}:{attribute}" if can_import else f"package.module:{name}"
