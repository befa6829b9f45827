"""A model's stems, and its remainder: the input less the vocals, or less its first stem if it gives no vocals."""

from collections.abc import Sequence

from ml_collections import ConfigDict

from stemsmith.config.stem_meanings import VOCALS, ModelStems, usual_name
from stemsmith.data.effects.table import DEGRADATION_EFFECTS
from stemsmith.models.factory import spec_for


def lead_stem(config: ConfigDict) -> str:
    """The one that is taken from the input."""
    stems = output_stems(config)
    return next((name for name in stems if usual_name(name) == VOCALS), stems[0])


def remainder_name(config: ConfigDict) -> str:
    """Never the name of one of the model's own stems."""
    lead, taken = lead_stem(config), {name.casefold() for name in output_stems(config)}
    others = [name for name in config.training.instruments if name != lead]
    fitting = others if len(others) == 1 and lead.casefold() != VOCALS else []
    fitting += ["instrumental", "rest"] if usual_name(lead) == VOCALS else []
    if is_restorer(config) and not others:
        fitting = ["residual"]
    names = (*fitting, f"no_{lead}", f"not {' '.join(output_stems(config))}")
    return next(name for name in names if name.casefold() not in taken)


def model_stems(config: ConfigDict, outputs: Sequence[str] | None = None) -> ModelStems:
    """`outputs` are those of a separator that gives other stems than its config says."""
    outputs, lead = output_stems(config) if outputs is None else outputs, lead_stem(config)
    return ModelStems(outputs, config.training.instruments, (remainder_name(config), lead) if lead in outputs else None)


def output_stems(config: ConfigDict) -> list[str]:
    """The stems that the model puts out, in order."""
    target = config.training.target_instrument
    return [target] if target else list(config.training.instruments)


def degradations_on(config: ConfigDict) -> list[str]:
    return [name for name in DEGRADATION_EFFECTS if config.degradations[name]]


def is_restorer(config: ConfigDict) -> bool:
    """Its input is a damaged version of its one output, recorded or made from clean audio, and not a sum of stems."""
    if config.training.input or config.reverb.enable:
        return len(output_stems(config)) == 1
    return len(config.training.instruments) == 1 and bool(degradations_on(config))


def network_stems(config: ConfigDict) -> list[str]:
    """The stems that it has weights for, in order."""
    has_all = spec_for(config.training.model_type).builds_every_instrument
    return list(config.training.instruments) if has_all else output_stems(config)
