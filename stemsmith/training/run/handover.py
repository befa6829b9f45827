"""Makes room in a run folder for its next stage. The folder itself always holds the current stage, as a plain run.

The next stage's config is written first, under another name. From then on the handover counts as begun, and whoever
finds that file finishes it. So a kill at any moment loses nothing.
"""

from pathlib import Path

from ml_collections import ConfigDict

from stemsmith.config.stages import next_stage, stage_folder
from stemsmith.config.yaml_text import dump_yaml, read_yaml
from stemsmith.utils.fields import plain
from stemsmith.utils.files import make_output_folder, write_text
from stemsmith.utils.lock import lock_folder

NEXT_CONFIG = "next_stage.yaml"
_OF_A_STAGE = (
    *("last_*.ckpt", "model_*.ckpt", "state_*.ckpt", "*.ckpt_lora_", "superseded", "partial", "bad_batches"),
    *("tensorboard", "metrics.jsonl", "train.log", "config.yaml"),
)


def hand_over(folder: Path, config: ConfigDict, weights: Path) -> ConfigDict:
    """Returns the next stage's config, which starts from `weights` in their new place."""
    following = next_stage(config)
    following.run.start_check_point = str(folder.absolute() / stage_folder(config.run.stage) / weights.name)
    write_text(folder / NEXT_CONFIG, dump_yaml(plain(following)))
    finish_handover(folder)
    return following


def finish_handover(folder: Path) -> None:
    if not (folder / NEXT_CONFIG).is_file():
        return
    with lock_folder(folder):
        place = make_output_folder(folder / stage_folder(read_yaml(folder / NEXT_CONFIG)["run"]["stage"] - 1))
        for pattern in _OF_A_STAGE:
            for path in sorted(folder.glob(pattern)):
                path.replace(place / path.name)
        (folder / NEXT_CONFIG).replace(folder / "config.yaml")
