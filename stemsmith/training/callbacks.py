"""A Python caller's view of a running job, and its way to stop it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stemsmith.evaluation.scores import Scores
    from stemsmith.training.validation.validator import ValidationResult

CALLBACK = "callback"
"""`Run.stopped_by`, where one stopped the run."""


class Callback:
    """Watches a training run, and can stop it. Override either method, and pass an instance in `train`'s `callbacks`.

    If a method returns True, the run is saved and stops. If it raises an exception, the run is saved too. With several
    processes, the methods are called on the main rank only, and all ranks stop at the same step.
    """

    def on_log(self, step: int, values: Mapping[str, float | None]) -> bool | None:
        """Called after each row of `metrics.jsonl`. `values` holds that row's figures, such as `train/loss`."""
        return None

    def on_validation(self, step: int, score: float, scores: "Scores") -> bool | None:
        """Called after each full validation, and not after a partial one.

        `score` is the figure that picks the best checkpoint, and `scores` is a dict laid out like `scores.json`.
        """
        return None


def call_all(
    callbacks: Sequence[Callback], step: int, values: Mapping[str, float | None], result: "ValidationResult | None"
) -> bool:
    """Whether any asks to stop. All hear of the step even so."""
    answers = [it.on_log(step, values) for it in callbacks]
    if result:
        answers += [it.on_validation(step, result.score, result.scores[result.winner]) for it in callbacks]
    return any(answers)
