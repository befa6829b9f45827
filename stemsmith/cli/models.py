"""Find a published model, show one in full, or download some for use offline."""

import argparse
import json
import re
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from stemsmith.config.stem_meanings import spelling, usual_name
from stemsmith.utils.errors import UserError, counted, did_you_mean, some_of
from stemsmith.utils.log import log

if TYPE_CHECKING:
    from stemsmith.published.catalogue import Published

USAGE = "%(prog)s [NAME | WORD ...] [--stem STEM] [--licence NAME] [--check] [--download NAME ...] [more flags]"
_LICENCE = "Each model's licence is its author's, not Stemsmith's: read it at the source before use."


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        help="Give a model's name to show it in full, or other words to search the catalogue. With neither, every "
        "model is listed.",
    )
    parser.add_argument("--stem", help="List only the models that produce this stem, such as vocals or kick.")
    parser.add_argument("--job", help="List only the models for this job, such as separation, karaoke or dereverb.")
    parser.add_argument("--type", "--model_type", help="List only the models of this model type, such as bs_roformer.")
    parser.add_argument(
        "--licence",
        "--license",
        help="List only the models under this licence, such as MIT. Give none for the models that state no licence.",
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="Check the selected models' addresses by asking each for its file's size and hash. Nothing is downloaded.",
    )
    parser.add_argument(
        "--json", action="store_true", help="Print the result as a JSON list, with one object for each model."
    )
    parser.add_argument(
        "--download",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="Download these models for use offline. Each is a model's name, an hf://owner/repo/file address or a URL.",
    )


def run(args: argparse.Namespace) -> int:
    from stemsmith.published.catalogue import catalogue
    from stemsmith.utils.cache import cache_folder

    has_filter = args.stem or args.job or args.type or args.licence
    if args.download:
        if args.words or has_filter or args.json or args.check:
            raise UserError("--download takes names, and no search. Search first, then give it what you found.")
        for location in args.download:
            _download(location)
        return 0
    models = catalogue()
    is_named = len(args.words) == 1 and args.words[0] in models and not has_filter
    chosen = [models[args.words[0]]] if is_named else _search(args)
    if args.check:
        return _check(chosen, args.json)
    found = list(map(_without_secrets, chosen))
    if args.json:
        print(json.dumps(list(map(asdict, found)), indent=1))
    elif is_named:
        log.info(f"{_in_full(found[0], _is_downloaded(models[args.words[0]]))}\n\n{_LICENCE}")
    elif found:
        log.info(_table(found, {model.name for model in found if _is_downloaded(models[model.name])}))
        usage = "`stemsmith models NAME` shows one, and --start_check_point NAME uses it."
        log.info(f"\n{counted(len(found), 'model')}. {usage}")
        log.info(f"Downloads are kept in {cache_folder('models')}. {_LICENCE}")
    else:
        log.info("No published model matches all of that. Use fewer words or filters.")
    return 0


def _check(models: list["Published"], as_json: bool) -> int:
    from stemsmith.published.links import check_links

    links = []
    for model in models:
        for link in check_links(model):
            links.append((model.name, link))
            if not as_json:
                log.info(f"{link.state:<11}  {model.name}  {link.address}: {link.detail}")
    failed = sum(link.has_failed for _, link in links)
    if as_json:
        print(json.dumps([{"name": name, **link._asdict()} for name, link in links], indent=1))
    else:
        log.info(f"\n{failed} of {len(links)} addresses failed, among {counted(len(models), 'model')}.")
    return 1 if failed else 0


