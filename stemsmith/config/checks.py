"""What follows from several config keys together, and the combinations that cannot work."""

from typing import Any

from ml_collections import ConfigDict

from stemsmith.models.factory import spec_for
from stemsmith.models.spec import Sections
from stemsmith.utils.errors import UserError

DEFAULT_CHUNK_SECONDS = 8
MADE_UP_REVERB = 8
"""The dataset type."""
SELF = "self"
"""As `--teacher`, it asks for self-training."""

_WITH_A_START = ("source_stems", "checkpoint_exclude_prefixes", "train_lora_peft", "train_lora_loralib")
_COMPANIONS = {
    **dict.fromkeys((*_WITH_A_START, "lora_checkpoint_peft"), "start_check_point"),
    **dict.fromkeys(("unlabelled_path", "unlabelled_share", "teacher_config_path"), "teacher"),
    **dict.fromkeys(("remix_unlabelled", "drop_doubtful", "self_training_rounds"), "teacher"),
    "teacher": "unlabelled_path",
}


def complete(config: Sections) -> None:
    """Fill in the keys that are derived from others, then check the whole."""
    _settle_stems(config["training"])
    spec_for(config["training"]["model_type"]).settle(config)
    _settle_input(config["training"], config["run"], config["reverb"])
    _settle_audio(config["audio"], config["inference"])
    if config["augmentations"]["loudness_min"] > config["augmentations"]["loudness_max"]:
        raise UserError("augmentations.loudness_min is above augmentations.loudness_max. Swap them.")


def _settle_stems(training: dict[str, Any]) -> None:
    instruments, target = training["instruments"], training["target_instrument"]
    by_folded_name = {name.casefold(): name for name in instruments}
    if len(by_folded_name) < len(instruments):
        raise UserError(f"training.instruments names a stem twice: {instruments}. List each once.")
    if any("," in name for name in instruments):
        raise UserError(f"training.instruments has a comma inside a name. Write [{', '.join(instruments)}].")
    for name in training["stem_files"] or ():
        if name.casefold() not in by_folded_name:
            raise UserError(
                f"training.stem_files has {name}, which is not in training.instruments ({', '.join(instruments)})."
            )
    if target is not None:
        if target.casefold() not in by_folded_name:
            raise UserError(
                f"training.target_instrument is {target}, which is not in training.instruments "
                f"({', '.join(instruments)}). Choose one of those, or null for all."
            )
        training["target_instrument"] = by_folded_name[target.casefold()]


def _settle_input(training: dict[str, Any], run: dict[str, Any], reverb: dict[str, Any]) -> None:
    instruments, given = training["instruments"], training["input"]
    if given and given.casefold() in (name.casefold() for name in instruments):
        raise UserError(
            f"training.input is {given}, which is also in training.instruments. List there only what the model should "
            "output."
        )
    if not run["data_path"]:  # a trained model comes without its `run` section, and validation must still know
        reverb["enable"] = (reverb["enable"] or run["dataset_type"] == MADE_UP_REVERB) and not given
    elif given and run["dataset_type"] == MADE_UP_REVERB:
        raise UserError("--dataset_type 8 makes the input itself, so it takes no training.input. Leave one out.")
    else:
        reverb["enable"] = run["dataset_type"] == MADE_UP_REVERB
    if reverb["enable"] and len(instruments) > 1 and not training["target_instrument"]:
        raise UserError(
            f"--dataset_type 8 has one target, the dry sum, but training.instruments lists {len(instruments)}. "
            'Name that sum: --set "training.instruments=[dry]".'
        )


def _settle_audio(audio: dict[str, Any], inference: dict[str, Any]) -> None:
    audio["num_channels"] = audio["num_channels"] or 2
    audio["sample_rate"] = audio["sample_rate"] or 44100
    audio["chunk_size"] = audio["chunk_size"] or inference["chunk_size"] or DEFAULT_CHUNK_SECONDS * audio["sample_rate"]
    for key, size in ("audio", audio["chunk_size"]), ("inference", inference["chunk_size"]):
        if size is not None and size < max(audio["sample_rate"] // 100, inference["num_overlap"]):
            raise UserError(
                f"{key}.chunk_size is {size}, which is under 10 ms or below inference.num_overlap. "
                f"It counts samples: one second is {audio['sample_rate']}."
            )


def check_flags(config: ConfigDict, needs_folder: bool) -> None:
    """Only training checks the `run` section, as a model separates whatever that holds."""
    run = config.run
    needed = [
        "valid_path" if (run.unlabelled_path or run.own_dataset) and not run.data_path else "data_path",
        *["results_path"] * needs_folder,
    ]
    if missing := [f"--{key}" for key in needed if not run[key]]:
        raise UserError(f"Training needs {' and '.join(missing)}.")
    for flag, other in _COMPANIONS.items():
        if run[flag] is not None and run[flag] is not False and not run[other]:
            raise UserError(f"--{flag} needs --{other} too.")
    if run.own_dataset:
        _check_own_dataset(config)
    if run.teacher:
        _check_teacher(config)
    if run.unlabelled_share is not None and run.unlabelled_share < 1 and not (run.data_path or run.own_dataset):
        raise UserError("An --unlabelled_share below 1 needs labelled songs. Give --data_path, or leave it out.")
    if run.lora_checkpoint_peft:
        goes_on = run.train_lora_peft or run.train_lora_loralib
        settled = ["source_stems", "checkpoint_exclude_prefixes", *(["freeze_layers"] if goes_on else [])]
        if clash := next((flag for flag in settled if run[flag]), None):
            raise UserError(f"--{clash} cannot change the adapter that --lora_checkpoint_peft gives. Leave one out.")


def is_self_taught(config: ConfigDict) -> bool:
    return config.run.teacher == SELF


def remixes_unlabelled(config: ConfigDict) -> bool:
    """Unless it is set, self-training remixes its teacher's stems and distillation does not."""
    return is_self_taught(config) if config.run.remix_unlabelled is None else config.run.remix_unlabelled


def _check_teacher(config: ConfigDict) -> None:
    run, is_self = config.run, is_self_taught(config)
    if is_self and not (run.data_path or run.own_dataset):
        raise UserError("--teacher self first trains on labelled songs. Give them as --data_path.")
    if is_self and run.teacher_config_path:
        raise UserError("--teacher self has the run's own config. Leave out --teacher_config_path.")
    if run.self_training_rounds and not is_self:
        raise UserError(
            "--self_training_rounds is for --teacher self, because any other teacher stays the same throughout the run."
        )
    if remixes_unlabelled(config) and (config.training.input or config.reverb.enable):
        raise UserError(
            "Remixing the teacher's stems would separate each sound from its own reverb or noise. Add --set "
            "run.remix_unlabelled=false, and leave out --remix_unlabelled."
        )


def _check_own_dataset(config: ConfigDict) -> None:
    if config.run.data_path:
        raise UserError(
            "--dataset takes the place of --data_path. Leave one out. If a config or a resumed run sets that path, "
            "add --set run.data_path=null."
        )
    if (number := config.run.dataset_type) != 1:
        raise UserError(f"--dataset_type {number} is for --data_path, and not for --dataset. Leave one out.")
    if config.reverb.enable:
        raise UserError(
            "The reverb section is for --dataset_type 8, and not for --dataset. Add --set reverb.enable=false, and use "
            "degradations.reverb."
        )
