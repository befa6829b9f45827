"""msst's best score on the test songs in 15 minutes, then the time that `starter` takes to reach it.

msst trains the network of `bs_roformer_small` with its L1 loss, so this compares recipes and not only code. Name
another of our recipes to time that one. Neither's time counts validation, and one scorer serves both.
"""

import contextlib
import io
import itertools
import tempfile
import time
from pathlib import Path

import torch
import yaml

import stemsmith
from benchmarks.common import case_parser, use_peers
from benchmarks.learning import BASELINE, RECIPE, train
from benchmarks.songs import SONGS
from stemsmith.export.msst_config import for_msst

THEIR_WAY = BASELINE | {"training.batch_size": 2, "inference.num_overlap": 2}
MINUTES, SCORED_EVERY = 15, 250
OUR_STEPS, SEEDS = (200, 300, 450, 700, 1000, 1500), 3


def msst_curve(home):
    """Its own model and dataset, under Adam at 1e-3. Yields the step, the seconds so far and the score."""
    from msst.utils.dataset import MSSDataset
    from msst.utils.settings import get_model_from_config

    config = stemsmith.load_config(RECIPE, THEIR_WAY)
    (home / "msst.yaml").write_text(yaml.dump(for_msst(config)))
    torch.manual_seed(0)
    model, theirs = get_model_from_config("bs_roformer", str(home / "msst.yaml"))
    theirs.training.num_steps = 10**5
    with contextlib.redirect_stdout(io.StringIO()):
        songs = MSSDataset(theirs, str(SONGS / "train"), str(home / "metadata.pkl"), verbose=False)
    batches = iter(torch.utils.data.DataLoader(songs, config.training.batch_size, num_workers=1))
    optimizer, seconds, twin = (
        torch.optim.Adam(model.parameters(), config.training.lr),
        0,
        stemsmith.build_model(config),
    )
    for step in itertools.count(1):
        started = time.perf_counter()
        target, mixture = next(batches)
        (model(mixture) - target).abs().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds += time.perf_counter() - started
        if (is_last := seconds > 60 * MINUTES) or step % SCORED_EVERY == 0:
            twin.load_state_dict(model.state_dict())
            yield step, seconds, stemsmith.validate(stemsmith.Separator(twin, config), SONGS / "test")["mean"]["sdr"]
        if is_last:
            return


def main(home, recipe):
    goal = -torch.inf
    for step, seconds, score in msst_curve(home):
        print(f"msst: step {step}, {seconds:.0f} s, {score:.2f} dB", flush=True)
        if score > goal:
            goal, their_seconds = score, seconds
    for seed in range(SEEDS):
        for steps in OUR_STEPS:
            _, score, seconds = train({}, steps, seed, SONGS / "train", SONGS / "test", recipe=recipe, device="cpu")
            print(f"{recipe}, seed {seed}: {steps} steps, {seconds:.0f} s, {score:.2f} dB", flush=True)
            if score >= goal:
                print(f"{goal:.2f} dB in {seconds / their_seconds:.1%} of msst's {their_seconds:.0f} s")
                break


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument("recipe", nargs="?", default="starter")
    args = parser.parse_args()
    use_peers()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), args.recipe)
