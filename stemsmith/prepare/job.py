"""`stemsmith prepare`: plans every song, then makes their stems side by side."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from textwrap import indent
from typing import Literal

import joblib
from tqdm import tqdm

from stemsmith.data.index.stem_names import MIXTURE, OTHER, stem_key
from stemsmith.prepare import song_folder
from stemsmith.prepare.assignment import BUS, GUESSED, IGNORE, MASTER, UNKNOWN, Rule
from stemsmith.prepare.dataset import OutputDataset
from stemsmith.prepare.folders import Folder, find_folders
from stemsmith.prepare.mixing import MixOptions, make_stems
from stemsmith.prepare.multitrack import Multitrack, open_multitrack
from stemsmith.prepare.plan import PLAN, PlanRow, choice_for, read_plan, write_plan
from stemsmith.utils.errors import UnreadableAudio, UserError, counted, did_you_mean, no_effect, some_of
from stemsmith.utils.files import make_output_folder
from stemsmith.utils.log import log
from stemsmith.utils.threads import spread

Fate = Literal["made", "kept", "skipped"]


def prepare(
    source: Path,
    output: Path,
    options: MixOptions,
    rules: Sequence[Rule] = (),
    *,
    dry_run: bool = False,
    workers: int | None = None,
) -> list[str]:
    """Returns the songs that had to be skipped."""
    choices = _choices(options.stems)
    rules = [Rule(rule.glob, _choose(rule, choices)) for rule in rules]
    saved = read_plan(output / PLAN, choices)
    found = find_folders(source)
    _require_apart(source, output, found)
    dataset = OutputDataset(output, source, found)
    saved, folders = dataset.place_rows(saved), dataset.folders
    edits = {row.track: row.edit for row in saved if row.is_edited}
    workers = joblib.cpu_count() if workers is None else max(1, workers)
    opened = spread(lambda _, folder: open_multitrack(folder, options.stems, rules, edits), range(workers), folders)
    with closing(opened):
        songs = list(tqdm(opened, "Planning", len(folders), leave=False, unit="song", disable=None))

    rows = [row for song in songs for row in song.rows]
    if dry_run:
        log.info("\n".join(_plan_lines(songs)))
    else:
        make_output_folder(output)
        # The plan comes first. A run that stops after it finds the same songs to move.
        write_plan(output / PLAN, list({row.track: row for row in (*saved, *rows)}.values()))
        for old, new in dataset.renamed.items():
            song_folder.move(output / old, output / new)
            log.info(f"{old} is now called {new}, so its stems and edits take that name.")
    _warn_of_idle(found, rules)
    for line in _summary(rows):
        log.info(line)
    for line in dataset.notes():
        log.warning(line)

    for name, why in dataset.taken.items():
        log.warning(f"Skipped {name}. {why}")
    for song in songs:
        if song.warning:
            log.warning(f"{song.folder.name}: {song.warning}")
        if song.problems:
            log.warning(f"Skipped {song.folder.name}. {' '.join(song.problems)}")
        elif not song.tracks:
            log.warning(f"{song.folder.name} has no track for any stem. Any stems made of it earlier are still there.")
    skipped = [*dataset.taken, *(song.folder.name for song in songs if song.problems)]
    ready = [song for song in songs if song.tracks and not song.problems]
    if not dry_run:
        fates = _make_all(ready, output, options, workers)
        skipped += [song.folder.name for song, fate in zip(ready, fates, strict=True) if fate == "skipped"]
        for name, (folder, part) in dataset.merged.items():
            if folder.name not in skipped:
                song_folder.retire(output / name, folder.path / part)
                log.info(f"{name} is a part of {folder.name}, and no longer a song of its own.")
        kept = f", {fates.count('kept')} of them made earlier" * ("kept" in fates)
        log.info(
            f"The stems of {counted(len(fates) - fates.count('skipped'), 'song')} are in {output}{kept}. "
            f"To move a track, edit its stem in {output / PLAN} and run this command again."
        )
    return skipped


def _make_all(songs: Sequence[Multitrack], output: Path, options: MixOptions, workers: int) -> list[Fate]:
    files = max((len(song.tracks) + len(song.master) for song in songs), default=0) + 3 * len(options.stems) + 8
    workers = max(1, min(workers, len(songs), _open_file_limit() // files))
    bar_format = "{l_bar}{bar}| {n:.0f}/{total} songs [{elapsed}<{remaining}]"
    with (
        tqdm(total=len(songs), bar_format=bar_format, leave=False, disable=None) as bar,
        closing(spread(lambda _, song: _make_one(song, output, options, bar), range(workers), songs)) as fates,
    ):
        return list(fates)


def _make_one(song: Multitrack, output: Path, options: MixOptions, bar: tqdm) -> Fate:
    folder, left = output / song.folder.name, 1.0

    def advance(share: float) -> None:
        nonlocal left
        with bar.get_lock():
            bar.update(share := min(share, left, len(bar) - bar.n))
        left -= share

    try:
        report, was_there = make_stems(song, folder, options, advance)
    except (UnreadableAudio, FileNotFoundError) as error:
        log.warning(f"Skipped {song.folder.name}. {error}")
        song_folder.remove_if_empty(folder)
        return "skipped"
    finally:
        advance(left)
    if report and not was_there:
        log.info(f"{song.folder.name}\n{indent(report.rstrip(), '  ')}")
    return "kept" if was_there else "made"


def _open_file_limit() -> int:
    """All of a song's tracks are open at once, and macOS allows 256 files."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit


