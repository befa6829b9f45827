"""Audits a dataset song by song, so that memory depends on neither their number nor their length."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tqdm import tqdm

from stemsmith.audit.bleed import bleed_findings
from stemsmith.audit.dataset import AuditedSong
from stemsmith.audit.findings import Finding
from stemsmith.audit.labels import label_findings, output_for, outputs_of
from stemsmith.audit.repeats import repeat_findings
from stemsmith.separation.base import BaseSeparator, NonFiniteOutput
from stemsmith.utils.errors import UnreadableAudio, UserError, some_of
from stemsmith.utils.log import log

_FEWEST_FOR_DOUBT = 3  # songs


def audit(songs: Sequence[AuditedSong], separator: BaseSeparator | None) -> tuple[list[Finding], list[str]]:
    """The findings, most certain first, and the reason for each song that could not be heard."""
    if separator:
        _require_known_stems(songs, outputs_of(separator))
    findings, skipped = list(repeat_findings(songs)), []
    for song in tqdm(songs, "listening", unit="song", leave=False, disable=None):
        try:
            copies = list(bleed_findings(song))
            findings += _reconciled(copies, list(label_findings(song, separator))) if separator else copies
        except (UnreadableAudio, NonFiniteOutput) as error:
            skipped.append(f"{song.name} is not audited. {error}")
    return sorted(_with_doubts(findings, songs), key=lambda finding: -finding.strength), skipped


def _reconciled(copies: list[Finding], labels: list[Finding]) -> list[Finding]:
    """Where a stem holds a copy of another, it also sounds like that one, which is no second fault."""
    copied = {(copy.stem, copy.source) for copy in copies}
    return copies + [label for label in labels if label.kind == "swapped" or (label.stem, label.source) not in copied]


def _with_doubts(findings: list[Finding], songs: Sequence[AuditedSong]) -> list[Finding]:
    """A model that has not learnt a stem rejects it everywhere, and following it would empty the dataset."""
    accused = Counter(stem for _, stem in {(it.song, it.stem) for it in findings if it.kind == "misplaced"})
    heard = Counter(stem for song in songs for stem in song.song.stems)
    doubted = sorted(stem for stem, count in accused.items() if count >= _FEWEST_FOR_DOUBT and count > heard[stem] / 2)
    if doubted:
        log.warning(
            f"The model finds {some_of(doubted, 8)} misplaced in most songs, so it may be the one at fault. Those "
            "remedies are marked no, so --fix will not apply them. Listen to them, or audit with a better model."
        )
    return [replace(it, is_doubted=it.kind == "misplaced" and it.stem in doubted) for it in findings]


def _require_known_stems(songs: Sequence[AuditedSong], outputs: Sequence[str]) -> None:
    stems = sorted({stem for song in songs for stem in song.song.stems})
    if len({output_for(stem, outputs) for stem in stems} - {None}) < 2:
        raise UserError(
            f"The model separates only {', '.join(outputs)}, so it cannot judge {some_of(stems, 8)}. Give a model "
            "that knows one of these stems, such as a run that was trained on them."
        )
    if unknown := [stem for stem in stems if output_for(stem, outputs) is None]:
        log.warning(f"The model does not know {some_of(unknown, 8)}, so those names are not judged.")
