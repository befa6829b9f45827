"""Whether the small recipes raise the alarm in their first thousand steps. With the same folder, it goes on."""

from pathlib import Path

import stemsmith
from benchmarks.common import case_parser, train_uninterrupted
from benchmarks.songs import SONGS, tie_to_songs
from stemsmith.config.loading import recipes
from stemsmith.training.validation.alarm import lead_of
from stemsmith.utils.log import muted

OFTEN = {"valid_every_steps": 50, "valid_max_seconds": 10, "give_up_after": 1}


class Leads(stemsmith.Callback):
    def __init__(self, config):
        self.config = config

    def on_validation(self, step, score, scores):
        print(f" {lead_of(scores, self.config):.2f}", end="", flush=True)


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("recipes", nargs="*", default=[it for it in recipes() if it.endswith("_small")])
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()
    tie_to_songs(args.folder)
    for name in args.recipes:
        settings = {f"training.{key}": it for key, it in (OFTEN | {"max_steps": args.steps}).items()}
        config = stemsmith.load_config(name, settings | {"inference.num_overlap": 1})
        print(f"{name}, in dB above doing nothing:", end="", flush=True)
        with muted():
            paths = SONGS / "train", SONGS / "test", args.folder / name
            run = train_uninterrupted(config, *paths, resume=True, callbacks=[Leads(config)])
        print(f"\n  stopped by {run.stopped_by} at step {run.step}", flush=True)
