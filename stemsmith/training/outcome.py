"""How a job ended, and what to do next."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from stemsmith.losses.own import as_flag
from stemsmith.losses.table import loss_coefs
from stemsmith.models.factory import CUSTOM
from stemsmith.training.logging.wandb_log import WandbLog
from stemsmith.training.monitored_metric import MonitoredMetric
from stemsmith.training.run_config import Request
from stemsmith.training.run_folder import RunFolder
from stemsmith.training.state import Progress, records
from stemsmith.utils.log import log


@dataclass(frozen=True)
class Run:
    """What `train` leaves behind. The best is None until a validation has earned a checkpoint."""

    folder: Path
    last_checkpoint: Path
    best_checkpoint: Path | None
    best_sdr: float | None
    """The best checkpoint's mean SDR, whichever metric chose it."""
    step: int
    stopped_by: str | None
    """A signal's name or a config key, such as `SIGTERM` or `training.max_steps`. None after the last epoch."""
    best_score: float | None = None
    """The figure that chose the best checkpoint."""


def conclude(folder: RunFolder, progress: Progress, stopped_by: str | None, command: str) -> Run:
    best, sdr, score = None, None, None
    for record in records(progress.history):
        if record["file"]:
            best, sdr, score = folder.path / record["file"], record["sdr"], record["score"]
    if best:
        monitored = MonitoredMetric.of(folder.config)
        figure = f"mean SDR is {score:.2f} dB" if monitored == MonitoredMetric() else f"{monitored} is {score:.2f}"
        log.info(f"The best {figure}, in {best}")

    # A limit that is counted over the whole run would stop the next job at once.
    lift = f" --set {stopped_by}=null" if stopped_by in ("training.max_steps", "training.early_stop") else ""
    if stopped_by:
        log.info(f"Stopped by {stopped_by} at step {progress.step}, and saved. To continue:\n  {command}{lift}")
    else:
        more = f"--set training.num_epochs={2 * progress.epochs_done}"
        log.info(f"Done after step {progress.step}. To train for longer:\n  {command} {more}")
    return Run(folder.path, folder.last_checkpoint, best, sdr, progress.step, stopped_by, score)


def continue_command(request: Request, wandb: WandbLog | None, by_torchrun: bool) -> str:
    """The run folder holds the rest. A wandb key is never repeated."""
    if by_torchrun:
        return "on each machine, the same torchrun command with --resume"
    config, own = request.config, request.own_losses
    program = [sys.argv[0]] if Path(sys.argv[0]).name == "train.py" else ["-m", "stemsmith", "train"]
    words = [sys.executable, *program, "--resume", "--results_path", config.run.results_path]
    if config.training.model_type == CUSTOM:
        words += ["--model_type", str(request.model_type)]
    if own:
        words += ["--loss", *(as_flag(name, own[name]) if name in own else name for name in loss_coefs(config))]
    if wandb:
        words += ["--wandb_project", wandb.project, *(["--wandb_offline"] if wandb.options.offline else [])]
        words += ["--wandb_dir", str(wandb.options.dir)] if wandb.options.dir else []
    return shlex.join(words)
