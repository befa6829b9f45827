"""Plants faults at random in copies of the songs."""

import numpy as np
import soundfile
from scipy import signal

from benchmarks.songs import RATE, read_song, songs_in


def read_songs(folder):
    return {song.name: {stem: audio.T for stem, audio in read_song(song).items()} for song in songs_in(folder)}


def write_songs(songs, folder):
    """In 16 bits, with one gain for a song where it would clip."""
    for name, stems in songs.items():
        (folder / name).mkdir(parents=True)
        peak = max(1, *(np.abs(audio).max() for audio in stems.values()))
        for stem, audio in stems.items():
            soundfile.write(folder / name / f"{stem}.wav", audio.T / peak, RATE, "PCM_16")
    return folder


def audible(stems):
    return [name for name, audio in stems.items() if audio.std() > 1e-3]


def two_stems(stems, rng):
    return tuple(map(str, rng.choice(audible(stems), 2, replace=False)))


def copy_of(source, level_db, rng):
    """As a microphone 0.3 to 10 m away might get it: through a band-pass, late, and with a reflection."""
    band = signal.butter(2, [rng.uniform(40, 200), rng.uniform(2000, 10000)], "bandpass", fs=RATE, output="sos")
    filtered, delay = signal.sosfilt(band, source), round(rng.uniform(0.001, 0.03) * RATE)

    def late(samples):
        return np.pad(filtered, ((0, 0), (samples, 0)))[:, : source.shape[1]]

    copy = late(delay) + 0.4 * late(delay + round(rng.uniform(0.001, 0.008) * RATE))
    return (copy * 10 ** (level_db / 20) * source.std() / copy.std()).astype(np.float32)


def with_bleed(stems, stem, source, level_db, rng):
    return stems | {stem: stems[stem] + copy_of(stems[source], level_db, rng)}


def with_swap(stems, first, second):
    return stems | {first: stems[second], second: stems[first]}


def dirty(songs, rng, swaps, bleeds, level_db=-12):
    """The songs, and the faults as `(song, kind, stem, source)`. No song gets more than one."""
    songs, faults = dict(songs), []
    names = [name for name in map(str, rng.permutation(list(songs))) if len(audible(songs[name])) > 1]
    for name, kind in zip(names, ["swapped"] * swaps + ["bleed"] * bleeds, strict=False):
        pair = two_stems(songs[name], rng)
        songs[name] = (
            with_bleed(songs[name], *pair, level_db, rng) if kind == "bleed" else with_swap(songs[name], *pair)
        )
        faults.append((name, kind, *pair))
    return songs, faults
