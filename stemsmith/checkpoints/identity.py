"""Which weights a separator has, for a report to name."""

from pathlib import Path
from typing import NamedTuple

from stemsmith.checkpoints.files import Checkpoint
from stemsmith.utils.downloads.http import without_secrets


class Identity(NamedTuple):
    name: str
    """A file's path, or the name or address by which it was downloaded."""
    path: Path
    step: int | None = None
    """Only Stemsmith's own checkpoints tell this and the rest."""
    epoch: int | None = None
    weights: str | None = None
    """`raw` or `ema`."""

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Identity":
        address, extras = checkpoint.address, checkpoint.extras
        is_local = address is None or checkpoint.path.is_relative_to(Path(address).expanduser())
        known = cls(str(checkpoint.path) if is_local else without_secrets(str(address)), checkpoint.path)
        match extras:
            case {"validation": {"step": int(step), "epoch": int(epoch), "weights": str(weights)}}:
                return known._replace(step=step, epoch=epoch, weights=weights)
            case {"training_state": {"progress": {"step": int(step), "epochs_done": int(done), "step_in_epoch": more}}}:
                return known._replace(step=step, epoch=done + bool(more), weights="raw")
        return known
