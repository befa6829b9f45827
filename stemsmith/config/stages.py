"""A config with `training.stages` describes several runs, each of which starts from the one before.

The rounds of self-training are further stages, after those.
"""

from collections.abc import Iterator

from ml_collections import ConfigDict

from stemsmith.config.checks import is_self_taught
from stemsmith.config.loading import resolve_config
from stemsmith.config.schema import RUN
from stemsmith.utils.errors import UserError
from stemsmith.utils.fields import plain
from stemsmith.utils.log import muted

_SEED_STRIDE = 2**20  # far from the seeds that people try, so that no stage repeats another run's examples
_DEFAULT_ROUNDS = 2


def stages_left(config: ConfigDict) -> int:
    rounds = (config.run.self_training_rounds or _DEFAULT_ROUNDS) if is_self_taught(config) else 0
    return len(config.training.stages or ()) + max(0, rounds - config.run.self_training_round)


def stage_folder(stage: int) -> str:
    """Where a finished stage lies in its run's folder."""
    return f"stage_{stage}"


def next_stage(config: ConfigDict) -> ConfigDict:
    """With the first of `training.stages` applied, and without what only a run's very start reads."""
    # A round keeps its start as a checkpoint, so the next teacher is never worse than this one.
    next_round = {"run.self_training_round": config.run.self_training_round + 1, "run.pre_valid": True}
    changes, *later = plain(config.training.stages) or [next_round]
    stage = config.run.stage + 1
    run = {f"run.{key}": None for key, field in RUN.fields.items() if field.resume == "ignored"}
    run |= {"run.stage": stage, "run.seed": (config.run.seed + _SEED_STRIDE) % 2**32}
    try:
        with muted():
            return resolve_config(config, run | changes | {"training.stages": later or None})
    except UserError as error:
        raise UserError(f"In training.stages, stage {stage}: {error}") from None


def stages_of(config: ConfigDict) -> Iterator[ConfigDict]:
    """This one, and all that follow."""
    yield config
    while stages_left(config):
        yield (config := next_stage(config))


def first_seed(seed: int, stage: int) -> int:
    """The seed that the user gave, from that of a later stage."""
    return (seed - (stage - 1) * _SEED_STRIDE) % 2**32