def _search(args: argparse.Namespace) -> list["Published"]:
    """What no model has at all is a mistake, and gets the nearest that one has."""
    from stemsmith.published.catalogue import catalogue, nearest_names, searchable

    found = models = list(catalogue().values())
    for flag, values in (
        ("stem", lambda model: [*model.stems, *["lead_vocals"] * (model.job == "karaoke")]),
        ("job", lambda model: [model.job]),
        ("type", lambda model: [model.model_type or ""]),
    ):
        if wanted := getattr(args, flag):
            known = sorted({value for model in models for value in values(model) if value})
            spelt = (lambda name: searchable(usual_name(name))) if flag == "stem" else searchable
            if spelt(wanted) not in map(spelt, known):
                advice = did_you_mean(wanted.lower(), known) or f" There are {some_of(known, 12)}."
                raise UserError(f"No published model has the {flag} {wanted}.{advice}")
            found = [model for model in found if spelt(wanted) in map(spelt, values(model))]
    if args.licence:
        if not any(_has_licence(model, args.licence) for model in models):
            known = sorted({model.licence or "none" for model in models})
            raise UserError(f"No published model has the licence {args.licence}. There are {'; '.join(known)}.")
        found = [model for model in found if _has_licence(model, args.licence)]
    for word in " ".join(args.words).split():
        if not any(searchable(word) in model.words for model in models):
            raise UserError(f"No published model matches {word}.{nearest_names(word, cutoff=0.5)}")
        found = [model for model in found if searchable(word) in model.words]
    return found


def _has_licence(model: "Published", wanted: str) -> bool:
    """A version may be left out, but `CC-BY` does not find `CC-BY-NC`."""
    return bool(
        re.fullmatch(
            rf"{re.escape(spelling(wanted))}(_\d.*|_only|_use_only|_stated)?", spelling(model.licence or "none stated")
        )
    )


def _table(models: list["Published"], downloaded: set[str]) -> str:
    rows = [["name", "type", "job", "size", "licence", "stems"]]
    for model in models:
        stems = some_of(model.stems, 6) + ("  (downloaded)" if model.name in downloaded else "")
        rows.append(
            [model.name, model.model_type or "", model.job, _size(model), model.licence or "none stated", stems]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _in_full(model: "Published", is_downloaded: bool) -> str:
    from stemsmith.published.catalogue import NO_LICENCE

    state = "only in a browser" if model.needs_browser else "downloaded" if is_downloaded else "not downloaded"
    rows = [
        *(("note", model.note), ("type", model.model_type), ("authors", ", ".join(model.authors))),
        *(("date", model.date), ("job", model.job), ("stems", ", ".join(model.stems))),
        ("licence", model.licence or NO_LICENCE),
        ("weights", f"{model.weights} ({state})"),
        *(("mirror", mirror) for mirror in model.mirrors),
        *(("config", address) for address in model.config_addresses),
        *(("size", _size(model)), ("SHA-256", model.sha256 or "unknown")),
    ]
    for score in model.scores:
        figures = ", ".join(f"{stem} {value:.2f}" for stem, value in score.sdr.items())
        rows.append(("SDR", f"{figures} dB on {score.test_set}, according to {score.source}"))
    return "\n".join([model.name, *(f"  {label:<9}{value}" for label, value in rows if value)])


def _size(model: "Published") -> str:
    return f"{model.bytes / 1e6:,.0f} MB" if model.bytes else ""


def _without_secrets(model: "Published") -> "Published":
    from stemsmith.utils.downloads.http import without_secrets

    if model.needs_browser:  # such a link does not work without its end
        return model
    lone = {key: getattr(model, key) for key in ("weights", "config", "former_weights", "former_config")}
    cleaned: dict[str, Any] = {key: address and without_secrets(address) for key, address in lone.items()}
    cleaned |= {key: list(map(without_secrets, getattr(model, key))) for key in ("mirrors", "config_mirrors")}
    return replace(model, **cleaned)


def _is_downloaded(model: "Published") -> bool:
    from stemsmith.published.addresses import downloaded_weights
    from stemsmith.published.bags import is_bag, parse_bag
    from stemsmith.utils.downloads.cache import cache_path, is_intact

    if not (file := downloaded_weights(model)):
        return False
    members = parse_bag(model.name, model.weights, file).members if is_bag(model.weights) else []
    return all(is_intact(cache_path(member)) for member in members)


def _download(location: str) -> None:
    from stemsmith.published.addresses import locate, published_config
    from stemsmith.published.bags import read_bag

    bag = read_bag(location)
    for weights in map(locate, bag.members if bag else [location]):
        if not weights.exists():
            raise UserError(f"{location} is not a published model or an address. `stemsmith models` lists the names.")
        log.info(f"Weights: {weights}")
    if not bag and (config := published_config(location)):
        log.info(f"Config: {config}")
