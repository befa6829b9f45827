"""The properties of the sections that the tables of effects declare, and when their keys have no effect."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ml_collections import ConfigDict

from stemsmith.config.stems import degradations_on, output_stems
from stemsmith.data.effects import table
from stemsmith.utils.fields import SETTING, Properties, Section


def _of_the_input(section: Section, is_on: Callable[[ConfigDict], object]) -> Section:
    """Such a section makes the input for validation too. Without its sound files, made-up ones serve."""
    shared = Properties(affects="scores", resume="free", export=is_on)
    return replace(section, shared={"*_paths": replace(shared, locates="input"), "*": shared})


AUGMENTATIONS = replace(table.AUGMENTATIONS, shared={"mixup*": replace(SETTING, needs=("remixing",)), "*": SETTING})
DEGRADATIONS = _of_the_input(table.DEGRADATIONS, degradations_on)
REVERB = _of_the_input(table.REVERB, lambda config: config.reverb.enable)


def only_sums_dry_files(config: ConfigDict) -> bool:
    """Whether no example is made of stems."""
    return config.reverb.enable and not config.run.teacher


def unused_effect_settings(config: ConfigDict) -> Iterator[tuple[str, str]]:
    """Globs of the keys that do nothing, with spaces between, and the reason."""
    augmentations, degradations, reverb = config.augmentations, config.degradations, config.reverb
    first, has_gains = output_stems(config)[0], augmentations.loudness or augmentations.get("mixup")
    others = (f"augmentations.{name.replace(' ', '?')}.*" for name in config.training.instruments if name != first)
    of_stems, of_a_stem = "augmentations.loudness* augmentations.*.*", table.STEM_AUGMENTATIONS
    switched = [  # The user's own effects act without the switch.
        *(f"augmentations.{key}" for key in augmentations if AUGMENTATIONS.knows(key) and key != "own_effects"),
        *(f"augmentations.*.{key}" for key in (*of_a_stem.fields, *of_a_stem.deferred, *of_a_stem.kept)),
    ]
    rules = (
        (config.training.input, "augmentations.mixup*", "pairs are never remixed"),
        (config.training.input, " ".join(others), f"all of a pair is augmented as {first} is"),
        *(
            (not degradations[name], f"degradations.{name}_*", f"degradations.{name} is 0")
            for name in DEGRADATIONS.fields
        ),
        (degradations.get("reverb_paths"), "degradations.reverb_seconds_*", "only for made-up reverb"),
        (not reverb.enable, "reverb.*", "only for --dataset_type 8"),
        (not reverb.get("ir_paths"), "reverb.ir_* reverb.method_weights.ir", "there are no reverb.ir_paths"),
        (reverb.get("stem_loudness") is False, "reverb.stem_loudness_*", "reverb.stem_loudness is off"),
        (only_sums_dry_files(config), of_stems, "--dataset_type 8 uses the reverb section instead"),
        (not augmentations.enable, " ".join(switched), "augmentations.enable is off"),
        (not augmentations.get("mixup"), "augmentations.mixup_*", "augmentations.mixup is off"),
        (
            not augmentations.get("mastering"),
            "augmentations.mastering_m??_lufs augmentations.mastering_release_*",
            "augmentations.mastering is 0",
        ),
        (not has_gains, "augmentations.loudness_*", "augmentations.loudness is off"),
        (not augmentations.get("chunk_size_augm"), "augmentations.chunk_size_m*", "chunk_size_augm is off"),
        (True, "augmentations.*_backend", "one MP3 encoder serves all"),
    )
    yield from ((keys, reason) for applies, keys, reason in rules if applies)


def without_own_effects(augmentations: Mapping[str, Any]) -> dict[str, Any]:
    """For an export, as whoever gets it lacks their code."""
    kept = {}
    for name, value in augmentations.items():
        if isinstance(value, dict):
            kept[name] = {key: value[key] for key in value if table.STEM_AUGMENTATIONS.knows(key)}
        elif AUGMENTATIONS.knows(name) and name != "own_effects":
            kept[name] = value
    return kept


def validation_effects(settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By each effect that a run's validation songs go through, those of its dotted `settings` that shape it."""
    if settings.get("training.input"):
        return {}
    prefixes = {"reverb on stems": "reverb."} if settings.get("reverb.enable") else {}
    prefixes |= {name: f"degradations.{name}" for name in DEGRADATIONS.fields if settings.get(f"degradations.{name}")}
    return {
        name: {key: value for key, value in settings.items() if key.startswith(prefix) and value is not None}
        for name, prefix in prefixes.items()
    }
