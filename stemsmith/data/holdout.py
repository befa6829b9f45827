"""Validation songs for a run that was given none."""

import hashlib
from dataclasses import replace

from stemsmith.data.layouts import Entry, Listing
from stemsmith.utils.errors import UserError, counted

# As the musdb package and the papers have them.
MUSDB18_VALIDATION = (
    *("ANiMAL - Rockshow", "Actions - One Minute Smile", "Alexander Ross - Goodbye Bolero"),
    *("Clara Berry And Wooldog - Waltz For My Victims", "Fergessen - Nos Palpitants", "James May - On The Line"),
    *("Johnny Lokke - Promises & Lies", "Leaf - Summerghost", "Meaxic - Take A Step"),
    *("Patrick Talbot - A Reason To Leave", "Skelpolu - Human Mistakes", "Traffic Experiment - Sirens"),
    *("Triviul - Angelsaint", "Young Griffo - Pennies"),
)


def hold_out(listing: Listing, share: float, seed: int) -> tuple[Listing, Listing]:
    """The songs to train on, and those to validate on."""
    if not listing.whole_songs:
        raise UserError("Dataset types 2 and 3 have no whole songs to hold out. Give --valid_path.")
    entries = listing.entries
    held, why = [it for it in entries if _title(it) in MUSDB18_VALIDATION], "MUSDB18's usual validation songs"
    if not held:
        # By name, so that the choice is the same wherever the songs lie.
        shuffled = sorted(entries, key=lambda it: hashlib.sha256(ascii((seed, _title(it))).encode()).digest())
        held, why = shuffled[: max(1, round(share * len(entries)))], "by training.valid_share and --seed"
    titles = {_title(it) for it in held}  # so that a second copy of a song goes with it
    training, held = [it for it in entries if _title(it) not in titles], [it for it in entries if _title(it) in titles]
    if not training:
        raise UserError(
            f"Holding out validation songs would leave none of the {len(entries)} to train on. Give --valid_path."
        )
    note = f"No --valid_path, so {counted(len(held), 'song')} held out ({why}): {'; '.join(it.name for it in held)}."
    return replace(listing, entries=training), replace(listing, entries=held, notes=[note])


def _title(entry: Entry) -> str:
    return entry.name.rpartition("/")[2]
