"""The page of config keys."""

from collections.abc import Iterator, Mapping

from docs.generate.fields import key_table
from docs.generate.markdown import as_code, table
from stemsmith.checkpoints.lora import options as lora
from stemsmith.config.schema import SECTIONS
from stemsmith.data.effects.table import DEGRADATION_EFFECTS, MASTERING, MIXTURE_EFFECTS, STEM_EFFECTS, Effect
from stemsmith.published import catalogue
from stemsmith.utils.fields import Field


def page() -> Iterator[str]:
    yield "# Config keys"
    yield (
        "A key that is absent, `null` or `None` takes its default. Where no default is given, the key is off or "
        "follows from others. [Model options](model-options.md) has the `model` section, and [Configs](config.md) has "
        "the rules, the optimizers and the schedules."
    )
    for name in "audio", "training", "inference":
        yield from _section(name)
    yield from _section("augmentations")
    yield "### Effects on a stem"
    yield (
        "These keys go under `augmentations.all` or `augmentations.<stem>`. An effect's key is its probability, which "
        "is 0 by default. Each of its values is drawn uniformly from a range, whose two keys have `min` and `max` in "
        "place of `*`. The effects run in this order."
    )
    yield _effect_table(STEM_EFFECTS)
    yield "### Effects on the mixture"
    yield "These keys go directly under `augmentations`."
    yield _effect_table(MIXTURE_EFFECTS | MASTERING)
    yield "## `degradations`"
    yield (
        "These make a [restorer's](../how-to/restoration.md) input. Their keys work like [an "
        "effect's](#effects-on-a-stem)."
    )
    yield _effect_table(DEGRADATION_EFFECTS)
    yield key_table(_described("degradations"))
    yield from _section("reverb", "This section is for [dataset type 8](../how-to/restoration.md#dataset-type-8).")
    yield "## `lora`"
    yield "These are the options of peft that [LoRA](fine-tuning.md#lora) accepts."
    yield key_table(lora.FIELDS)
    yield "## `run`"
    yield "Each [flag of `train`](commands.md#train) with one of these names sets that key:"
    yield as_code(key for key, field in SECTIONS["run"].fields.items() if not field.help) + "."
    yield "The run sets these itself:"
    yield key_table(_described("run"))
    yield "## A catalogue's entry"
    yield "These keys describe a [published model](../how-to/published-models.md#your-own-entries), not a run."
    yield key_table(catalogue.FIELDS)


def _section(name: str, *introduction: str) -> Iterator[str]:
    yield f"## `{name}`"
    yield from introduction
    yield key_table(_described(name))
    if ignored := SECTIONS[name].dead:
        yield f"These keys of MSST's configs are accepted and ignored: {as_code(ignored)}."


def _described(section: str) -> dict[str, Field]:
    """A key without help belongs to an effect or a flag, which describes it."""
    fields = {**SECTIONS[section].fields, **SECTIONS[section].deferred}
    return {key: field for key, field in fields.items() if field.help}


def _effect_table(effects: Mapping[str, Effect]) -> str:
    rows = []
    for name, effect in effects.items():
        ranges = (f"`{name}_{pattern}` {limits.low:g} to {limits.high:g}" for pattern, limits in effect.ranges.items())
        extra = f" It needs the extra `{effect.extra}`." if effect.extra else ""
        rows.append([f"`{name}`", ", ".join(ranges), effect.help + extra])
    return table(["effect", "ranges and their defaults", "what it does"], rows)