def _choices(stems: Sequence[str]) -> list[str]:
    keys = [stem_key(stem) for stem in stems]
    for stem, key in zip(stems, keys, strict=True):
        if key in (IGNORE, MASTER, MIXTURE, "") or set(stem) & set("/\\,") or keys.count(key) > 1:
            raise UserError(
                f"{stem!r} cannot name a stem. Give each name once, without slashes or commas, "
                f"and none of {IGNORE}, {MASTER} and {MIXTURE}."
            )
    return [*stems, *[OTHER] * (OTHER not in keys), IGNORE, MASTER]


def _choose(rule: Rule, choices: Sequence[str]) -> str:
    if found := choice_for(rule.stem, choices):
        return found
    advice = did_you_mean(rule.stem, choices) or " --instruments names other stems."
    raise UserError(f"The rule for {rule.glob} names {rule.stem}, which is not one of {', '.join(choices)}.{advice}")


def _require_apart(source: Path, output: Path, folders: Sequence[Folder]) -> None:
    theirs = {source.resolve(), *(folder.path.resolve() for folder in folders)}
    for place in (output, *(output / folder.name for folder in folders)):
        if not theirs.isdisjoint((place.resolve(), *place.resolve().parents)):
            raise UserError(
                f"{place} lies within the tracks in {source}, which are never written to. Choose another --output."
            )


def _warn_of_idle(folders: Sequence[Folder], rules: Sequence[Rule]) -> None:
    tracks = [folder.name / file.relative_to(folder.path) for folder in folders for file in folder.files]
    idle = {rule.glob: "it matches no track" for rule in rules if not any(map(rule.matches, tracks))}
    for line in no_effect(idle):
        log.warning(line)


def _plan_lines(songs: Sequence[Multitrack]) -> Iterator[str]:
    for song in songs:
        yield song.folder.name
        names = [file.relative_to(song.folder.path).as_posix() for file in song.folder.files]
        width, stem_width = max(map(len, names)), max(len(row.stem) for row in song.rows)
        for name, row in zip(names, song.rows, strict=True):
            remarks = "edited" if row.edit.stem else row.remarks
            yield f"  {name:{width}}   {row.stem:{stem_width}}   {remarks}".rstrip()


def _summary(rows: Sequence[PlanRow]) -> Iterator[str]:
    by_stem = defaultdict(list)
    for row in rows:
        by_stem[row.stem].append(row.track)
    counts = ", ".join(f"{len(tracks):,} {stem}" for stem, tracks in sorted(by_stem.items()))
    if rows:
        yield f"{counted(len(rows), 'track')}: {counts}."
    if ignored := by_stem.get(IGNORE):
        yield f"Left out: {some_of(ignored, 20)}."
    for note, title in (
        (UNKNOWN, "Unknown names"),
        (GUESSED, "Guessed"),
        (BUS, "These tracks are named like a bus of other tracks, but are kept"),
    ):
        if found := [f"{row.track} ({row.stem})" for row in rows if row.note == note and not row.edit.stem]:
            yield f"{title}: {some_of(found, 20)}."
