"""What a run will cost, known before a machine is rented: its operations, the music that it hears, and its time."""

import json
import math
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from stemsmith.config.loading import global_batch, planned_ranks
from stemsmith.config.stages import stages_of
from stemsmith.models.factory import build_network
from stemsmith.models.operations import count_operations
from stemsmith.training.memory.estimate import as_trained
from stemsmith.training.progress import steps_per_epoch
from stemsmith.utils.errors import UserError, counted, duration
from stemsmith.utils.own_code import OwnCode


class Cost(NamedTuple):
    """Of one stage, over all ranks."""

    steps: int
    operations_a_step: float
    hours_a_step: float

    @property
    def operations(self) -> float:
        return self.steps * self.operations_a_step


def cost_of(config: ConfigDict, own: OwnCode | None = None) -> Cost:
    settings, audio = config.training, config.audio
    examples = global_batch(config, planned_ranks(config))
    network = as_trained(build_network(config, own), config)
    try:
        operations = count_operations(network, config, audio.chunk_size, backward=True)
    except (NotImplementedError, RuntimeError, AttributeError, TypeError) as error:  # a user's network may read values
        raise UserError(f"This network's operations cannot be counted without running it ({error}).") from error
    steps = min(settings.num_epochs * steps_per_epoch(config), settings.max_steps or math.inf)
    return Cost(int(steps), examples * operations, examples * audio.chunk_size / audio.sample_rate / 3600)


def describe_cost(config: ConfigDict, own: OwnCode, tflops: float | None) -> str:
    """`tflops` is what one device sustains."""
    stages = list(stages_of(config))
    costs, ranks = [cost_of(stage, own) for stage in stages], planned_ranks(config)
    lines = [
        (f"Stage {stage.run.stage} has {cost.steps:,} steps, and each" if len(stages) > 1 else "A step")
        + f" takes {cost.operations_a_step:.3g} floating-point operations."
        for stage, cost in zip(stages, costs, strict=True)
    ]
    operations, hours = sum(cost.operations for cost in costs), sum(cost.steps * cost.hours_a_step for cost in costs)
    steps, music = sum(cost.steps for cost in costs), f"{hours:,.0f} hours" if hours >= 10 else duration(hours * 3600)
    lines.append(f"All {steps:,} steps take {operations:.3g} operations, and hear {music} of music.")
    if tflops:
        devices = f" on each of {counted(ranks, 'device')}" if ranks > 1 else ""
        seconds = operations / (tflops * 1e12 * ranks)
        lines.append(f"At {tflops:.3g} TFLOP/s{devices}, that is {duration(seconds)}, without validation.")
    return "\n".join(lines)


def rate_in(report: Path) -> float:
    """The TFLOP/s that `selftest` measured. `report` is its file, or the folder that holds it."""
    file = report / "selftest.json" if report.is_dir() else report
    try:
        figures = [check.get("figures", {}) for check in json.loads(file.read_bytes())["checks"]]
        return next(float(found["tflops"]) for found in figures if found.get("tflops"))
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. Give the selftest.json that selftest wrote.") from error
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration):
        raise UserError(
            f"{file} holds no measured rate. Run `stemsmith selftest` on that machine, and do not skip its speed check."
        ) from None
