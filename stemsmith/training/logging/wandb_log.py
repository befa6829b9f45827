"""The wandb dashboard. Its options stay out of the config, so that no shared file can start an upload."""

import os
import re
import secrets
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ml_collections import ConfigDict

from stemsmith.training.logging.monitor import Clips
from stemsmith.training.logging.sweep import Trial
from stemsmith.utils.downloads.http import without_secrets
from stemsmith.utils.fields import plain
from stemsmith.utils.files import PathLike, make_output_folder


@dataclass(frozen=True, kw_only=True)
class WandbOptions:
    """How `train` logs to wandb. Each field matches a `--wandb_*` flag.

    - `key` is your API key, which is never written to a file. You can run `wandb login` instead.
    - `offline` writes the logs to files without uploading them. `wandb sync` can upload them later.
    - `project` is the project to log to. The default is `WANDB_PROJECT` from the environment, or else `stemsmith`.
    - `group` is the group to put the run in.
    - `run_name` is the run's name in wandb. The default is the name of the run folder.
    - `tags` holds the tags to give the run.
    - `dir` is the folder for wandb's own files. The default is the run folder.
    """

    key: str | None = field(default=None, repr=False)
    offline: bool = False
    project: str | None = None
    group: str | None = None
    run_name: str | None = None
    tags: Sequence[str] = ()
    dir: PathLike | None = None


class WandbLog:
    """Exists without options too, to carry the run's identity through a job that has wandb off."""

    name = "wandb"

    def __init__(self, options: WandbOptions | None, config: ConfigDict, run_folder: Path) -> None:
        self.options, self.config, self.run_folder = options or WandbOptions(), config, run_folder
        self.identity: dict[str, str] = {}
        self._notes: str | None = None

    @property
    def project(self) -> str:
        return self.options.project or self.identity.get("project") or os.environ.get("WANDB_PROJECT", "stemsmith")

    def branch(self, parent: Path, step: int) -> None:
        """Become a new run in the parent's project."""
        its_id = f", wandb run {self.identity['id']}," if "id" in self.identity else ""
        self._notes = f"Branched from {parent.resolve().name}{its_id} at step {step}."
        self.identity = {key: it for key, it in self.identity.items() if key != "id"}

    def open(self, step: int) -> None:
        # Crash reports would contact the network even from an offline run.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_FINISH_TIMEOUT", "300")  # or a lost connection keeps a rented GPU busy for ever
        import wandb  # slow to import

        options, resuming, trial = self.options, "id" in self.identity, Trial.current()
        sys.argv[:] = map(self._hide_secrets, sys.argv)  # wandb stores and uploads the command line
        self.identity = {"id": secrets.token_hex(4)} | self.identity | {"project": self.project}
        try:
            self.run = wandb.init(
                **({} if trial else self.identity),  # type: ignore[arg-type]  # an agent sets its own
                resume="allow" if resuming and not options.offline else None,  # offline, `wandb sync` joins by id
                notes=self._notes,
                group=options.group or None,
                name=options.run_name or (None if resuming else self.run_folder.resolve().name),
                tags=list(options.tags) or None,
                dir=make_output_folder(options.dir or self.run_folder),
                config=plain(self.config),
                allow_val_change=True,
                mode="offline" if options.offline else None,
                # Passed here, not to `wandb.login`, which would leave it in ~/.netrc on a rented machine.
                settings=wandb.Settings(api_key=options.key, console="off", quiet=True),
            )
        except Exception as error:
            raise RuntimeError(self._hide_secrets(str(error))) from None
        if trial:
            known = {"id": self.run.id, "project": self.run.project, "entity": self.run.entity}
            self.identity = {key: it for key, it in known.items() if it}
        self._first_new_step = self.run.step  # asked once: with wandb's service gone, asking blocks

    def log(self, step: int, values: Mapping[str, float], clips: Clips) -> None:
        import wandb

        if step < self._first_new_step:  # a killed job got this far, and wandb's history only grows
            return
        audio = {
            f"audio/{name}": wandb.Audio(clip.T.clip(-1, 1), sample_rate=rate, caption=name)
            for name, (clip, rate) in clips.items()
        }
        self.run.log({**values, **audio}, step=step, commit=True)

    def alert(self, step: int, text: str) -> None:
        self.run.alert(f"Failing at step {step}", text, level="WARN")

    def close(self, failed: bool) -> None:
        self.run.finish(exit_code=int(failed))

    def state_dict(self) -> dict[str, str]:
        return self.identity

    def load_state_dict(self, saved: dict[str, str]) -> None:
        self.identity = saved

    def _hide_secrets(self, text: str) -> str:
        """wandb's key, and an address's password and token."""
        text = re.sub(r"(?i)https?://\S+", lambda address: without_secrets(address[0]), text)
        return text.replace(self.options.key, "<hidden>") if self.options.key else text
