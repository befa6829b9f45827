"""What a run is about to do, in a few lines."""

from collections.abc import Iterator

from ml_collections import ConfigDict
from torch import nn

from stemsmith.data.augment import unsupported
from stemsmith.data.examples import ALIGNED
from stemsmith.data.songs import SongIndex
from stemsmith.training.state import global_batch, steps_per_epoch
from stemsmith.training.trainer import Trainer
from stemsmith.utils.config import output_stems
from stemsmith.utils.devices import describe_device
from stemsmith.utils.errors import counted


def summarise_run(trainer: Trainer, weights: str, training: SongIndex, validation: SongIndex, workers: int) -> str:
    config, ranks = trainer.config, trainer.ranks.size
    settings, audio = config.training, config.audio
    mixing = "stems aligned" if config.run.dataset_type == ALIGNED else "stems remixed across songs"
    excerpt = f", cut to the middle {settings.valid_max_seconds:g} s of each" if settings.valid_max_seconds else ""
    factors = f"{settings.batch_size} x {settings.gradient_accumulation_steps} accumulated"
    factors += f" x {ranks} ranks" if ranks > 1 else ""
    epochs = f"{counted(settings.num_epochs, 'epoch')} of {counted(steps_per_epoch(config), 'step')}"
    rates = " and ".join(f"{lr:g}" for lr in dict.fromkeys(trainer.optimization.base_lrs))
    scale = trainer.schedule.plateau.scale
    plateau = "slowing on a plateau" + (f" (now at {scale:.3g} of the rate below)" if scale != 1 else "")
    chunk_seconds = audio.chunk_size / audio.sample_rate
    rows = {
        "model": f"{settings.model_type}: {', '.join(output_stems(config))}",
        "weights": weights,
        "parameters": _parameters(trainer.model),
        "device": describe_device(trainer.device) + (f", the first of {ranks} ranks" if ranks > 1 else ""),
        "precision": trainer.precision + (" with GradScaler" if trainer.scaler.is_enabled() else ""),
        "training": f"{_amount(training)}, {mixing}, {counted(workers, 'loader worker')}",
        "converted": _conversions(training, audio),
        "validation": _amount(validation) + excerpt,
        "effective batch": f"{global_batch(config, ranks)} ({factors}) chunks of {chunk_seconds:.1f} s",
        "schedule": f"{epochs}, {settings.scheduler if trainer.schedule.decay else plateau}",
        "optimizer": f"{settings.optimizer} at {rates}" + (", sharded" if trainer.optimization.sharded else ""),
        "EMA": settings.ema_momentum or "off",
        "loss": settings.loss,
        "run folder": config.run.results_path,
    }
    return "\n".join(f"{label:<17}{text}" for label, text in rows.items() if text)


def data_notes(config: ConfigDict, training: SongIndex, validation: SongIndex) -> Iterator[str]:
    yield from (f"Training songs: {note}" for note in training.notes)
    yield from (f"Validation songs: {note}" for note in validation.notes)
    if names := unsupported(config.augmentations):
        yield f"These augmentations are not supported yet, and are left out: {', '.join(names)}."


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
