"""What `stemsmith prepare --align` makes of the real songs, once they are split into a studio's tracks.

One track is 207 samples late and one inverted, other ones in each song. The master is the plain sum, and the figure
that of the song's worst stem. Then the first 20 s get masters of other kinds, to count the tracks that are mended and
those that are wrongly changed. Settings are chosen on the `train` songs, and figures come from the `test` songs.
"""

import os
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from benchmarks.common import case_parser
from benchmarks.songs import SONGS, songs_in, stem_files
from stemsmith.prepare.alignment import align
from stemsmith.prepare.assignment import DEFAULT_STEMS
from stemsmith.prepare.folders import find_folders
from stemsmith.prepare.job import prepare
from stemsmith.prepare.mixing import MixOptions
from stemsmith.prepare.multitrack import open_multitrack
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


def read_stems(song, suffix=None):
    """With a suffix, only such files are read."""
    files = {stem: song / f"{stem}{suffix}" for stem in DEFAULT_STEMS} if suffix else stem_files(song)
    return {stem: soundfile.read(files[stem])[0] for stem in DEFAULT_STEMS}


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
        prepare(Path(scratch, "in"), Path(scratch, "out"), MixOptions(DEFAULT_STEMS, align=True))
        made = read_stems(Path(scratch, "out/song"), ".wav")
    errors = {stem: np.square(made[stem][: len(it)] - it).sum() + 1e-20 for stem, it in stems.items()}
    return [10 * np.log10(np.square(it).sum() / errors[stem]) for stem, it in stems.items() if it.any()]


def masters(tracks, stems, rng):
    """By kind, each with the samples by which all tracks should move to meet it."""
    plain, processed, lead_in = sum(stems.values()), mastered(tracks, rng), ((2 * RATE, 0), (0, 0))
    return {
        "mastered": (processed, 0),
        "mastered, 1,105 samples late": (np.pad(processed, ((1105, 0), (0, 0))), -1105),
        "starts 2 s into the tracks": (plain[2 * RATE :], 0),
        "starts 2 s before them": (np.pad(plain, lead_in), 0),
        "mastered, starts 2 s into them": (processed[2 * RATE :], 0),
        "unrelated (played backwards)": (processed[::-1], 0),
    }


def verdicts(tracks, master, shift, late, inverted):
    """Where all tracks stay or all move to meet the master, they are as much in step as before."""
    with tempfile.TemporaryDirectory() as scratch:
        write_session(source := Path(scratch, "song"), tracks, master, late, inverted)
        song = open_multitrack(find_folders(source)[0], DEFAULT_STEMS, (), {})
        aligned = {track.name.removesuffix(".wav"): track for track in align(song.tracks, song.master, RATE)[0]}
    usual = Counter(track.delay for track in aligned.values()).most_common(1)[0][0]
    together = usual if shift and abs(usual - shift) <= 2 else 0
    for name, track in aligned.items():
        if tracks[name].any():
            found = track.delay - together, track.polarity
            true = LATE * (name == late), -1 if name == inverted else 1
            fate = "left" if found == (0, 1) else "mended" if found == true else "wrong"
            yield "sound" if true == (0, 1) else "spoiled", fate


def spoiled(number):
    """The late track and the inverted one."""
    names = list(SPOILED.values())
    return names[number % 4], names[(number + 1) % 4]


def plain_sums(songs):
    for number, song in enumerate(songs):
        stems = read_stems(song)
        print(f"{song.name:24}{min(agreements(stems, studio_tracks(stems), *spoiled(number))):6.1f} dB", flush=True)


def other_masters(songs, draws):
    counts = defaultdict(Counter)
    for number, song in enumerate(songs):
        stems = {name: audio[: 20 * RATE] for name, audio in read_stems(song).items()}
        tracks = studio_tracks(stems)
        for draw in range(draws):
            for kind, master in masters(tracks, stems, np.random.default_rng([number, draw])).items():
                counts[kind].update(verdicts(tracks, *master, *spoiled(number + 2 * draw)))
    columns = [("spoiled", "mended"), ("spoiled", "left"), ("spoiled", "wrong"), ("sound", "left"), ("sound", "wrong")]
    print(f"{'master':32}", *(f"{' '.join(column):>15}" for column in columns))
    for kind, count in counts.items():
        print(f"{kind:32}", *(f"{count[column]:15}" for column in columns))


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("split", nargs="?", default="test", choices=["train", "test"])
    parser.add_argument("--draws", type=int, default=2, help="of the spoiled tracks and the faders, for each song")
    arguments = parser.parse_args()
    chosen = songs_in(SONGS / arguments.split)
    plain_sums(chosen)
    other_masters(chosen, arguments.draws)
