"""What a run is about to do, in a few lines."""

from ml_collections import ConfigDict
from torch import nn

from stemsmith.checkpoints.lora.layers import Lora
from stemsmith.config.loading import global_batch
from stemsmith.config.stages import stages_left
from stemsmith.config.stems import degradations_on, output_stems
from stemsmith.data.effects.augmenter import Augmenter
from stemsmith.data.index.songs import SongIndex
from stemsmith.losses.table import describe_loss
from stemsmith.tasks.datasets import Datasets
from stemsmith.training.finetune.first_weights import Adapters
from stemsmith.training.progress import steps_per_epoch
from stemsmith.training.trainer import Trainer
from stemsmith.utils.devices import describe_device
from stemsmith.utils.errors import counted, some_of
from stemsmith.utils.hardware import has_fast


def summarise_run(trainer: Trainer, weights: str, datasets: Datasets, workers: int, adapters: Adapters | None) -> str:
    config, ranks = trainer.config, trainer.ranks.size
    settings, audio = config.training, config.audio
    sources = dict(datasets.summary)
    sources[next(iter(sources))] += f", {counted(workers, 'loader worker')}"
    excerpt = f", cut to the middle {settings.valid_max_seconds:g} s of each" if settings.valid_max_seconds else ""
    factors = f"{settings.batch_size} x {settings.gradient_accumulation_steps} accumulated"
    factors += f" x {ranks} ranks" if ranks > 1 else ""
    passes = f", {trainer.fit.size} in a pass" if trainer.fit.size < settings.batch_size else ""
    epochs = f"{counted(settings.num_epochs, 'epoch')} of {counted(steps_per_epoch(config), 'step')}"
    rates = " and ".join(f"{lr:g}" for lr in dict.fromkeys(trainer.optimization.base_lrs))
    scale = trainer.schedule.plateau.scale
    plateau = "slowing on a plateau" + (f" (now at {scale:.3g} of the rate below)" if scale != 1 else "")
    chunk_seconds = audio.chunk_size / audio.sample_rate
    emulated = "" if has_fast(trainer.precision, trainer.device) else ", emulated here: fp32 would be faster"
    stages = config.run.stage + stages_left(config)
    rows = {
        "model": f"{settings.model_type}: {', '.join(output_stems(config))}",
        "weights": weights,
        "base": settings.base_model and f"{settings.base_model}, licence: {settings.base_licence or 'none on record'}",
        "parameters": _parameters(trainer.model) + (", sharded" if trainer.replica.shards else ""),
        "frozen": _frozen(trainer.model) if trainer.frozen else "",
        "LoRA": _adapters(adapters.lora) if adapters else "",
        "device": describe_device(trainer.device) + (f", the first of {ranks} ranks" if ranks > 1 else ""),
        "precision": trainer.precision + (" with GradScaler" if trainer.scaler.is_enabled() else "") + emulated,
        **sources,
        "converted": _conversions(datasets.training, audio),
        "augmentations": ", ".join(Augmenter(config, trainer.task.own.effects).active()),
        "degradations": ", ".join(degradations_on(config)),
        "validation": datasets.validation.amount() + excerpt,
        "effective batch": f"{global_batch(config, ranks)} ({factors}) chunks of {chunk_seconds:.1f} s" + passes,
        "schedule": f"{epochs}, {plateau if trainer.schedule.follows_plateau else settings.scheduler}",
        "stage": f"{config.run.stage} of {stages}" if stages > 1 else "",
        "optimizer": f"{settings.optimizer} at {rates}" + (", sharded" if trainer.optimization.sharded else ""),
        "EMA": settings.ema_momentum or "off",
        "loss": describe_loss(config),
        "run folder": config.run.results_path,
    }
    return "\n".join(f"{label:<17}{text}" for label, text in rows.items() if text)


def _parameters(model: nn.Module) -> str:
    def count(module: nn.Module) -> int:
        return sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)

    parts = ", ".join(f"{name} {count(child):,}" for name, child in model.named_children() if count(child))
    return f"{count(model):,}" + (f" ({parts})" if parts else "")


def _frozen(model: nn.Module) -> str:
    count = sum(parameter.numel() for parameter in model.parameters() if not parameter.requires_grad)
    return f"{count:,} more, {count / sum(it.numel() for it in model.parameters()):.1%} of all"


def _adapters(lora: Lora) -> str:
    variants = [name for key, name in (("use_dora", "DoRA"), ("use_rslora", "rsLoRA")) if lora.options[key]]
    layers = f"rank {lora.options['r']} on {counted(len(lora.targets), 'layer')}"
    return ", ".join([layers, *variants]) + (f"; in full: {some_of(lora.in_full)}" if lora.in_full else "")


def _conversions(index: SongIndex, audio: ConfigDict) -> str:
    files = [file for song in index.songs for stem in song.parts for file in stem.files]
    counts = {
        f"{audio.sample_rate} Hz": sum(file.sample_rate != audio.sample_rate for file in files),
        "stereo" if audio.num_channels == 2 else "mono": sum(file.channels != audio.num_channels for file in files),
    }
    return ", ".join(f"{counted(count, 'file')} to {form}" for form, count in counts.items() if count)
