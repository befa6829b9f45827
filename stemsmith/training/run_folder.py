"""The files of one run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from torch import nn

from stemsmith.training.state import Validation
from stemsmith.utils.checkpoint import best_name, last_name, write_checkpoint
from stemsmith.utils.config import plain
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.files import make_output_folder, write_text
from stemsmith.utils.yaml_text import dump_yaml


class RunFolder:
    def __init__(self, config: ConfigDict) -> None:
        self.config = config
        self.path = Path(config.run.results_path).expanduser()
        self.config_file = self.path / "config.yaml"
        self.log_file = self.path / "train.log"
        self.metrics_file = self.path / "metrics.jsonl"
        self.last_checkpoint = self.path / last_name(config.training.model_type)

    def refuse_if_taken(self) -> None:
        """A start that failed before its first checkpoint leaves only logs, and may be repeated."""
        at_risk = [*self.path.glob("last_*.ckpt"), *self.path.glob("model_*.ckpt")]
        if not self.log_file.exists():
            at_risk += [file for file in (self.config_file, self.metrics_file) if file.exists()]
        if at_risk:
            raise UserError(
                f"{self.path} already holds {some_of(file.name for file in at_risk)}, which a new run would "
                "overwrite. Choose another --results_path."
            )

    def create(self) -> None:
        make_output_folder(self.path)
        write_text(self.log_file, "")
        write_text(self.metrics_file, "")
        write_text(self.config_file, dump_yaml(plain(self.config)))

    def best_checkpoint(self, record: Validation) -> Path:
        return self.path / best_name(self.config.training.model_type, record["epoch"], record["sdr"])

    def save_best(self, model: nn.Module, records: Sequence[Validation]) -> Path:
        """Save the weights behind the newest record, then delete this run's records beyond the best few."""
        path = self.best_checkpoint(records[-1])
        write_checkpoint(path, self.config, model.state_dict(), validation=records[-1])
        for record in records[: -self.config.training.keep_best]:
            self.best_checkpoint(record).unlink(missing_ok=True)
        return path

    def save_last(self, model: nn.Module, parts: Mapping[str, Any]) -> None:
        state = {name: part.state_dict() for name, part in parts.items()}
        write_checkpoint(self.last_checkpoint, self.config, model.state_dict(), training_state=state)
