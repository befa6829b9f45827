"""The runs that test_ranks.py inspects. Started by torchrun; one start serves them all, as starting is slow."""

import os
import resource
import shutil
import sys
from pathlib import Path

import torch
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

import stemsmith
from stemsmith.data.batches import Batch
from stemsmith.models.factory import MODEL_TYPES
from stemsmith.training.trainer import Trainer
from stemsmith.utils.distributed.ranks import join_ranks
from tests import own_parts
from tests.faults import FAULTY, faulty_config
from tests.helpers import freeze_heap, tiny_config

FAULTS = {"nan": False, "forward": True, "backward": True, "memory": True}  # whether it needs safe mode


def equivalents(songs, batch_size):
    """By name, a config and its validation songs."""

    def config(safe_mode=False, **more):
        settings = {"batch_size": batch_size, "gradient_accumulation_steps": 2, "num_epochs": 2, "num_steps": 4}
        settings |= {"loss": "default", "ema_momentum": 0.9, "grad_clip": 1, "lr": 1e-3, "log_every": 1}
        return tiny_config(audio={"chunk_size": 4096}, training=settings | more, run={"safe_mode": safe_mode})

    return {
        "ddp": (config(), songs),
        "sharded": (config(shard_optimizer=True), songs),
        "safe": (config(safe_mode=True), songs),
        "one_song": (config(), songs / "song0"),
        "muon_sharded": (config(optimizer="muon", shard_optimizer=True), songs),
        "staged": (config(num_epochs=1, stages=[{"training.lr": 5e-4}]), songs),
    }


def fine_tunings(base, plain_songs, batch_size):
    """By name, a config and its `run` options."""
    settings = {"batch_size": batch_size, "num_steps": 3, "ema_momentum": 0.9, "optimizer": "sgd"}
    config = tiny_config("bs_conformer", model={"use_torch_checkpoint": True}, training=settings)
    return {
        "lora": (config, {"start_check_point": base, "train_lora_peft": True}),
        "frozen": (config, {"start_check_point": base, "freeze_layers": ["layers"]}),
        "distilled": (tiny_config(training=settings), {"teacher": base, "unlabelled_path": plain_songs}),
    }


def with_own_parts(batch_size):
    """By name, a config and the keywords of `train`."""

    def config(**more):
        return own_parts.config_for_all(
            batch_size=batch_size, num_epochs=1, num_steps=6, **own_parts.ADVERSARIAL, **more
        )

    parts = own_parts.ALL | {"loss": [*own_parts.ALL["loss"], "adversarial_loss"]}
    return {
        "own_task": (config(), parts),
        "adversarial": (config(), parts | {"task": None}),
        "adversarial_sharded": (config(shard_model=True), parts | {"task": None}),
    }


class StopOnMain(stemsmith.Callback):
    def __init__(self, rank):
        self.rank = rank

    def on_validation(self, step, score, scores):
        return self.rank == 0


def count_exchanges():
    with join_ranks(torch.device("cpu")) as ranks:
        config, buckets = tiny_config(), []
        trainer = Trainer(stemsmith.build_model(config), config, torch.device("cpu"), ranks)

        def counting(group, bucket):
            buckets.append(bucket.index())
            return allreduce_hook(group, bucket)

        trainer.replica.forward.register_comm_hook(None, counting)
        trainer.step([Batch(it.sum(dim=1), it) for it in torch.randn(3, 1, 4, 2, 1024)])
    return buckets.count(0)


def main(songs, out, rank):
    def train(config, name, valid=songs, **options):
        freeze_heap()
        return stemsmith.train(config, songs, valid, out / name, resume=True, **options)

    def note_refusal(config, name, **options):
        try:
            train(config, name, **options)
        except stemsmith.UserError as error:
            return str(error)

    for name, (config, valid) in equivalents(songs, batch_size=2).items():
        train(config, name, valid)
    for name, (config, parts) in with_own_parts(batch_size=2).items():
        train(config, name, **parts)
    sharded, _ = equivalents(songs, batch_size=2)["sharded"]
    train(stemsmith.load_config(sharded, {"training.num_epochs": 1}), "sharded_in_two_jobs")
    if rank == 0:
        shutil.copytree(out / "sharded_in_two_jobs", out / "sharded_first_job")
    train(sharded, "sharded_in_two_jobs")

    for name, epochs in ("8bit", 2), ("8bit_in_two_jobs", 1), ("8bit_in_two_jobs", 2):
        train(stemsmith.load_config(sharded, {"training.optimizer": "adamw8bit", "training.num_epochs": epochs}), name)

    for name in MODEL_TYPES:
        settings = {"num_steps": 16, "batch_size": 1, "lr": 1e-2, "ema_momentum": 0.9}
        config = tiny_config(name, model={"use_torch_checkpoint": "conformer" in name}, training=settings)
        train(config, name, pre_valid=True)
    (out / "exchanges").write_text(str(count_exchanges()))

    base = out / "bs_conformer/last_bs_conformer.ckpt"
    for name, (config, options) in fine_tunings(base, out / "plain", batch_size=1).items():
        train(config, name, **options)

    for kind, safe_mode in FAULTS.items():
        os.environ["FAULT"] = f"{kind}:1:3"
        train(faulty_config(log_every=4), f"fault_{kind}", model_type=FAULTY, safe_mode=safe_mode)
    del os.environ["FAULT"]

    train(tiny_config(training={"num_epochs": 2}), "never_full")
    state = train(tiny_config(), "parent").last_checkpoint
    longer = tiny_config(training={"num_epochs": 3})
    stopped = train(longer, "branch", resume_from=state, callbacks=[StopOnMain(rank)])
    (out / f"stopped_{rank}").write_text(f"{stopped.stopped_by} at {stopped.step}")

    train(tiny_config(), "full_disk")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))  # room for logs, but not for a checkpoint
    message = note_refusal(tiny_config(training={"num_epochs": 2}), "full_disk")
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (out / f"full_disk_{rank}").write_text(message)
    train(tiny_config(training={"num_epochs": 2}), "full_disk")

    message = note_refusal(tiny_config(training={"batch_size": 1 + rank}), "disagreement")
    (out / f"disagreement_{rank}").write_text(message)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(os.environ["RANK"]))
