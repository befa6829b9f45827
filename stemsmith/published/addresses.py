"""From a published model's name, or an address, to files on this machine."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from stemsmith.published.catalogue import NO_LICENCE, Published, catalogue, nearest_names
from stemsmith.utils.digest import sha256_of
from stemsmith.utils.downloads.cache import cache_path, cached, fetch, first_that_works, local_file
from stemsmith.utils.downloads.http import Remote, is_address, without_secrets
from stemsmith.utils.downloads.hub import NotOnHub, find_on_hub, split_address
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike
from stemsmith.utils.log import log


def named_model(location: PathLike) -> Published | None:
    """A file or folder of the same name wins."""
    text = os.fspath(location)
    return catalogue().get(text) if _may_be_a_name(text) else None


def locate(location: PathLike) -> Path:
    """The local file for a path, a model's name, an hf:// address or a URL, downloaded if need be."""
    text = os.fspath(location)
    if model := named_model(text):
        return _weights_of(model)
    if _may_be_a_name(text) and (advice := nearest_names(text)):
        raise UserError(f"{text} is neither a file nor a published model.{advice} `stemsmith models` lists them.")
    return local_file(text)


def published_config(location: PathLike, needed: bool = True) -> Path | None:
    """A named model's config, or the YAML beside a file on the Hub. Unless needed, the Hub is asked once."""
    model = named_model(location)
    if model and model.config:
        try:
            at_hand = cached([*model.config_addresses, model.former_config]) if is_address(model.config) else None
            return at_hand or first_that_works(model.config_addresses)
        except UserError as error:
            if needed:
                raise UserError(f"The config of {model.name}: {error} Or give it with --config_path.") from None
            log.warning(f"No config is cached for this model. {error}")
            return None
    text = model.weights if model else os.fspath(location)
    if not text.startswith("hf://"):
        return None
    # Kept with these weights, since a config.yaml that one file fell back on need not be right for its neighbour.
    weights = cache_path(text)
    if (has_none := weights.with_name(".no_config")).exists() and not needed:
        return None
    try:
        return fetch(weights.with_name(f"{weights.name}.yaml"), lambda: _find_config(text))
    except NotOnHub:
        with suppress(OSError):
            has_none.touch()
    except UserError as error:
        log.warning(f"No config is cached for this model. {error}")
    return None


def downloaded_weights(model: Published) -> Path | None:
    return cached([*model.weight_addresses, model.former_weights], model.sha256)


def _may_be_a_name(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", text)) and not os.path.exists(text)  # noqa: PTH110 (pathlib raises on odd names)


def _weights_of(model: Published) -> Path:
    if model.needs_browser:
        raise UserError(
            f"{model.name} can only be downloaded in a browser. Get {model.weights} and its config {model.config}, "
            "and give the files as --start_check_point and --config_path."
        )
    by = f" by {', '.join(model.authors)}," if model.authors else ""
    log.info(f"{model.name} is{by} from {without_secrets(model.weights)}. Its licence: {model.licence or NO_LICENCE}.")
    path = downloaded_weights(model) or first_that_works(model.weight_addresses, model.sha256)
    if model.sha256 and not is_address(model.weights) and path.is_file() and sha256_of(path) != model.sha256:
        raise UserError(f"{path} does not have the SHA-256 that the catalogue gives for {model.name}. Check both.")
    return path


def _find_config(address: str) -> Remote:
    repo, file = split_address(address)
    weights = PurePosixPath(file)
    for name in (f"{weights.stem}.yaml", f"{weights.stem}.yml", "config.yaml"):
        with suppress(NotOnHub):
            return find_on_hub(f"hf://{repo}/{weights.parent / name}")
    raise NotOnHub(f"{address} has no YAML beside it.")
