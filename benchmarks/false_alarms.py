"""Whether a small recipe raises the alarm in its first thousand steps. Name recipes to run only those."""

import sys
import tempfile

import stemsmith
from benchmarks.common import SONGS
from stemsmith.config.loading import recipes
from stemsmith.training.alarm import lead_of
from stemsmith.utils.log import muted

OFTEN = {"max_steps": 1000, "valid_every_steps": 50, "valid_max_seconds": 10, "give_up_after": 1}


class Leads(stemsmith.Callback):
    def __init__(self, config):
        self.config = config

    def on_validation(self, step, score, scores):
        print(f" {lead_of(scores, self.config):.2f}", end="", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or [it for it in recipes() if it.endswith("_small")]:
        settings = {f"training.{key}": it for key, it in OFTEN.items()} | {"inference.num_overlap": 1}
        config = stemsmith.load_config(name, settings)
        print(f"{name}, in dB above doing nothing:", end="", flush=True)
        with tempfile.TemporaryDirectory() as folder, muted():
            run = stemsmith.train(config, SONGS / "train", SONGS / "test", folder, callbacks=[Leads(config)])
        print(f"\n  stopped by {run.stopped_by} at step {run.step}", flush=True)
