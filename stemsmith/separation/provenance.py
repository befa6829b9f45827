"""What a song's stems are made from, so that a batch goes on where it stopped."""

from contextlib import suppress
from pathlib import Path

from stemsmith import __version__
from stemsmith.checkpoints.weights import fingerprint
from stemsmith.config.loading import shareable
from stemsmith.models.factory import CUSTOM
from stemsmith.separation.ensemble import Ensemble
from stemsmith.separation.separator import Separator
from stemsmith.utils.outputs import Origin, digest


def recipe_of(separator: Separator, *options: object) -> str | None:
    """All that shapes the stems, the input aside. None for a user's own network, whose code may have changed."""
    members, blend = (separator.members, separator.blend) if isinstance(separator, Ensemble) else ([separator], None)
    if any(it.config.training.model_type == CUSTOM for it in members):
        return None
    models = [
        recipe_of(it)
        if isinstance(it, Ensemble)
        else (fingerprint(it.model.state_dict()), shareable(it.config), it.precision)
        for it in members
    ]
    return digest(__version__, models, blend, options)


def origin_for(source: Path, recipe: str | None) -> Origin:
    """To be taken before the work, so that a change during it shows."""
    with suppress(OSError):
        status = source.stat()  # the ctime moves even if a copy keeps the mtime
        if recipe:
            return Origin(source.resolve(), digest(recipe, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return Origin(source.resolve())
