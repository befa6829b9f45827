"""How a job ended, and what to do next."""

import sys
from dataclasses import dataclass
from pathlib import Path

from ml_collections import ConfigDict

from stemsmith.config.stages import stages_left
from stemsmith.training.logging.wandb_log import WandbLog
from stemsmith.training.progress import Progress, best_few
from stemsmith.training.run.folder import RunFolder
from stemsmith.training.run.own_parts import own_flags
from stemsmith.training.run.request import Request
from stemsmith.training.validation.alarm import GIVE_UP, Alarm
from stemsmith.training.validation.monitored_metric import MonitoredMetric
from stemsmith.utils.errors import counted
from stemsmith.utils.log import log
from stemsmith.utils.shell import command_lines, quote


@dataclass(frozen=True)
class Run:
    """The result of `train`.

    - `folder` is the run folder.
    - `last_checkpoint` is the path of the checkpoint from which the run can resume.
    - `best_checkpoint` is the path of the checkpoint with the best validation score.
    - `best_sdr` is that checkpoint's mean SDR, whichever metric chose it.
    - `best_score` is that checkpoint's score by the metric that chose it.
    - `step` is the number of optimizer steps that the run has taken.
    - `stopped_by` says what stopped the run, such as `SIGTERM`, `training.max_steps` or `callback`. It is None if the
      run finished its last epoch.

    The three `best_` fields are None until a validation has produced a best checkpoint.
    """

    folder: Path
    last_checkpoint: Path
    best_checkpoint: Path | None
    best_sdr: float | None
    step: int
    stopped_by: str | None
    best_score: float | None = None


def has_next_stage(config: ConfigDict, stopped_by: str | None) -> bool:
    return stages_left(config) > 0 and stopped_by in (None, "training.early_stop")


def conclude(
    folder: RunFolder, progress: Progress, alarm: Alarm, stopped_by: str | None, command: list[str] | None
) -> Run:
    best, sdr, score = None, None, None
    for record in best_few(progress.history, 1):
        best, sdr, score = folder.path / str(record["file"]), record["sdr"], record["score"]
    if best:
        monitored = MonitoredMetric.of(folder.config)
        figure = f"mean SDR is {score:.2f} dB" if monitored == MonitoredMetric() else f"{monitored} is {score:.2f}"
        log.info(f"The best {figure}, in {best}")
    if shortfall := _shortfall(folder.config, progress):
        log.warning(shortfall)

    # A limit that is counted over the whole run would stop the next job at once.
    lift = ["--set", f"{stopped_by}=null"] if stopped_by in ("training.max_steps", "training.early_stop") else []
    if has_next_stage(folder.config, stopped_by):
        stage = folder.config.run.stage
        log.info(f"Stage {stage} is done. Its files move to stage_{stage}, and the next begins.\n")
    elif alarm.message and stopped_by in (None, GIVE_UP, "training.max_steps"):
        ending = (
            f"Gave up after {counted(alarm.streak, 'alarm')} in a row" if stopped_by == GIVE_UP else "Ended failing"
        )
        log.info(f"{ending}, at step {progress.step}, and saved. {alarm.message} {way_back(folder, alarm)}")
    elif shortfall and (lift or not stopped_by):
        log.info(f"Ended after step {progress.step}.")
    elif stopped_by:
        if alarm.message:
            log.warning(f"The run is failing. {alarm.message} {way_back(folder, alarm)}")
        log.info(f"Stopped by {stopped_by} at step {progress.step}, and saved. To continue:\n{_shown(command, lift)}")
    else:
        more = ["--set", f"training.num_epochs={2 * progress.epochs_done}"]
        log.info(f"Done after step {progress.step}. To train for longer:\n{_shown(command, more)}")
    return Run(folder.path, folder.last_checkpoint, best, sdr, progress.step, stopped_by, score)


def _shortfall(config: ConfigDict, progress: Progress) -> str | None:
    scores = progress.beside_start()
    if not scores or scores["best"] > scores["score"]:
        return None
    return (
        f"This fine-tune has not beaten its start. The {MonitoredMetric.of(config)} was {scores['score']:.4g} before, "
        f"and {scores['best']:.4g} at best after. Keep using the starting model, or try a lower training.lr or more "
        "songs."
    )


def _shown(command: list[str] | None, more: list[str]) -> str:
    if command is None:
        return " ".join(["  on each machine, the same torchrun command with --resume", *more])
    return command_lines([*command, *more])


def way_back(folder: RunFolder, alarm: Alarm) -> str:
    if not alarm.healthy_step:
        return "No state is worth going back to, so start again in a new --results_path."
    if state := folder.state_up_to(alarm.healthy_step):
        return f"To go back, run train with those changes, --resume_from {quote(str(state))} and a new --results_path."
    return (
        f"No state from step {alarm.healthy_step} or before is kept (see training.keep_states). To go back to the "
        f"best weights, use --start_check_point {quote(str(folder.path))} and a new --results_path."
    )


def continue_command(request: Request, wandb: WandbLog | None, by_torchrun: bool) -> list[str] | None:
    """Its words, or None where only the user knows them. The run folder holds the rest. A wandb key is left out."""
    if by_torchrun:
        return None
    config = request.config
    program = [sys.argv[0]] if Path(sys.argv[0]).name == "train.py" else ["-m", "stemsmith", "train"]
    words = [sys.executable, *program, "--resume", "--results_path", config.run.results_path]
    words += own_flags(config, request.own)
    if wandb:
        words += ["--wandb_project", wandb.project, *(["--wandb_offline"] if wandb.options.offline else [])]
        words += ["--wandb_dir", str(wandb.options.dir)] if wandb.options.dir else []
    return words
