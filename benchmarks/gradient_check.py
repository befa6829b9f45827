"""A run's check of its gradients, on each recipe's network.

Prints the seconds that the check takes, how many of them go to the trusted gradient, and the worst module's agreement.
Without a GPU, products in 16 bits are taken as a GPU takes them, with sums in fp32, as most CPUs would need hours.
"""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks import needs
from benchmarks.common import case_parser, warn_if_given
from benchmarks.songs import SONGS
from stemsmith.config.loading import build_model, load_config, recipes
from stemsmith.data.batches import collate
from stemsmith.tasks.choice import task_for
from stemsmith.training.gradients.comparison import GradientTrial
from stemsmith.utils.devices import pick_device
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.log import muted

PRODUCTS = "mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward"


class TensorCores(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, first = func.overloadpacket.__name__, next(iter(tree_leaves(args)), None)
        is_attention = name.startswith("_scaled_dot_product")
        if not (name in PRODUCTS or is_attention) or first.dtype not in (torch.bfloat16, torch.float16):
            return func(*args, **kwargs or {})
        result = func(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs or {})
        if is_attention and not name.endswith("backward"):
            return result[0].to(first.dtype), result[1]  # The second holds logarithms of sums, in fp32.
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(first.dtype), result)


def measure(recipe: str, songs: str, device: torch.device) -> str:
    config = load_config(recipe, {"run.data_path": songs, "run.valid_path": songs})
    with muted():
        task = task_for(config)
        examples = task.datasets(task.index_songs(), device, Ranks()).examples
    example = max((collate(examples, [index]) for index in range(4)), key=lambda one: one.target.norm())
    torch.manual_seed(0)
    model, started = build_model(config), time.perf_counter()
    trial = GradientTrial(model, config, example, device)
    faults, prepared = dict(trial.compare_loss().faults), time.perf_counter()
    modules = len(trial.trusted_modules)
    cells = [recipe, str(modules), f"{prepared - started:.1f}", f"{time.perf_counter() - prepared:.1f}"]
    for precision in "bf16", "fp16":
        started = time.perf_counter()
        with TensorCores() if device.type == "cpu" else nullcontext():
            comparison = trial.compare_network(precision)
        faults |= comparison.faults
        cells += [f"{time.perf_counter() - started:.1f}", f"{min(comparison.decibels.values()):.0f}"]
    return f"| {' | '.join(cells)} | {faults or 'passes'} |"


if __name__ == "__main__":
    parser = case_parser(__doc__)
    parser.add_argument(
        "words", nargs="*", metavar="RECIPE", help="default: all. A folder first takes the training songs' place"
    )
    names = parser.parse_args().words
    if names and Path(names[0]).is_dir():
        warn_if_given("--songs", reason="a folder of songs is named")
        folder = names.pop(0)
    else:
        needs.require(needs.SONGS)
        folder = str(SONGS / "train")
    print("| recipe | modules | loss, s | trusted, s | bf16, s | worst, dB | fp16, s | worst, dB | result |")
    for name in names or recipes():
        print(measure(name, folder, pick_device()), flush=True)
