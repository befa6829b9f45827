"""`training.shard_model` on three CPU processes: each rank's memory, and all networks' updates against one process."""

import gc
import resource
import sys
from functools import partial

import torch

import stemsmith
from stemsmith.data.batches import Batch
from stemsmith.training.distributed.launch import launch
from stemsmith.training.trainer import Trainer
from stemsmith.utils.distributed.ranks import join_ranks
from tests.helpers import NETWORKS
from tests.three_ranks import CPU, each_network


def memory(shard, rendezvous):
    """Kim's network, on so short a chunk that its weights are nearly all."""
    settings = {"batch_size": 1, "micro_batch_size": 1, "shard_model": shard}
    overrides = {"audio.chunk_size": 8192} | {f"training.{key}": it for key, it in settings.items()}
    config, stems = stemsmith.load_config("mel_band_roformer", overrides), 0.1 * torch.randn(1, 1, 2, 8192)
    with join_ranks(CPU, rendezvous) as ranks:
        trainer = Trainer(stemsmith.build_model(config), config, CPU, ranks)
        for _ in range(2):
            trainer.step([Batch(2 * stems[:, 0], stems)])
        gc.collect()
        state = [it for own in trainer.optimization.optimizer.state.values() for it in own.values()]
        held = sum(it.nbytes for it in (*trainer.model.parameters(), *trainer.ema.parameters(), *state)) / 2**30
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        return ranks.gather(f"{held:.2f} GiB of weights, EMA and Adam's state, and a peak of {peak:.2f}")


def updates(rendezvous):
    with join_ranks(CPU, rendezvous) as ranks:
        return each_network(ranks, NETWORKS)


if __name__ == "__main__":
    if "updates" not in sys.argv:
        for shard in False, True:
            print("sharded" if shard else "DDP", *launch(partial(memory, shard), 3), sep="\n  ", flush=True)
    if "memory" not in sys.argv:
        for name, (same, share) in sorted(launch(updates, 3).items()):
            print(f"{name}: {same:.0f} dB, with {share:.0%} of the weights")
