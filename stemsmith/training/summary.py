"""What a run is about to do, in a few lines."""

from ml_collections import ConfigDict
from torch import nn

from stemsmith.data.examples import ALIGNED
from stemsmith.data.songs import SongIndex
from stemsmith.training.loop import steps_per_epoch
from stemsmith.training.trainer import Trainer
from stemsmith.utils.config import output_stems
from stemsmith.utils.devices import describe_device
from stemsmith.utils.errors import counted


def summarise_run(
    config: ConfigDict, trainer: Trainer, training: SongIndex, validation: SongIndex, workers: int
) -> str:
    settings, audio = config.training, config.audio
    accumulation = settings.gradient_accumulation_steps
    mixing = "stems aligned" if config.run.dataset_type == ALIGNED else "stems remixed across songs"
    rows = {
        "model": f"{settings.model_type}: {', '.join(output_stems(config))}",
        "weights": config.run.start_check_point or "new",
        "parameters": _parameters(trainer.model),
        "device": describe_device(trainer.device),
        "precision": trainer.precision + (" with GradScaler" if trainer.scaler.is_enabled() else ""),
        "training": f"{_amount(training)}, {mixing}, {counted(workers, 'loader worker')}",
        "converted": _conversions(training, audio),
        "validation": _amount(validation),
        "effective batch": (
            f"{settings.batch_size * accumulation} ({settings.batch_size} x {accumulation} accumulated) "
            f"chunks of {audio.chunk_size / audio.sample_rate:.1f} s"
        ),
        "schedule": f"{counted(settings.num_epochs, 'epoch')} of {counted(steps_per_epoch(config), 'step')}",
        "optimizer": f"{settings.optimizer} at {settings.lr:g}, EMA {settings.ema_momentum or 'off'}",
        "loss": settings.loss,
        "run folder": config.run.results_path,
    }
    return "\n".join(f"{label:<17}{text}" for label, text in rows.items() if text)


def _parameters(model: nn.Module) -> str:
    def count(module: nn.Module) -> int:
        return sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)

    parts = ", ".join(f"{name} {count(child):,}" for name, child in model.named_children() if count(child))
    return f"{count(model):,}" + (f" ({parts})" if parts else "")


def _amount(index: SongIndex) -> str:
    minutes = index.seconds / 60
    length = f"{minutes / 60:.1f} h" if minutes >= 120 else f"{minutes:.1f} min"
    return f"{counted(len(index.songs), 'song')}, {length}"


def _conversions(index: SongIndex, audio: ConfigDict) -> str:
    files = [file for song in index.songs for file in song.stems.values()]
    counts = {
        f"{audio.sample_rate} Hz": sum(file.sample_rate != audio.sample_rate for file in files),
        "stereo" if audio.num_channels == 2 else "mono": sum(file.channels != audio.num_channels for file in files),
    }
    return ", ".join(f"{counted(count, 'file')} to {form}" for form, count in counts.items() if count)
