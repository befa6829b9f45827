"""Where Stemsmith keeps what it can make or fetch again."""

import os
from pathlib import Path


def cache_folder(purpose: str) -> Path:
    """Not created here, as a cache that is only read need not exist."""
    root = os.environ.get("STEMSMITH_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "stemsmith")
    return Path(root, purpose).expanduser()
