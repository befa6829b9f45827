"""Where the benchmarks find the real songs, and the peers that `make peers` installs."""

import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SONGS = SHARED / "data/songs"


def use_peers():
    if not (ROOT / ".peers/installed").exists():
        sys.exit("Run `make peers` first.")
    sys.path.append(str(ROOT / ".peers"))
