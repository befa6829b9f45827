"""The one figure that picks the best checkpoint, and steers the plateau and the early stop."""

from typing import NamedTuple

from ml_collections import ConfigDict

from stemsmith.config.stems import output_stems
from stemsmith.evaluation.scores import Averages
from stemsmith.utils.errors import UserError


class MonitoredMetric(NamedTuple):
    metric: str = "sdr"
    stem: str | None = None
    """None for the mean over stems."""

    @classmethod
    def of(cls, config: ConfigDict) -> "MonitoredMetric":
        stems, asked = {name.casefold(): name for name in output_stems(config)}, config.run.stem_for_scheduler
        if asked and asked.casefold() not in stems:
            raise UserError(
                f"--stem_for_scheduler is {asked}, which the model does not output. Use one of "
                f"{', '.join(stems.values())}, or leave it out for their mean."
            )
        return cls(config.run.metric_for_scheduler, stems[asked.casefold()] if asked else None)

    def read(self, scores: Averages) -> float | None:
        return (scores["stems"][self.stem] if self.stem else scores["mean"]).get(self.metric)

    def __str__(self) -> str:
        return f"{self.stem or 'mean'} {self.metric}"
