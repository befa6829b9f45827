"""The config that a job runs with: from its flags, its start checkpoint, or the run that it resumes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ml_collections import ConfigDict

from stemsmith.checkpoints.migrations import FIRST_SECTIONS
from stemsmith.config.checks import check_flags, is_self_taught
from stemsmith.config.loading import (
    ConfigSource,
    changed_options,
    is_recipe,
    read_config,
    recipes,
    resolve_config,
)
from stemsmith.config.schema import RUN, sections_of
from stemsmith.config.stages import first_seed, stages_of
from stemsmith.config.yaml_text import read_yaml
from stemsmith.data.dataset_types import DATASET_TYPES
from stemsmith.losses.table import LOSSES, check_loss, loss_coefs
from stemsmith.metrics.table import metrics_to_score
from stemsmith.models.factory import CUSTOM, Hint, has_own_network
from stemsmith.models.spec import FamilySpec, spec_of
from stemsmith.training.callbacks import Callback
from stemsmith.training.logging.sweep import Trial
from stemsmith.training.optim.table import OPTIMIZERS
from stemsmith.training.run.handover import NEXT_CONFIG
from stemsmith.training.run.own_parts import names_for_config, require_own_parts
from stemsmith.utils.errors import UserError, some_of
from stemsmith.utils.fields import plain
from stemsmith.utils.log import log
from stemsmith.utils.names import dotted_items
from stemsmith.utils.own_code import OwnCode

if TYPE_CHECKING:
    from stemsmith.training.logging.wandb_log import WandbOptions

_OF_THE_BASE = ("training.base_model", "training.base_licence")
_FIRST_STAGE = {"run.stage": 1, "run.self_training_round": 0}


class Request(NamedTuple):
    """A job, as the user asked for it."""

    config: ConfigDict
    resume: bool
    wandb: "WandbOptions | None"
    given: list[str]
    """The dotted keys that the user set: by a flag, or in a config to something other than the default."""
    own: OwnCode
    callbacks: Sequence[Callback] = ()


def run_request(
    source: ConfigSource | None,
    overrides: Mapping[str, Any],
    own: OwnCode,
    resume: bool,
    wandb: "WandbOptions | None" = None,
    needs_folder: bool = True,
    needs_inputs: bool = True,
    trial: Trial | None = None,
) -> Request:
    """Imports torch only where it has to read a checkpoint."""
    given = None if source is None else read_config(source)
    model_type = own.model_type or (CUSTOM if given and _describes_no_type(given, own.model) else None)
    in_config = given["run"] if given and isinstance(given.get("run"), dict) else {}
    overrides = {**names_for_config(own), **overrides, **(trial.overrides if trial else {})}
    results_path, start, adapter, state = (
        overrides.get(f"run.{key}") or in_config.get(key)
        for key in ("results_path", "start_check_point", "lora_checkpoint_peft", "resume_from")
    )
    if trial and results_path:
        results_path = overrides["run.results_path"] = trial.folder(str(results_path))
    if state and needs_folder:
        _require_new_folder(Path(str(state)).expanduser(), results_path)

    earlier = _earlier_config(Path(str(results_path)).expanduser()) if resume and results_path else None
    if state and not earlier:
        earlier = _config_to_branch(str(state))
    if earlier:
        # A flag that is not given again keeps its value.
        inherited = {
            f"run.{key}": value
            for key, value in (earlier.get("run") or {}).items()
            if key in RUN.fields and in_config.get(key) in (None, RUN.fields[key].default)
        }
        # These keys come from the start checkpoint, so a config that is given again lacks them.
        inherited |= {key: it for key, it in dotted_items(earlier) if key in _OF_THE_BASE and it}
        config = resolve_config(given or earlier, {**inherited, **overrides}, model_type, Hint.of_config(earlier))
        is_later_stage = (earlier.get("run") or {}).get("stage", 1) > 1
        if is_later_stage and config.training.stages and (given or "training.stages" in overrides):
            config = _at_stage_of(earlier, resolve_config(config, _FIRST_STAGE, model_type))
        elif source is not None and is_recipe(source) and _same_network(config, resolve_config(earlier)):
            # A recipe may have been tuned since the run began. The run goes on as it was.
            config = resolve_config(earlier, overrides, model_type)
        if is_later_stage:
            _keep_start_of_stage(config.run, earlier["run"])
    elif start:
        from stemsmith.published.lineage import record_base
        from stemsmith.published.opening import config_for, open_model

        base, _, described = open_model(str(start), adapter)
        if given is None:  # The stages that were left of the start's run are not this one's.
            overrides = {"training.stages": None} | overrides
        config = config_for(described, given, model_type, overrides)
        record_base(config, base)
        if given is None and own.task is None:
            _forget_lost_terms(config, described.config or {}, overrides)
    elif given:  # Random weights have no base, though the config of a fine-tune names one.
        config = resolve_config(given, dict.fromkeys(_OF_THE_BASE) | overrides, model_type)
    else:
        no_run = f"There is no run to resume in {results_path or '--results_path'}. " if resume else ""
        raise UserError(f"{no_run}A new run needs --config_path: a YAML file, or a recipe: {some_of(recipes())}.")

    if needs_inputs:
        check_flags(config, needs_folder)
        _check_data_flags(config.run)
    _check_sharding(config)
    if is_self_taught(config) and has_own_network(config):
        raise UserError("--teacher self needs a plain built-in network, as a teacher is given none of your own code.")
    for key, address in config.run.items():
        if RUN.fields[key].locates == "input" and isinstance(address, str) and "://" in address:
            config.run[key] = _safe_to_store(address)
    for stage in stages_of(config):  # so that a mistake in the last does not wait for days
        check_loss(stage, own.losses)
    require_own_parts(config, own)
    metrics_to_score([*(config.run.metrics or ()), config.run.metric_for_scheduler], own.metrics)
    return Request(config, resume, wandb, _given_keys(given or {}, overrides, config), own)


def _at_stage_of(earlier: Mapping[str, Any], first: ConfigDict) -> ConfigDict:
    """The command that began a run describes its first stage. Repeated, it means the stage that the run has reached."""
    run = earlier["run"]
    for config in stages_of(first):
        if config.run.stage == run["stage"]:
            config.run.seed = run["seed"]
            return config
    raise UserError(f"This run is in stage {run['stage']}, which the config lacks. Leave out --config_path to resume.")


def _keep_start_of_stage(run: ConfigDict, earlier: Mapping[str, Any]) -> None:
    """The repeated command's seed and start checkpoint were for the first stage, and this one has its own."""
    if run.seed == first_seed(earlier["seed"], earlier["stage"]):
        run.seed = earlier["seed"]
    for key, field in RUN.fields.items():
        if field.resume == "ignored":
            run[key] = earlier.get(key, field.default)


