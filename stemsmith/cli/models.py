"""List the published models, or download some for use offline."""

import argparse

from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log

USAGE = "%(prog)s [--download NAME ...]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--download", nargs="+", action="extend", metavar="NAME", help="names, hf://owner/repo/file addresses or URLs"
    )


def run(args: argparse.Namespace) -> int:
    from stemsmith.checkpoints.published import locate, published_config

    if not args.download:
        _list_models()
    for location in args.download or ():
        weights = locate(location)
        if not weights.exists():
            raise UserError(f"{location} is not a published model or an address. `stemsmith models` lists the names.")
        log.info(f"Weights: {weights}")
        if config := published_config(location):
            log.info(f"Config: {config}")
    return 0


def _list_models() -> None:
    from stemsmith.checkpoints.published import MODELS
    from stemsmith.utils.cache import cache_folder
    from stemsmith.utils.downloads.cache import cache_path, is_intact

    for name, model in MODELS.items():
        state = "downloaded" if is_intact(cache_path(model.address), model.sha256) else "not downloaded"
        log.info(f"{name}: {model.separates}, by {model.author}")
        log.info(f"    {model.address}")
        log.info(f"    {state}; SHA-256 {'known' if model.sha256 else 'unknown'}\n")
    log.info("Each model's licence is its author's, not Stemsmith's: read it at the source before use.")
    log.info(f"Use one with --start_check_point NAME. Downloads are kept in {cache_folder('models')}.")
