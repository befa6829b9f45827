"""The error for a user's mistake, and help with wording it."""

import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class UserError(Exception):
    """Raised for a mistake that the user can fix. The message names the file or key, the cause and the fix."""

    status = 2
    """The command's exit status."""


class UnreadableAudio(UserError):
    pass


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append that names the nearest known word, or nothing where none is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def some_of(items: Iterable[object], limit: int = 4) -> str:
    """The first few items, so that a message stays a line long on a big dataset."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def no_effect(reasons: Mapping[str, str]) -> list[str]:
    """The one line that names settings which do nothing, or none."""
    by_reason = {reason: [name for name, its in reasons.items() if its == reason] for reason in reasons.values()}
    listed = "; ".join(f"{some_of(names, 12)} ({reason})" for reason, names in by_reason.items())
    return [f"These settings have no effect: {listed}."] if reasons else []


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turns an error in the user's own code into one message, with the line of that code that raised it."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(sys.prefix)] or frames
        place = f"{theirs[-1].filename}, line {theirs[-1].lineno}"
        raise UserError(f"{what} fails with {type(error).__name__}: {error} ({place})") from error


def duration(seconds: float) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    return next((f"{seconds / size:.1f} {name}" for name, size in units if seconds >= 2 * size), f"{seconds:.0f} s")
