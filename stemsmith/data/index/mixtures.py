"""Gives a mixture under another name, such as `mix.wav`, its place, so that it is never added to its own stems."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stemsmith.audio.reading import AudioFile
from stemsmith.data.index.entries import Entry
from stemsmith.data.index.file_index import in_threads, remembered
from stemsmith.data.index.layouts import Listing
from stemsmith.data.index.stem_names import MIXTURE, SUMS_OF_STEMS, WHOLE_SONGS, StemNames, stem_key
from stemsmith.data.index.sums import Mix, mixes_among
from stemsmith.utils.digest import digest
from stemsmith.utils.errors import UnreadableAudio, counted, some_of

_SAMPLE = 8  # songs that speak for all whose files have the same names, if they agree


def with_mixtures(listing: Listing, names: StemNames) -> Listing:
    if not (names.looks_for_mixes and listing.whole_songs):
        return listing
    heard: dict[Path, list[Mix]] = {}
    for number, root in enumerate(listing.roots):
        if songs := [entry for entry in listing.entries if entry.root == number and _is_at_risk(entry, names)]:
            heard |= _mixes_in(root, songs, names)

    entries, taken, dropped = [], Counter[str](), Counter[str]()
    for entry in listing.entries:
        mixture, spares = _roles(entry, heard.get(entry.place, []), names)
        parts = {MIXTURE if key == mixture else key: files for key, files in entry.parts.items() if key not in spares}
        entries.append(replace(entry, parts=parts) if mixture or spares else entry)
        taken.update([mixture] if mixture else [])
        dropped.update(spares)
    fates = {
        "These files are used as the mixture, and not as a stem": taken,
        "These files are left out, because they are mixes and not stems": dropped,
    }
    notes = [f"{fate}: {_listed(counts)}." for fate, counts in fates.items() if counts]
    return replace(listing, entries=entries, notes=[*listing.notes, *notes])


def _listed(songs_by_key: Counter[str]) -> str:
    return some_of(f"{key} ({counted(count, 'song')})" for key, count in songs_by_key.most_common())


def _suspects(entry: Entry, names: StemNames) -> list[str]:
    """The files that bear no instrument's name, the likeliest mixes first."""
    own = set(map(stem_key, names.instruments))
    return sorted(entry.parts.keys() - own, key=lambda key: (key not in WHOLE_SONGS, names.is_named(key), key))


def _is_at_risk(entry: Entry, names: StemNames) -> bool:
    """Beside a mixture file, only the files that an instrument takes are ever summed."""
    suspects = set(_suspects(entry, names)) - {MIXTURE, *SUMS_OF_STEMS}
    if not suspects or len(entry.parts) < 3 or entry.has_fine_stems or not entry.place.is_dir():
        return False
    return MIXTURE not in entry.parts or any(suspects.intersection(keys) for keys in names.assign(entry.parts).values())


def _mixes_in(root: Path, songs: Sequence[Entry], names: StemNames) -> dict[Path, list[Mix]]:
    alike: defaultdict[frozenset[str], list[Entry]] = defaultdict(list)
    for song in songs:
        alike[frozenset(song.parts)].append(song)
    with remembered(root, "-mixes") as rows:

        def hear(chosen: Sequence[Entry]) -> dict[Path, list[Mix]]:
            with in_threads(partial(_mixes_of, names=names, rows=rows), chosen, root, "song") as found:
                return dict(zip((song.place for song in chosen), found, strict=True))

        heard = hear([song for group in alike.values() for song in group[:: -(-len(group) // _SAMPLE)]])
        for group in alike.values():
            sample = [heard[song.place] for song in group if song.place in heard]
            if len({frozenset((mix.key, mix.is_plain) for mix in mixes) for mixes in sample}) == 1:
                heard |= {song.place: sample[0] for song in group if song.place not in heard}
        return heard | hear([song for song in songs if song.place not in heard])


def _mixes_of(song: Entry, names: StemNames, rows: dict[str, Any]) -> list[Mix]:
    suspects = _suspects(song, names)
    try:
        statuses = {key: source.path.stat() for key, [source] in song.parts.items()}
        stamp = digest(suspects, *((key, status.st_size, status.st_mtime_ns) for key, status in statuses.items()))
        place = str(song.place.absolute())
        if rows.get(place, [None])[0] != stamp:
            files = {key: AudioFile.probe(*source) for key, [source] in song.parts.items()}
            rows[place] = [stamp, *mixes_among(files, suspects)]
    except (OSError, UnreadableAudio):  # the index names such a file, if the run needs it
        return []
    return [Mix(*mix) for mix in rows[place][1:]]


def _roles(entry: Entry, mixes: Sequence[Mix], names: StemNames) -> tuple[str | None, list[str]]:
    """The file that becomes the mixture, and those that are left out."""
    if not mixes and not any(key in entry.parts for key in WHOLE_SONGS if key != MIXTURE):
        return None, []
    stems = names.assign(entry.parts, entry.has_fine_stems)
    used = {key for keys in stems.values() for key in keys}
    # A sum that the config takes in place of its parts is a stem.
    plain = {mix.key: mix.is_plain for mix in mixes if mix.key not in used or used.intersection(mix.parts)}
    # Where stems are lacking there is no sum to hear, and the name decides.
    is_complete = len(stems) == len(names.instruments)
    plain |= {key: not is_complete for key in WHOLE_SONGS if key in entry.parts and key not in {*used, *plain}}
    spares = [key for key in plain if key not in (MIXTURE, *SUMS_OF_STEMS)]
    has_room = MIXTURE not in entry.parts and names.adopts_mix
    mixture = next((key for key in spares if plain[key] and has_room), None)
    return mixture, [key for key in spares if key != mixture]