def _describes_no_type(config: Mapping[str, Any], model: Any) -> bool:
    """Whether `model=` is wholly the user's, beside a config that names no type. Its section is then theirs too."""
    if not hasattr(model, "modules") or Hint.of_config(config).model_type:
        return False
    return not any(isinstance(spec_of(module), FamilySpec) for module in model.modules())


def _require_new_folder(state: Path, results_path: object) -> None:
    if not results_path or Path(str(results_path)).expanduser().resolve() == state.parent.resolve():
        raise UserError("--resume_from leaves the original run as it is, so it needs a new --results_path.")


def _config_to_branch(state: str) -> dict[str, Any]:
    from stemsmith.training.run.branch import read_state

    config = plain(read_state(state, lazy=True).config)
    config["run"]["results_path"] = None
    return config


def _forget_lost_terms(config: ConfigDict, trained: Mapping[str, Any], overrides: Mapping[str, Any]) -> None:
    """A fine-tune takes its start's coefficients, but not the task whose terms some of them weighed."""
    if has_own_network(config) and not (trained.get("run") or {}).get("own_task"):
        return
    asked, coefs = dict(dotted_items(plain(overrides))), plain(config.training.loss_coefs) or {}
    for name in sorted(coefs.keys() - {*LOSSES, *loss_coefs(config)}):
        if (key := f"training.loss_coefs.{name}") not in asked:
            log.warning(
                f"The starting checkpoint's {key} is left out, as the code that gave that term may not be in this run."
            )
            with config.unlocked():
                del config.training.loss_coefs[name]


