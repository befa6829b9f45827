"""`stemsmith check --vram`: a step's peak by part, and the settings under which it fits."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache

from ml_collections import ConfigDict
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException

from stemsmith.models.spec import RECOMPUTE
from stemsmith.training.memory.estimate import Estimator
from stemsmith.utils.errors import UserError, counted
from stemsmith.utils.log import log
from stemsmith.utils.own_code import OwnCode
from stemsmith.utils.tables import align

GIB = 2**30
_CONTEXT, _GAPS = 0.75, 0.1  # GiB for CUDA and its libraries, and a share for gaps between tensors


def card_for(peak: float) -> float:
    """In GiB, from bytes."""
    return peak / GIB * (1 + _GAPS) + _CONTEXT


def check_memory(config: ConfigDict, own: OwnCode, vram: float) -> None:
    settings = config.training
    size = min(settings.micro_batch_size or settings.batch_size, settings.batch_size)
    try:
        estimator = Estimator(config, own)
        parts = estimator.parts(size)
    except (DataDependentOutputException, DynamicOutputShapeException) as error:
        raise UserError(
            f"This network's memory cannot be estimated, as its work depends on values ({error}). "
            "Run stemsmith check on the GPU, without --vram."
        ) from error
    peak, seconds = sum(parts.values()), config.audio.chunk_size / config.audio.sample_rate
    each = f", on each of {estimator.ranks} GPUs" if estimator.ranks > 1 else ""
    chunks = f"{counted(size, 'chunk')} of {seconds:.1f} s"
    log.info(f"A step of {settings.model_type} in {estimator.precision}, with {chunks} in a pass{each}:\n")
    rows = parts | {"peak": peak, "with CUDA's overhead": card_for(peak) * GIB}
    log.info(align([[name, f"{it / GIB:.2f} GiB"] for name, it in rows.items()]))
    log.info(
        "\nThis is counted from the tensors' shapes. On a CPU, it came within 10% of real steps for RoFormers and "
        "the conformer. It has not been compared with a real GPU, which `stemsmith selftest` does."
    )
    if own.task or own.losses:
        log.info("Your own task and losses are not counted. The default loss stands in for them.")
    if card_for(peak) <= vram:
        log.info(f"It fits {vram:g} GB as it is.")
    else:
        log.info(f"It does not fit {vram:g} GB as it is. {_remedy(estimator, config, size, peak, vram)}")


def _remedy(estimator: Estimator, config: ConfigDict, size: int, peak: int, vram: float) -> str:
    """In the order in which a run gives way."""
    recomputing = ""
    need = _needs(estimator, {size: peak})
    if need(1) > vram and estimator.can_recompute:
        estimator.start_recomputing()
        need, recomputing, size = _needs(estimator, {}), f" model.{RECOMPUTE}=true", config.training.batch_size + 1
    if need(1) > vram:
        raise UserError(
            f"No setting fits this step into {vram:g} GB: even one chunk a pass needs {need(1):.1f}. Lower "
            "audio.chunk_size, or train less of the model, with --train_lora_peft or --freeze_layers."
        )
    best = 1 + bisect_right(range(2, size), vram, key=need)
    by_itself = (
        ""
        if config.training.micro_batch_size
        else "\nIf you leave training.micro_batch_size unset, the run finds this size by itself."
    )
    return f"It needs {need(best):.1f} GB with\n  --set training.micro_batch_size={best}{recomputing}{by_itself}"


def _needs(estimator: Estimator, known: dict[int, int]) -> Callable[[int], float]:
    return cache(lambda size: card_for(known.get(size) or sum(estimator.parts(size).values())))
