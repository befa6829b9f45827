"""Chooses which of a run's checkpoints to average: each is kept only if the mean then scores higher."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from stemsmith.checkpoints.files import read_checkpoint, scored_in_folder
from stemsmith.config.loading import resolve_config
from stemsmith.data.index.holdout import warnings_on_test_sets
from stemsmith.data.index.songs import Song
from stemsmith.evaluation.validation import evaluate, find_songs, worker_for
from stemsmith.export.writing import average
from stemsmith.metrics.table import METRICS
from stemsmith.separation.separator import Separator
from stemsmith.tasks.choice import task_for
from stemsmith.training.validation.monitored_metric import MonitoredMetric
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log, muted
from stemsmith.utils.tables import align


def best_average(
    folder: Path, valid_path: Sequence[Path], open_model: Callable[[Path], Separator], device: str
) -> list[Path]:
    """The checkpoints to average, tried in the order of their own scores. Without songs, it takes the run's own."""
    if not folder.exists():
        raise UserError(f"There is no {folder}. Check the path.")
    files = scored_in_folder(folder) if folder.is_dir() else []
    if not files:
        raise UserError(f"--best_average needs a run folder with best checkpoints, and {folder} has none.")
    if len(files) == 1:
        log.warning(f"{folder} kept one checkpoint, so there is nothing to average. training.keep_best keeps more.")
        return files
    stored = read_checkpoint(files[0]).config
    if not (stored or {}).get("run"):
        raise UserError(
            f"--best_average needs a Stemsmith run, and {files[0]} is not from one. Name the files to average."
        )
    trained = resolve_config(stored or {})
    monitored, songs = MonitoredMetric.of(trained), _songs(trained, valid_path)
    if monitored.metric not in METRICS:
        log.warning(
            f"The run chose its checkpoints by your own metric, {monitored.metric}. The average is chosen by sdr "
            "instead."
        )
        monitored = monitored._replace(metric="sdr")

    def score(members: list[Path]) -> float:
        with muted():  # The export loads its members again, and says then what there is to say of them.
            weights, (network, config) = average((it.model, it.config) for it in map(open_model, members))
        network.load_state_dict(weights)
        workers = [worker_for(Separator(network, config, device))]
        scores = evaluate(config, workers, songs, valid_path, [monitored.metric])
        if scores["skipped"] or (figure := monitored.read(scores)) is None:
            raise UserError(f"Not every song gave a {monitored}, so averages cannot be compared. See the lines above.")
        return figure

    taken, best = files[:1], score(files[:1])
    rows = [["checkpoint", f"{monitored} if it joins the average", ""], [files[0].name, f"{best:.3f}", "taken"]]
    for file in files[1:]:
        figure = score([*taken, file])
        rows.append([file.name, f"{figure:.3f}", "taken" if figure > best else "left out"])
        if figure > best:
            taken, best = [*taken, file], figure
    outcome = f"The export is the mean of {len(taken)} of the {len(files)} checkpoints."
    if len(taken) == 1:
        outcome = "Averaging did not help, so the export is the best checkpoint alone."
    log.info(f"{align(rows)}\n\n{outcome}")
    return taken


def _songs(trained: ConfigDict, valid_path: Sequence[Path]) -> list[Song]:
    if not valid_path:
        try:
            return task_for(trained).index_songs()[1].songs
        except UserError as error:
            raise UserError(f"The run's own validation songs cannot be found, so give --valid_path. {error}") from error
    for warning in warnings_on_test_sets(resolve_config(trained, {"run.valid_path": list(map(str, valid_path))})):
        log.warning(warning)
    return find_songs(valid_path, trained, "wav")
