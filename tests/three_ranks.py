"""The sharded runs that test_sharding.py inspects. Three ranks, so that rows do not share out evenly."""

import json
import os
import shutil
import sys
from pathlib import Path

import torch

import stemsmith
from stemsmith.data.batches import Batch
from stemsmith.training.trainer import Trainer
from stemsmith.utils.distributed.ranks import Ranks, join_ranks
from tests.faults import CRAMPED, FAULTY, faulty_config
from tests.helpers import agreement, flat, freeze_heap, tiny_config

CPU = torch.device("cpu")
UNLIKE = [
    *("bs_roformer", "bs_roformer_experimental", "bs_roformer+axial", "scnet", "mdx23c", "htdemucs"),
    *("gaborformer", "sub_roformer", "moises_light", "apollo", "bandit_v2"),
    *("bs_conformer", "mel_band_conformer", "conformer", "bs_mamba2"),
]


def equivalents(base, batch_size):
    """By name, a config and its `run` options."""

    def config(model=(), **more):
        settings = {"batch_size": batch_size, "gradient_accumulation_steps": 2, "num_epochs": 2, "num_steps": 2}
        settings |= {"ema_momentum": 0.9, "grad_clip": 0.01, "lr": 1e-3, "log_every": 1, "valid_max_seconds": 0.2}
        settings |= {"shard_model": batch_size == 1}
        return tiny_config(audio={"chunk_size": 4096}, model=dict(model), training=settings | more)

    return {
        "adam": (config(), {}),
        "muon": (config({"use_torch_checkpoint": True}, optimizer="muon"), {}),
        "lora": (config(optimizer="sgd", lr=1, num_epochs=1), {"start_check_point": base, "train_lora_peft": True}),
    }


def updates(config, ranks, examples):
    torch.manual_seed(0)
    model = stemsmith.build_model(config)
    before, trainer = flat(model), Trainer(model, config, CPU, ranks)
    trainer.frozen = [name for name, it in model.named_modules() if it in trainer.replica.norms]  # by rank on a CPU
    for stems in examples:
        assert trainer.step([Batch(stems.sum(dim=1), stems)]).grad_norm > config.training.grad_clip
    held = sum(it.numel() for it in model.parameters())
    with trainer.whole():
        return flat(model) - before, held


def each_network(ranks, names):
    """How far its updates agree with those of one process, and the share of the weights that this rank holds."""
    settings = {"optimizer": "sgd", "lr": 100, "grad_clip": 1e-4, "batch_size": 3}
    stems = 0.1 * torch.randn(2, 3, 4, 2, 2048, generator=torch.Generator().manual_seed(0))

    def config(name, **more):  # PoPE is a trained part that blocks share
        options = {"use_pope": True} if name == "bs_roformer" else {}
        return tiny_config(name, model=options, training=settings | more)

    own = stems[:, ranks.rank, None]
    sharded = {it: updates(config(it, shard_model=True, micro_batch_size=1), ranks, own) for it in names}
    found = {}
    for name in names[ranks.rank :: ranks.size]:
        (expected, whole), (ours, held) = updates(config(name), Ranks(), stems), sharded[name]
        found[name] = agreement(expected, ours), held / whole
    return {name: it for share in ranks.gather(found) for name, it in share.items()}


def scales_after_an_overflow_in_one_ranks_rows(ranks):
    config = stemsmith.load_config(faulty_config(shard_model=True, precision="fp16"), model_type=FAULTY)
    trainer = Trainer(stemsmith.build_model(config, model_type=FAULTY), config, CPU, ranks)
    bias = trainer.replica.network.mix[0].bias
    bias.grad = torch.zeros_like(bias)
    bias.grad.to_local().fill_(torch.inf if ranks.rank == 1 else 0)
    trainer.scaler.scale(torch.ones(()))
    trainer.scaler.update(4.0)
    stems = torch.randn(2, 4, 2, 64)
    return ranks.gather([trainer.step([Batch(stems.sum(dim=1), stems)]).updated, trainer.scaler.get_scale()])


def main(songs, out):
    def train(config, name, **options):
        freeze_heap()
        return stemsmith.train(config, songs, songs, out / name, resume=True, **options)

    runs = equivalents(out / "base.ckpt", batch_size=1)
    for name, (config, options) in runs.items():
        train(config, name, **options)
    train(runs["adam"][0], "begun_in_one_process")
    train(stemsmith.load_config(runs["adam"][0], {"training.num_epochs": 1}), "in_two_jobs")
    if os.environ["RANK"] == "0":
        shutil.copytree(out / "in_two_jobs", out / "first_job")
    train(runs["adam"][0], "in_two_jobs")

    os.environ["ROOM"] = "2" if os.environ["RANK"] == "1" else "9"
    train(faulty_config(batch_size=4, num_epochs=1, num_steps=2), "cramped", model_type=CRAMPED)

    with join_ranks(CPU) as ranks:
        found = {"networks": each_network(ranks, UNLIKE), "scales": scales_after_an_overflow_in_one_ranks_rows(ranks)}
        ranks.on_main(lambda: (out / "found.json").write_text(json.dumps(found)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