def _given_keys(written: dict[str, Any], overrides: Mapping[str, Any], config: ConfigDict) -> list[str]:
    sections = sections_of(config.training.model_type)
    defaults = {f"{name}.{key}": plain(it.default) for name, own in sections.items() for key, it in own.fields.items()}
    resolved = dict(dotted_items(plain(config)))
    keys = [key for key, it in dotted_items(written) if (now := resolved.get(key, it)) and now != defaults.get(key)]
    flags = (key for key, it in dotted_items(plain(overrides)) if it is not None and it is not False)
    return list(dict.fromkeys([*keys, *flags]))


def _same_network(one: ConfigDict, other: ConfigDict) -> bool:
    return one.training.model_type == other.training.model_type and not changed_options(one, other)


def _safe_to_store(address: str) -> str:
    """A URL's password or token must not reach the config, so the file that it leads to stands for it."""
    from stemsmith.published.addresses import locate
    from stemsmith.utils.downloads.http import without_secrets

    return address if without_secrets(address) == address else str(locate(address))


def _check_data_flags(run: ConfigDict) -> None:
    if run.dataset_type not in DATASET_TYPES:
        raise UserError(f"--dataset_type {run.dataset_type} is not supported. Use one of 1 to {max(DATASET_TYPES)}.")
    if run.data_weights:
        if len(run.data_weights) != len(run.data_path or ()) or not any(run.data_weights):
            raise UserError("--data_weights needs one number for each --data_path, and not all of them 0.")
        if DATASET_TYPES[run.dataset_type].every_chunk:
            raise UserError("--dataset_type 5 uses every chunk once, so it takes no --data_weights. Leave one out.")


def _check_sharding(config: ConfigDict) -> None:
    if not config.training.shard_model:
        return
    if config.run.safe_mode:
        raise UserError(
            "training.shard_model cannot work with --safe_mode: ranks exchange weights in the middle of a pass, so "
            "none can skip one. Leave one out."
        )
    if (name := config.training.optimizer) in OPTIMIZERS and not OPTIMIZERS[name].shards:
        others = ", ".join(it for it, kind in OPTIMIZERS.items() if kind.shards)
        raise UserError(
            f"training.shard_model cannot work with {name}, which needs whole tensors. Use one of {others}."
        )


def is_a_runs_config(file: Path) -> bool:
    """Whether a run wrote it into this folder. A `train.log` proves nothing, as the console may be sent there."""
    with suppress(UserError, LookupError, TypeError):
        content = read_yaml(file)
        is_here = Path(content["run"]["results_path"]).expanduser().resolve() == file.parent.resolve()
        return is_here and content.keys() >= FIRST_SECTIONS and content["run"].keys() >= {"seed", "dataset_type"}
    return False


def _earlier_config(folder: Path) -> dict[str, Any] | None:
    """The folder's own file comes first, as the user may have edited it."""
    if (folder / NEXT_CONFIG).is_file():  # A job was killed between two stages.
        return read_config(folder / NEXT_CONFIG)
    file, has_run = folder / "config.yaml", any(folder.glob("*_*.ckpt")) and (folder / "train.log").is_file()
    if file.is_file() and (has_run or is_a_runs_config(file)):
        return read_config(file)
    for last in sorted(folder.glob("last_*.ckpt")):
        from stemsmith.checkpoints.files import read_checkpoint

        return read_checkpoint(last).config
    return None
