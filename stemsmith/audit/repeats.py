"""Songs that are in a dataset twice: renamed, recoded, louder or cut. This needs no model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from stemsmith.audit.dataset import AuditedSong
from stemsmith.audit.findings import Finding
from stemsmith.data.index.loudness import WINDOWS_A_SECOND
from stemsmith.data.leaks import same_stems


def repeat_findings(songs: Sequence[AuditedSong]) -> Iterator[Finding]:
    """Of two that are the same, the shorter is the suspect, or else the later."""
    by_name = {song.name: song for song in sorted(songs, key=lambda song: -round(song.seconds, 1))}
    rank, plain = {name: place for place, name in enumerate(by_name)}, [song.song for song in by_name.values()]
    shared: dict[str, dict[str, tuple[str, float]]] = defaultdict(dict)  # By suspect and stem, the song and the offset.
    for stem in dict.fromkeys(stem for song in plain for stem in song.stems):
        for one, other, offset in same_stems(plain, plain, stem):
            original, suspect = sorted((one.name, other.name), key=rank.__getitem__)
            shared[suspect].setdefault(stem, (original, offset if suspect == one.name else -offset))
    for name, originals in shared.items():
        song = by_name[name]
        is_whole = originals.keys() >= set(song.audible)
        for stem, (original, offset) in list(originals.items())[: 1 if is_whole else None]:
            yield Finding(
                song=name,
                stem=stem,
                kind="duplicate",
                source=stem,
                source_song=original,
                seconds=(0, song.seconds),
                # Two songs may well share a loop, or a whole backing.
                strength=1 if is_whole else 0.3,
                remedy="leave_out_song" if is_whole else "leave_out",
                clearest=int(song.song.stems[stem].levels().argmax()) / WINDOWS_A_SECOND,
                details={"offset_s": offset},
            )
