"""`training.shard_model` on three CPU processes: each rank's memory."""

import gc
import resource
from functools import partial

import torch

import stemsmith
from benchmarks.common import chosen_parts
from stemsmith.data.batches import Batch
from stemsmith.training.distributed.launch import launch
from stemsmith.training.trainer import Trainer
from stemsmith.utils.distributed.ranks import join_ranks

CPU = torch.device("cpu")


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


if __name__ == "__main__":
    chosen_parts(__doc__, ["memory"])
    for shard in False, True:
        print("sharded" if shard else "DDP", *launch(partial(memory, shard), 3), sep="\n  ", flush=True)
