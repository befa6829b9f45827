"""The config that a job runs with: from its flags, its start checkpoint, or the run that it resumes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from stemsmith.utils.config import ConfigSource, read_config, resolve_config
from stemsmith.utils.errors import UserError
from stemsmith.utils.schema import RUN


def run_config(
    source: ConfigSource | None, overrides: Mapping[str, Any], model_type: str | None, resume: bool
) -> ConfigDict:
    """Imports torch only where it has to read a checkpoint."""
    given = None if source is None else read_config(source)
    in_config = given["run"] if given and isinstance(given.get("run"), dict) else {}
    results_path, start = (
        overrides.get(f"run.{key}") or in_config.get(key) for key in ("results_path", "start_check_point")
    )

    if resume and results_path and (earlier := _earlier_config(Path(str(results_path)).expanduser())):
        # A flag that is not given again keeps its value.
        inherited = {
            f"run.{key}": value
            for key, value in (earlier.get("run") or {}).items()
            if key in RUN.fields and in_config.get(key) in (None, RUN.fields[key].default)
        }
        hint = (earlier.get("training") or {}).get("model_type")
        config = resolve_config(given or earlier, {**inherited, **overrides}, model_type, hint)
    elif start:
        from stemsmith.separation.loading import config_for
        from stemsmith.utils.checkpoint import read_checkpoint

        config = config_for(read_checkpoint(str(start)), given, model_type, overrides)
    elif given:
        config = resolve_config(given, overrides, model_type)
    else:
        no_run = f"There is no run to resume in {results_path or '--results_path'}. " if resume else ""
        raise UserError(f"{no_run}A new run needs --config_path: a YAML file, or a recipe such as bs_roformer_small.")

    if missing := [f"--{key}" for key in ("data_path", "valid_path", "results_path") if not config.run[key]]:
        raise UserError(f"Training needs {' and '.join(missing)}.")
    return config


def _earlier_config(folder: Path) -> dict[str, Any] | None:
    """The folder's own file comes first, as the user may have edited it."""
    if (folder / "config.yaml").is_file() and (folder / "train.log").is_file():
        return read_config(folder / "config.yaml")
    for last in sorted(folder.glob("last_*.ckpt")):
        from stemsmith.utils.checkpoint import read_checkpoint

        return read_checkpoint(last).config
    return None
