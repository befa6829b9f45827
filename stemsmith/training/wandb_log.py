"""The wandb dashboard. Its options stay out of the config, so that no shared file can start an upload."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ml_collections import ConfigDict

from stemsmith.utils.audio import Audio
from stemsmith.utils.config import plain
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import PathLike, make_output_folder

Clips = Mapping[str, tuple[Audio, int]]
"""By name, audio with its sample rate."""


@dataclass(frozen=True, kw_only=True)
class WandbOptions:
    """The `--wandb_*` flags."""

    key: str | None = field(default=None, repr=False)
    offline: bool = False
    project: str | None = None
    group: str | None = None
    run_name: str | None = None
    tags: Sequence[str] = ()
    dir: PathLike | None = None


class WandbLog:
    def __init__(self, options: WandbOptions, config: ConfigDict, run_folder: Path) -> None:
        # Crash reports would contact the network even from an offline run.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb  # slow to import

        if options.key:  # wandb stores and uploads the command line
            sys.argv[:] = [word.replace(options.key, "<hidden>") for word in sys.argv]
        folder = make_output_folder(options.dir or run_folder)
        try:
            self.run = wandb.init(
                project=options.project or os.environ.get("WANDB_PROJECT", "stemsmith"),
                group=options.group or None,
                name=options.run_name or run_folder.resolve().name,
                tags=list(options.tags) or None,
                dir=folder,
                config=plain(config),
                mode="offline" if options.offline else None,
                # Passed here, not to `wandb.login`, which would leave it in ~/.netrc on a rented machine.
                settings=wandb.Settings(api_key=options.key, console="off", quiet=True),
            )
        except (wandb.Error, ValueError) as error:
            cause = str(error).replace(options.key, "<hidden>") if options.key else str(error)
            raise UserError(f"wandb did not start: {cause}\nCheck the --wandb flags, or add --wandb_offline.") from None

    def log(self, step: int, values: Mapping[str, float | None], clips: Clips) -> None:
        import wandb

        audio = {
            f"audio/{name}": wandb.Audio(clip.T.clip(-1, 1), sample_rate=rate, caption=name)
            for name, (clip, rate) in clips.items()
        }
        numbers = {name: value for name, value in values.items() if value is not None}
        self.run.log({**numbers, **audio}, step=step, commit=True)

    def close(self, failed: bool) -> None:
        self.run.finish(exit_code=int(failed))
