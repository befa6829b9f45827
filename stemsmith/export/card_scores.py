"""The scores on a model card, with what they were measured on. Songs' and folders' names stay private."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stemsmith.checkpoints.files import read_checkpoint
from stemsmith.checkpoints.identity import Identity
from stemsmith.config.loading import resolve_config
from stemsmith.config.stems import output_stems
from stemsmith.evaluation.runs import is_run, read_run
from stemsmith.utils.errors import UserError, counted
from stemsmith.utils.log import muted


class CardScores(NamedTuple):
    stems: dict[str, dict[str, float | None]]
    """By stem, then by metric."""
    songs: str
    """Completes "Measured on"."""
    test_set: str | None


def from_report(report: Path, test_set: str | None) -> CardScores:
    file = report / "scores.json" if report.is_dir() else report
    try:
        scores = json.loads(file.read_bytes())
        stems = {
            str(stem): {str(metric): None if value is None else float(value) for metric, value in metrics.items()}
            for stem, metrics in scores["stems"].items()
        }
        songs = counted(len(scores["songs"]), "song")
        degraded = f", degraded by {', '.join(effects)}" if (effects := scores.get("degradations")) else ""
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(
            f"Cannot read scores from {file}. Give --scores a folder that valid.py --report wrote."
        ) from error
    return CardScores(stems, (f"{test_set} ({songs})" if test_set else songs) + degraded, test_set)


def from_run(location: Path, test_set: str | None) -> CardScores | None:
    """What a run's validation gave this checkpoint. None for any other weights."""
    folder = next((place for place in (location, location.parent) if is_run(place)), None)
    with suppress(UserError), muted():  # The export itself says what is wrong with a checkpoint.
        if folder is None or not (checkpoint := read_checkpoint(location)).config:
            return None
        run, identity = read_run(folder, folder.name), Identity.of(checkpoint)
        step, weights, config = identity.step or 0, identity.weights or "raw", resolve_config(checkpoint.config or {})
        sdrs = {stem: run.history.scores(f"sdr/{stem}", weights).get(step) for stem in output_stems(config)}
        count = len(run.history.marks.get(step, {}).get("songs", ()))
        validated = counted(count, "validation song") if count else "its validation songs"
        songs = f"{test_set} ({validated})" if test_set else f"the author's own data ({validated})"
        songs += f", {seconds:g} s of each" if (seconds := config.training.valid_max_seconds) else ""
        songs += f", degraded by {', '.join(run.degradations)}" if run.degradations else ""
        if any(sdr is not None for sdr in sdrs.values()):
            remark = ". These songs also chose the checkpoint, so the scores are a little optimistic"
            return CardScores({stem: {"sdr": sdr} for stem, sdr in sdrs.items()}, songs + remark, test_set)
    return None
