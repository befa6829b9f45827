"""What an audit finds."""

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["bleed", "duplicate", "swapped", "misplaced"]
Action = Literal["swap", "relabel", "subtract", "leave_out", "leave_out_song"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    song: str
    stem: str
    kind: Kind
    source: str
    """The other stem: the one that is copied, or whose sound this is."""
    source_song: str
    """The song itself, unless two songs are the same."""
    seconds: tuple[float, float]
    strength: float
    """From 0 to 1. It ranks the findings, and is no probability."""
    remedy: Action
    clearest: float
    """The second from which on it is best heard."""
    is_doubted: bool = False
    """The model says the like of so many songs that it may be the one at fault."""
    details: dict[str, float] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        rounded = {name: round(value, 1) for name, value in self.details.items()}
        names = {key: vars(self)[key] for key in ("song", "stem", "kind", "source", "source_song", "remedy")}
        seconds = [round(second, 2) for second in self.seconds]
        return names | {"seconds": seconds, "strength": round(self.strength, 3)} | rounded
