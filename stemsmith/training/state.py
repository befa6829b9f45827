"""The parts of a run's state that torch does not keep."""

from dataclasses import asdict, dataclass, field
from typing import Any, TypedDict

import torch


class Validation(TypedDict):
    epoch: int
    step: int
    weights: str
    """`raw` or `ema`, whichever scored higher."""
    sdr: float


@dataclass
class Progress:
    step: int = 0
    next_example: int = 0
    skipped_steps: int = 0
    history: list[Validation] = field(default_factory=list)

    def records(self) -> list[Validation]:
        """The validations that beat all before them, so the best comes last."""
        records: list[Validation] = []
        for validation in self.history:
            if not records or validation["sdr"] > records[-1]["sdr"]:
                records.append(validation)
        return records

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class RandomState:
    """Torch's generators, which only dropout draws from once the model is built."""

    device: torch.device

    def state_dict(self) -> dict[str, Any]:
        state = {"cpu": torch.get_rng_state()}
        if self.device.type != "cpu":
            state[self.device.type] = torch.get_device_module(self.device).get_rng_state(self.device)
        return state
