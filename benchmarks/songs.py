"""The songs that the cases run on: those of `--songs`, or else the shared ones."""

import os
import sys
from pathlib import Path

import soundfile

from benchmarks.common import SHARED, SHARED_FLAGS, STEMS

SONGS = Path(os.environ.get(SHARED_FLAGS["--songs"], SHARED / "data/songs"))
RATE = 44100


def songs_in(folder):
    return sorted(song for song in folder.iterdir() if song.is_dir() and not song.name.startswith("."))


def stem_files(song):
    """By stem, in alphabetical order. A mixture beside the stems is left out."""
    files = sorted(song.iterdir())
    return {file.stem: file for file in files if file.stem in STEMS and file.suffix.lower() in (".flac", ".wav")}


def read_song(song, frames=-1, start=0, dtype="float32"):
    """By stem, `(samples, channels)`."""
    return {stem: soundfile.read(file, frames, start, dtype=dtype)[0] for stem, file in stem_files(song).items()}


def mixture_of(song, frames=-1, start=0):
    """As `(channels, samples)`."""
    return sum(read_song(song, frames, start).values()).T.copy()


def _fault_of(song):
    files = stem_files(song)
    if missing := [stem for stem in STEMS if stem not in files]:
        return f"{song} has no WAV or FLAC file for {', '.join(missing)}."
    try:
        headers = [soundfile.info(file) for file in files.values()]
    except soundfile.SoundFileError as error:
        return str(error)
    if {(header.samplerate, header.channels, header.frames) for header in headers} != {(RATE, 2, headers[0].frames)}:
        return f"The stems of {song} must be stereo, at {RATE} Hz, and of one length."
    return None


def first_fault():
    """Why the songs cannot be used, or None."""
    for folder in SONGS / "train", SONGS / "test":
        if not folder.is_dir() or not songs_in(folder):
            return f"There are no song folders in {folder}."
        if fault := next(filter(None, map(_fault_of, songs_in(folder))), None):
            return fault
    return None


def pick_test_song(preferred, frames=1):
    """The test song behind the docs' figure, or else the first that is long enough."""
    for song in sorted(songs_in(SONGS / "test"), key=lambda song: song.name != preferred):
        if soundfile.info(stem_files(song)["vocals"]).frames >= frames:
            return song
    sys.exit(f"This case needs a song of {frames / RATE:.1f} s or more in {SONGS / 'test'}.")


def pick_training_names(preferred):
    """The training songs behind the docs' figures, or else as many others, evenly spread. Some are always left."""
    names, count = [song.name for song in songs_in(SONGS / "train")], len(preferred)
    if len(names) <= count:
        sys.exit(f"This case needs {count + 1} songs or more in {SONGS / 'train'}.")
    return preferred if set(preferred) <= set(names) else tuple(names[:: len(names) // count][:count])


def tie_to_songs(results):
    """A folder whose results are reused must not mix those of different songs."""
    results.mkdir(parents=True, exist_ok=True)
    if not (note := results / "songs.txt").exists():
        note.write_text(str(SONGS.resolve()), encoding="utf-8")
    if (earlier := note.read_text(encoding="utf-8")) != str(SONGS.resolve()):
        sys.exit(f"{results} holds results for the songs in {earlier}. Choose another folder.")
