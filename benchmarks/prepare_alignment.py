"""What `stemsmith prepare --align` makes of the real songs, once they are split into a studio's tracks.

One track is 207 samples late and one inverted, other ones in each song. The master is the plain sum, and the figure
that of the song's worst stem. Then the first 20 s get a master with faders, an equaliser, reverb and a limiter, to
count the corrections that are right, missed and wrong.
"""

import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from benchmarks.common import SONGS
from stemsmith.data.prepare.alignment import align
from stemsmith.data.prepare.assignment import DEFAULT_STEMS
from stemsmith.data.prepare.job import prepare
from stemsmith.data.prepare.mixing import Options
from stemsmith.data.prepare.songs import find_folders, open_song
from stemsmith.utils.log import muted

RATE, LATE = 44100, 207
SPOILED = {"drums": "03 Kick In", "bass": "06 BassDI", "other": "07 ElecGtr_dbl", "vocals": "09 LeadVox_comp"}


def studio_tracks(stems):
    """By name, `(samples, channels)`. They add up to the stems."""

    def low(audio, hertz):
        return signal.sosfilt(signal.butter(2, hertz, fs=RATE, output="sos"), audio, axis=0)

    kick, keys = low(stems["drums"].mean(axis=1, keepdims=True), 150), low(stems["other"], 500)
    overheads = stems["drums"] - kick
    tracks = {"04 OH-L": overheads[:, :1], "05 OH-R": overheads[:, 1:], "08 RHODES": keys}
    return tracks | dict(
        zip(SPOILED.values(), (kick, stems["bass"], stems["other"] - keys, stems["vocals"]), strict=True)
    )


def write_session(folder, tracks, master, late=None, inverted=None):
    folder.mkdir(parents=True)
    click = np.sin(np.arange(len(master)) * 0.2) * (np.arange(len(master)) % (RATE // 2) < 400)
    for name, audio in (tracks | {"01 Click": click, "Master": master}).items():
        audio = np.pad(audio, ((LATE, 0), (0, 0))) if name == late else -audio if name == inverted else audio
        soundfile.write(folder / f"{name}.wav", audio, RATE, "FLOAT")


def read_stems(song, suffix=".flac"):
    return {stem: soundfile.read(song / f"{stem}{suffix}")[0] for stem in DEFAULT_STEMS}


def mastered(tracks, rng):
    pans = {"04 OH-L": [1, 0], "05 OH-R": [0, 1]}
    mix = sum(it * np.array(pans.get(name, [1, 1])) * 10 ** rng.uniform(-0.3, 0.3) for name, it in tracks.items())
    mix = signal.sosfilt(signal.butter(2, 35, "high", fs=RATE, output="sos"), mix, axis=0)
    mix += 0.5 * signal.sosfilt(signal.butter(1, 4000, "high", fs=RATE, output="sos"), mix, axis=0)
    room = rng.normal(size=(RATE, 2)) * np.exp(-np.arange(RATE) / 6000)[:, None]
    mix += 0.2 * signal.oaconvolve(mix, room / np.linalg.norm(room[:, 0]), axes=0)[: len(mix)]
    return np.tanh(2 * mix / np.abs(mix).max())


def agreements(stems, tracks, late, inverted):
    """In dB, for each stem that sounds."""
    with tempfile.TemporaryDirectory() as scratch, muted():
        os.environ["STEMSMITH_CACHE"] = scratch
        write_session(Path(scratch, "in/song"), tracks, sum(stems.values()), late, inverted)
        prepare(Path(scratch, "in"), Path(scratch, "out"), Options(DEFAULT_STEMS, align=True))
        made = read_stems(Path(scratch, "out/song"), ".wav")
    errors = {stem: np.square(made[stem][: len(it)] - it).sum() + 1e-20 for stem, it in stems.items()}
    return [10 * np.log10(np.square(it).sum() / errors[stem]) for stem, it in stems.items() if it.any()]


def verdicts(tracks, master, late, inverted):
    with tempfile.TemporaryDirectory() as scratch:
        write_session(source := Path(scratch, "song"), tracks, master, late, inverted)
        song = open_song(find_folders(source)[0], source, DEFAULT_STEMS, (), {})
        for track in align(song.tracks, song.master, RATE)[0]:
            if tracks[name := track.name.removesuffix(".wav")].any():
                found, true = (track.delay, track.polarity), (LATE * (name == late), -1 if name == inverted else 1)
                fate = "left" if found == (0, 1) else "corrected" if found == true else f"wrong {name} {found}"
                yield f"{'sound' if true == (0, 1) else 'spoiled'} tracks {fate}"


if __name__ == "__main__":
    names, worst, counts = list(SPOILED.values()), [], Counter()
    for number, song in enumerate(sorted(it.parent for it in SONGS.glob("*/*/drums.flac"))):
        tracks = studio_tracks(stems := read_stems(song))
        late, inverted = names[number % 4], names[(number + 1) % 4]
        worst.append(min(agreements(stems, tracks, late, inverted)))
        print(f"{song.name:24}{late:18}{inverted:18}{worst[-1]:6.1f} dB", flush=True)
        start = {name: it[: 20 * RATE] for name, it in tracks.items()}
        counts.update(verdicts(start, mastered(start, np.random.default_rng(number)), late, inverted))
    print(f"Plain sum: {sum(it >= 50 for it in worst)} of {len(worst)} songs reach 50 dB. Worst: {min(worst):.1f} dB")
    print("Mastered:", *(f"{count} {what}" for what, count in sorted(counts.items())), sep="\n  ")
