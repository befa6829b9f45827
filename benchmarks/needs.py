"""What a case may need besides Stemsmith, and how to tell that it is missing."""

import shutil
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

from benchmarks.common import HAS_PEERS, SHARED


class Need(NamedTuple):
    name: str
    lack: Callable[[], str | None]
    """Says what is missing, or returns None."""


def _lack_of_songs():
    # This module reads --songs when it is imported, so that must wait until the runner has passed the flag on.
    from benchmarks.songs import first_fault

    return (fault := first_fault()) and f"{fault} Name a folder with train/ and test/ songs in --songs."


def package(name):
    return Need(name, lambda: None if find_spec(name) else f"Run `pip install {name}` first.")


SONGS = Need("songs", _lack_of_songs)
PEERS = Need("peers", lambda: None if HAS_PEERS else "Run `make peers` first.")
REFERENCE = Need("reference files", lambda: None if (SHARED / "reference").is_dir() else "../shared has no reference/.")
FFMPEG = Need("FFmpeg", lambda: None if shutil.which("ffmpeg") else "It is not on PATH.")
# Their cases look for these two themselves, as one takes torch to find and the other is in a folder that is named.
GPU = Need("a GPU", lambda: None)
AUDIO_SEPARATOR = Need("audio-separator", lambda: None)


def require(*needs):
    """Stops with all that is missing."""
    if lacks := [f"This case needs {need.name}. {lack}" for need in needs if (lack := need.lack())]:
        sys.exit("\n".join(lacks))
