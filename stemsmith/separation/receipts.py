"""Remembers what each song's stems were made from, so that a batch goes on where it stopped.

Receipts lie in the cache, which leaves only stems among the stems. Losing one costs time and nothing else.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stemsmith import __version__
from stemsmith.models.weights import fingerprint
from stemsmith.separation.ensemble import Ensemble
from stemsmith.separation.separator import Separator
from stemsmith.utils.cache import cache_folder
from stemsmith.utils.config import shareable
from stemsmith.utils.model_types import CUSTOM


def recipe_of(separator: Separator, *options: object) -> str | None:
    """All that shapes the stems, the input aside. None for a user's own network, whose code may have changed."""
    members, blend = (separator.members, separator.blend) if isinstance(separator, Ensemble) else ([separator], None)
    if any(it.config.training.model_type == CUSTOM for it in members):
        return None
    models = [(fingerprint(it.model.state_dict()), shareable(it.config), it.precision) for it in members]
    return _digest(__version__, models, blend, options)


class Receipt:
    def __init__(self, recipe: str | None, source: Path, outputs: Iterable[Path]) -> None:
        self._outputs = [path.resolve() for path in outputs]
        self._file = cache_folder("receipts") / _digest(self._outputs)
        self._source, self._origin = source.resolve(), None
        with suppress(OSError):
            # Taken before the work, to see a change during it. The ctime moves even if a copy keeps the mtime.
            self._origin = recipe and (recipe, source.resolve(), _stamp(source), source.stat().st_ctime_ns)

    def holds(self) -> bool:
        with suppress(OSError):
            return bool(self._origin) and self._file.read_bytes() == self._text()
        return False

    def other_owner(self) -> Path | None:
        """Another song, still in its place, whose stems these outputs are."""
        for output in filter(Path.exists, self._outputs):
            with suppress(OSError):
                stamp, _, owner = _owner_file(output).read_bytes().partition(b"\n")
                if stamp == _digest(_stamp(output)).encode() and not self._source.samefile(os.fsdecode(owner)):
                    return Path(os.fsdecode(owner))
        return None

    def write(self) -> None:
        with suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            for output in self._outputs:
                _owner_file(output).write_bytes(f"{_digest(_stamp(output))}\n".encode() + os.fsencode(self._source))
            self._file.write_bytes(self._text())

    def _text(self) -> bytes:
        return _digest(self._origin, [_stamp(path) for path in self._outputs]).encode()


def _owner_file(output: Path) -> Path:
    return cache_folder("receipts") / f"{_digest(output)}.owner"


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
