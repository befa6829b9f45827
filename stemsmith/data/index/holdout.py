"""Validation songs for a run that was given none."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ml_collections import ConfigDict

from stemsmith.data.index.entries import Entry
from stemsmith.data.index.layouts import Listing
from stemsmith.data.index.stem_names import StemNames
from stemsmith.utils.errors import UserError, counted
from stemsmith.utils.files import as_paths

# As the musdb package and the papers have them.
MUSDB18_VALIDATION = (
    *("ANiMAL - Rockshow", "Actions - One Minute Smile", "Alexander Ross - Goodbye Bolero"),
    *("Clara Berry And Wooldog - Waltz For My Victims", "Fergessen - Nos Palpitants", "James May - On The Line"),
    *("Johnny Lokke - Promises & Lies", "Leaf - Summerghost", "Meaxic - Take A Step"),
    *("Patrick Talbot - A Reason To Leave", "Skelpolu - Human Mistakes", "Traffic Experiment - Sirens"),
    *("Triviul - Angelsaint", "Young Griffo - Pennies"),
)


def hold_out(listing: Listing, names: StemNames, config: ConfigDict) -> tuple[Listing, Listing]:
    """The songs to train on, and those to validate on.

    The choice goes into `run.held_out`, so that a resumed run never validates on songs that it has trained on.
    """
    if not listing.whole_songs:
        raise UserError("Dataset types 2 and 3 have no whole songs to hold out. Give --valid_path.")
    entries = listing.entries
    titles, why = {it.title for it in entries} & set(config.run.held_out or ()), "by run.held_out"
    if not titles:
        usual = {it.title for it in entries if it.title.rpartition("/")[2] in MUSDB18_VALIDATION}
        titles, why = (
            usual,
            "MUSDB18's usual validation songs" + ", whatever --split_seed is" * bool(config.run.split_seed),
        )
    if not titles:
        titles, why = _seeded_share(entries, names, config), "by training.valid_share and --split_seed"
    training, held = [it for it in entries if it.title not in titles], [it for it in entries if it.title in titles]
    if not (training and held):
        raise UserError(
            f"Of {counted(len(entries), 'song')}, none that can be scored can be held out and still leave songs to "
            "train on, for every folder and stem. Give --valid_path."
        )
    config.run.held_out = sorted(titles)
    names_held = "; ".join(entry.name for entry in held)
    choice = f"There is no --valid_path, so validation holds out {counted(len(held), 'song')} ({why}): {names_held}."
    return replace(listing, entries=training), replace(listing, entries=held, notes=[], choices=[choice])


def warnings_on_test_sets(config: ConfigDict) -> Iterator[str]:
    for root in as_paths(config.run.valid_path or []):
        dataset = root.resolve().parent if root.resolve().name == "test" else root
        if (dataset / "train").is_dir() and (dataset / "test").is_dir():
            yield (
                f"The test set {dataset / 'test'} will choose the best checkpoint, so scores on it will be too "
                "optimistic. Leave out --valid_path to hold out training songs, and score the test set afterwards "
                "with valid.py."
            )


def _seeded_share(entries: Sequence[Entry], names: StemNames, config: ConfigDict) -> set[str]:
    """By title, so that the choice is the same wherever the songs lie, and a second copy of a song goes with it."""
    outputs = set(names.outputs)
    supplies: defaultdict[str, set[str | int]] = defaultdict(set)
    for entry in entries:
        supplies[entry.title] |= {entry.root, *names.assign(entry.parts, entry.has_fine_stems)}
    left, wanted = Counter(it for own in supplies.values() for it in own), config.training.valid_share * len(supplies)
    titles: set[str] = set()
    for title in sorted(supplies, key=lambda it: hashlib.sha256(ascii((config.run.split_seed, it)).encode()).digest()):
        if (
            len(titles) < max(1, round(wanted))
            and supplies[title] & outputs
            and all(left[it] > 1 for it in supplies[title])
        ):
            titles.add(title)
            left.subtract(supplies[title])
    return titles
