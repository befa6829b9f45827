"""`remedies.csv`: a row for each finding, which the user accepts, rejects or changes in a spreadsheet."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, get_args

from stemsmith.audit.dataset import AuditedSong
from stemsmith.audit.findings import Action, Finding
from stemsmith.data.index.stem_names import WHOLE_SONGS, stem_key
from stemsmith.utils.csv_text import as_csv, as_text, read_rows
from stemsmith.utils.errors import UserError, did_you_mean, some_of
from stemsmith.utils.fields import stem_name

REMEDIES = "remedies.csv"

_NEEDED = ("accept", "song", "stem", "remedy", "source", "start", "end")
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "x", "accept"), True)
_ANSWERS |= dict.fromkeys(("no", "n", "false", "0", "", "reject"), False)
_ACTIONS: tuple[Action, ...] = get_args(Action)
_WITH_A_SOURCE = ("swap", "relabel", "subtract")


class Remedy(NamedTuple):
    song: str
    stem: str
    action: Action
    source: str
    start: float = 0
    end: float = math.inf

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and math.isinf(self.end)


def is_proposed(finding: Finding) -> bool:
    """Whether its remedy starts out accepted. One stem that two songs share is often a sample, which does no harm."""
    return not finding.is_doubted and (finding.source_song == finding.song or finding.remedy == "leave_out_song")


def remedy_for(finding: Finding, song: AuditedSong) -> Remedy:
    start, end = finding.seconds
    return Remedy(finding.song, finding.stem, finding.remedy, finding.source, start, _end_in(song, end))


def _end_in(song: AuditedSong, end: float) -> float:
    """Infinite where it is the song's own end, to within the table's two decimals."""
    return math.inf if end >= song.seconds - 0.01 else end


def remedies_table(findings: Sequence[Finding], songs: Mapping[str, AuditedSong]) -> str:
    """An empty end is the song's. It begins with a BOM, which Excel needs."""
    rows: list[Sequence[object]] = [("finding", *_NEEDED, "kind", "strength")]
    for number, finding in enumerate(findings, start=1):
        *names, start, end = remedy_for(finding, songs[finding.song])
        span = round(start, 2), "" if math.isinf(end) else round(end, 2)
        accept = "yes" if is_proposed(finding) else "no"
        rows.append((number, accept, *names, *span, finding.kind, round(finding.strength, 2)))
    return "\N{BYTE ORDER MARK}" + as_csv(rows)


def read_remedies(table: Path, songs: Mapping[str, AuditedSong]) -> list[Remedy]:
    """The accepted ones, in the table's order."""
    rows = read_rows(table, lambda header: set(_NEEDED) <= set(header))
    if rows is None:
        raise UserError(f"{table} needs the columns {', '.join(_NEEDED)}. Put them back, or audit again without --fix.")
    spellings = {_spelling(written): name for name in songs for written in (as_text(name), name)}
    remedies: list[Remedy] = []
    moved: dict[tuple[str, str], int] = {}  # By song and stem, the line that moves all of it.
    for line, cells in rows:
        try:
            if (is_accepted := _ANSWERS.get(cells.get("accept", "").casefold())) is None:
                raise ValueError(f"accept is {cells['accept']!r}. Write yes or no.")
            if is_accepted:
                remedies.append(_remedy(dict.fromkeys(_NEEDED, "") | cells, songs, spellings))
                for stem in _moved_whole(remedies[-1], songs[remedies[-1].song]):
                    if (first := moved.setdefault((remedies[-1].song, stem), line)) != line:
                        raise ValueError(f"line {first} moves {stem} already. Each row names the original files.")
        except ValueError as problem:
            raise UserError(f"{table}, line {line}: {problem}") from None
    return remedies


def _remedy(cells: dict[str, str], songs: Mapping[str, AuditedSong], spellings: Mapping[str, str]) -> Remedy:
    if (name := cells["song"] if cells["song"] in songs else spellings.get(_spelling(cells["song"]))) is None:
        raise ValueError(f"--data_path has no song {cells['song']!r}.{did_you_mean(cells['song'], songs)}")
    song, word = songs[name], "_".join(cells["remedy"].casefold().replace("-", " ").split())
    if (action := next((action for action in _ACTIONS if action == word), None)) is None:
        raise ValueError(f"there is no remedy {cells['remedy']!r}. Use one of {', '.join(_ACTIONS)}.")
    if action == "leave_out_song":
        if _seconds(cells, "start", 0) or _end_in(song, _seconds(cells, "end", math.inf)) < math.inf:
            raise ValueError("leave_out_song is for a whole song. For a passage, give each stem a row with leave_out.")
        return Remedy(name, "", action, "")
    stem, source = (stem_key(cells[column].removeprefix("'")) for column in ("stem", "source"))
    for needed in (stem, source) if action in ("swap", "subtract") else (stem,):
        if needed not in song.song.stems:
            raise ValueError(f"{name} has no stem {needed!r}, only {some_of(song.song.stems, 12)}.")
    if action in _WITH_A_SOURCE and not _may_be_source(source, stem):
        raise ValueError(f"{action} needs another stem's name as its source, not {cells['source']!r}.")
    start, end = _seconds(cells, "start", 0), _seconds(cells, "end", math.inf)
    if not (0 <= start < end and start < song.seconds):
        raise ValueError(f"start must lie before end, and within the song's {song.seconds:.1f} s.")
    return Remedy(name, stem, action, source, start, _end_in(song, end))


def _moved_whole(remedy: Remedy, song: AuditedSong) -> list[str]:
    stems = {"swap": [remedy.stem, remedy.source], "relabel": [remedy.stem]}.get(remedy.action, [])
    return [stem for stem in stems if stem in song.audible and remedy.is_whole]


def _may_be_source(source: str, stem: str) -> bool:
    with suppress(ValueError):
        return stem_name(source) not in (stem, *WHOLE_SONGS)
    return False


def _seconds(cells: dict[str, str], column: str, default: float) -> float:
    """No song is long enough for a separator of thousands, so a comma is a decimal one."""
    try:
        return float(cells[column].replace(",", ".")) if cells[column] else default
    except ValueError:
        raise ValueError(f"{column} is {cells[column]!r}. Write a number of seconds, such as 92.5.") from None


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()
