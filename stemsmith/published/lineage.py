"""Which model a fine-tune goes back to. Its config says so from then on, since that model's licence covers it too."""

import os
from contextlib import suppress

from ml_collections import ConfigDict

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.config.loading import read_config
from stemsmith.published.addresses import named_model
from stemsmith.published.opening import config_file
from stemsmith.utils.downloads.http import is_address, without_secrets
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike


def record_base(config: ConfigDict, start: Checkpoint) -> None:
    """For a run that starts from this checkpoint. What the user's config says of a local file stands."""
    if record_published_base(config, start.address or start.path) or config.training.base_model:
        return
    inherited = {}
    with suppress(UserError, LookupError, TypeError, ValueError):
        file = None if start.config else config_file(start, needed=False)
        inherited = dict((read_config(file) if file else start.config or {})["training"])
    if inherited.get("base_model"):
        for key in "base_model", "base_licence":
            config.training[key] = inherited.get(key) and str(inherited[key])
    elif not _is_ours(start):  # A model that was trained here from random weights has no base.
        config.training.base_model = start.path.name


def _is_ours(start: Checkpoint) -> bool:
    """A run's checkpoint, or an export by its model card."""
    with suppress(OSError):
        return (
            bool((start.config or {}).get("run"))
            or b"library_name: stemsmith" in start.path.with_name("README.md").read_bytes()
        )
    return False


def record_published_base(config: ConfigDict, location: PathLike) -> bool:
    """Returns whether `location` is a published model's name or address."""
    if model := named_model(location):
        config.training.base_model, config.training.base_licence = model.name, model.licence
    elif is_address(address := os.fspath(location)):
        config.training.base_model, config.training.base_licence = without_secrets(address), None
    else:
        return False
    return True
