"""The TensorBoard dashboard, an extra."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from stemsmith.training.logging.monitor import Clips
from stemsmith.utils.errors import UserError


class TensorBoardLog:
    name = "TensorBoard"

    def __init__(self, run_folder: Path) -> None:
        if find_spec("tensorboard") is None:
            raise UserError('--tensorboard needs an extra. In the checkout, run pip install -e ".[tensorboard]".')
        self.folder = run_folder / "tensorboard"

    def open(self, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(str(self.folder), purge_step=step + 1)  # hides what a killed job logged later

    def log(self, step: int, values: Mapping[str, float], clips: Clips) -> None:
        for name, value in values.items():
            self.writer.add_scalar(name, value, step)
        for name, (clip, rate) in clips.items():
            self.writer.add_audio(f"audio/{name}", clip.mean(axis=0).clip(-1, 1), step, rate)

    def alert(self, step: int, text: str) -> None:
        self.writer.add_text("alarm", f"    {text}", step)  # indented, so that Markdown leaves it as it is

    def close(self, failed: bool) -> None:
        self.writer.close()
