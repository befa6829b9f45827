"""An audit's files: `audit.json`, `remedies.csv`, and a page that plays the evidence."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from stemsmith.audio.arrays import Audio, fit_channels, resample
from stemsmith.audio.spectrogram import draw_bare_spectrogram
from stemsmith.audit.copies import fitted_copy
from stemsmith.audit.dataset import AuditedSong
from stemsmith.audit.findings import Finding
from stemsmith.audit.remedies import REMEDIES, is_proposed, remedies_table
from stemsmith.evaluation.report.excerpts import SAMPLE_RATE, SECONDS, write_mp3
from stemsmith.evaluation.report.page import render
from stemsmith.evaluation.report.writing import write_texts
from stemsmith.utils.files import make_output_folder
from stemsmith.utils.outputs import remove_output

MOST_PLAYED = 200
"""Only this many findings get evidence, which takes about half a megabyte each."""

_PEAK = 0.9  # MP3 overshoots.


def write_audit(
    folder: Path, findings: Sequence[Finding], songs: Mapping[str, AuditedSong], model: str | None, skipped: list[str]
) -> None:
    sounds = make_output_folder(folder / "evidence")
    for file in list(sounds.iterdir()):
        remove_output(file)
    played = enumerate(findings[:MOST_PLAYED], start=1)
    evidence = {number: _write_evidence(sounds, number, finding, songs) for number, finding in played}
    summary = {"songs": len(songs), "stems": sum(len(song.audible) for song in songs.values()), "model": model}
    content = summary | {"skipped": skipped, "findings": [finding.as_json() for finding in findings]}
    page = render(
        "audit.html",
        Path(__file__).parent,
        **summary,
        skipped=skipped,
        findings=findings,
        evidence=evidence,
        is_proposed=is_proposed,
    )
    texts = {"audit.json": json.dumps(content, indent=1, ensure_ascii=False) + "\n", "index.html": page}
    write_texts({folder / name: text for name, text in (texts | {REMEDIES: remedies_table(findings, songs)}).items()})


def _write_evidence(
    folder: Path, number: int, finding: Finding, songs: Mapping[str, AuditedSong]
) -> list[tuple[str, str]]:
    """Each track's label, and its path within the report without a suffix."""
    tracks = []
    sounds = _sounds(finding, songs)
    for place, (label, audio) in enumerate(sounds.items()):
        # Before and after must be equally loud. Anything else is made as easy to hear as it can be.
        level = sounds[finding.stem] if label.startswith(f"{finding.stem}, ") else audio
        audio = audio * np.float32(_PEAK / max(np.abs(level).max(), np.abs(audio).max(), 1e-3))
        write_mp3(folder / f"{number}-{place}.mp3", audio)
        draw_bare_spectrogram(folder / f"{number}-{place}.jpg", audio, SAMPLE_RATE)
        tracks.append((label, f"{folder.name}/{number}-{place}"))
    return tracks


def _sounds(finding: Finding, songs: Mapping[str, AuditedSong]) -> dict[str, Audio]:
    song, (first, last) = songs[finding.song], finding.seconds
    start = max(first, min(finding.clearest, last - SECONDS))

    def cut(song: AuditedSong, stem: str, second: float = start) -> Audio:
        place, size = round(second * song.rate), round(min(SECONDS, last - first) * song.rate)
        return resample(
            fit_channels(song.song.stems[stem].read(song.rate, song.channels, place, size), 2), song.rate, SAMPLE_RATE
        )

    sounds = {finding.stem: cut(song, finding.stem)}
    if finding.source_song != finding.song:
        other = songs[finding.source_song]
        sounds[f"{finding.source} of {other.name}"] = cut(other, finding.source, start + finding.details["offset_s"])
    elif finding.source in song.song.stems:
        sounds[finding.source] = cut(song, finding.source)
    if finding.kind == "bleed":
        delay = round(finding.details["delay_ms"] * SAMPLE_RATE / 1000)
        copy = fitted_copy(sounds[finding.stem], sounds[finding.source], delay)
        sounds |= {"the copy alone": copy, f"{finding.stem}, mended": sounds[finding.stem] - copy}
    return sounds
