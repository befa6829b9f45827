"""The error for a user's mistake, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake the user can fix. The message names the file or key, the cause and the fix."""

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
