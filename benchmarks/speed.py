"""`make bench`: our speed beside the peers', on the same weights and input. Name cases to run only those."""

import multiprocessing.forkserver
import statistics
import subprocess
import sys
import tempfile
import traceback
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch

import stemsmith
from benchmarks import needs
from benchmarks.common import HAS_PEERS, ROOT, SHARED, alternate, chosen_parts, logged, rounds_or, warn_if_given
from benchmarks.contenders import DEVICE, contender, separating, stepping
from benchmarks.networks import agreement
from benchmarks.songs import SONGS
from stemsmith.config.yaml_text import dump_yaml
from stemsmith.export.writing import export
from stemsmith.models.operations import count_operations
from stemsmith.utils.devices import describe_device
from stemsmith.utils.fields import plain
from stemsmith.utils.hardware import has_fast

SMALL = SHARED / "reference/trained/config.yaml"
KIM = SHARED / "reference/community/config_vocals_mel_band_roformer_kj.yaml"
OTHERS = SHARED / "reference/family_configs"
ROUNDS = rounds_or(3)
HALVES = [f"ours in {it}" for it in ("bf16", "fp16") if has_fast(it, DEVICE)]


class NotRun(Exception):
    """What a case needs is not on this machine."""


def require_shared(source):
    if isinstance(source, Path) and not source.exists():
        raise NotRun("it needs ../shared")


def matmul_rate():
    """The best of several sizes, in operations a second."""
    rates = []
    for rows, inner, columns in (1600, 384, 1536), (2048, 2048, 2048), (4096, 4096, 4096):
        left, right = torch.randn(rows, inner, device=DEVICE), torch.randn(inner, columns, device=DEVICE)
        out = left @ right
        [seconds] = alternate({"": lambda a=left, b=right, c=out: torch.mm(a, b, out=c)[0, 0].item()}).values()
        rates.append(2 * rows * inner * columns / min(seconds))
    return max(rates)


def operations(config, backward):
    with torch.device("meta"):
        model = stemsmith.build_model(config)
    forward = count_operations(model, config, config.audio.chunk_size, backward=False)
    return forward * config.training.batch_size * (3 if backward else 1)


def race(task, source, tools, rounds=ROUNDS, **settings):
    """Each tool's runs, taking turns. The first of each is the warm-up."""
    config = stemsmith.load_config(source, {"training.ema_momentum": 0, "training.batch_size": 1} | settings)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        export([(stemsmith.build_model(config), config)], Path(folder))
        Path(folder, "ours.yaml").write_text(dump_yaml(plain(config)), encoding="utf-8")
        work = {tool: running.enter_context(contender(task, tool, Path(folder))) for tool in tools}
        runs = [{tool: once() for tool, once in work.items()} for _ in range(rounds + 1)]
    return config, {tool: [run[tool] for run in runs] for tool in tools}


def compare(task, source, tools, share_of_best=True, **settings):
    require_shared(source)
    tools = [tool for tool in tools if HAS_PEERS or tool.startswith("ours")]
    config, runs = race(task, source, tools, **settings)
    seconds = {tool: [it[0] for it in own[1:]] for tool, own in runs.items()}
    for tool, own in runs.items():
        line = f"  {tool:<14}{statistics.median(seconds[tool]):7.2f} s {own[-1][2] / 2**30:6.2f} GiB"
        if tool != "ours":
            ratios = [theirs / ours for ours, theirs in zip(seconds["ours"], seconds[tool], strict=True)]
            same = agreement(runs["ours"][0][1], own[0][1])
            line += f"  {statistics.median(ratios):.2f}x our time ({min(ratios):.2f} to {max(ratios):.2f})"
            line += f", agrees to {same:.0f} dB"
            assert same > 80 or tool in HALVES, f"{line}: not the same work"
        print(line, flush=True)
    if share_of_best:
        rate, best = operations(config, task is stepping) / statistics.median(seconds["ours"]), matmul_rate()
        print(f"  ours runs at {rate / best:.0%} of the best matmul rate, {best / 1e9:.0f} GFLOP/s", flush=True)


def through_train_py():
    """All of our step, its loading and logging too, against msst's bare passes and update. They take turns."""
    require_shared(SMALL)
    if not HAS_PEERS:
        raise NotRun("it needs `make peers`")
    if lack := needs.SONGS.lack():
        raise NotRun(f"it needs songs. {lack}")
    ratios = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            paths = ["--config_path", SMALL, "--data_path", SONGS / "train", "--valid_path", SONGS / "test"]
            short = [f"training.{it}" for it in ("max_steps=8", "log_every=1", "valid_max_seconds=1")]
            command = [sys.executable, "train.py", *paths, "--results_path", folder, "--set", *short]
            subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
            clock = [row["seconds"] for row in logged(Path(folder))]
        ours = statistics.median(after - before for before, after in pairwise(clock[1:-1]))
        _, runs = race(stepping, SMALL, ["msst"], rounds=1, **{"training.batch_size": 2})
        ratios.append(runs["msst"][1][0] / ours)
    print(f"  {ours:.2f} s, {statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


def family(source, peers, chunk, **settings):
    """A chunk's separation, and a step under the L1 loss on one of half the length."""
    for task, samples in (separating, chunk), (stepping, chunk // 1024 * 512):
        print(f" {task.__name__} {samples / 44100:.1f} s", flush=True)
        fixed = {"audio.chunk_size": samples, "training.loss": "l1_loss", "training.normalize": False}
        compare(task, source, ["ours", *peers], share_of_best=False, **fixed | settings)


def variant(peer, **options):
    sizes = {"dim": 256, "depth": 3, "stereo": True, "time_transformer_depth": 1, "freq_transformer_depth": 1}
    training = {"instruments": ["vocals", "other"], "target_instrument": "vocals"}
    family({"model": sizes | options, "training": training}, [peer], 176_128)


CUT = {"model.depth": 2}
HALF_A_CHUNK = {"audio.chunk_size": 176_400}  # each tool keeps its peak memory, and with a whole one they need 24 GB
# These need neither peers nor ../shared, and are too large for a CPU.
RECIPE_CASES = {
    "recipe_step": partial(compare, stepping, "mel_band_roformer", ["ours", *HALVES]),
    "recipe_separation": partial(compare, separating, "mel_band_roformer", ["ours", *HALVES]),
}
CASES = {
    **(RECIPE_CASES if DEVICE.type == "cuda" else {}),
    "small_step": lambda: compare(stepping, SMALL, ["ours", "msst", *HALVES], **{"training.batch_size": 2}),
    "train.py": through_train_py,
    "wide_step": lambda: compare(stepping, KIM, ["ours", "msst", *HALVES], **CUT | HALF_A_CHUNK),
    "separation": lambda: compare(separating, KIM, ["ours", "msst", "pymss-core", *HALVES]),
    "compiled_step": lambda: compare(stepping, SMALL, ["ours", "ours compiled"], **{"training.batch_size": 2}),
    "compiled_separation": lambda: compare(separating, KIM, ["ours", "ours compiled"], **CUT),
    "mdx23c": lambda: family(OTHERS / "config_drumsep_mdx23c.yaml", ["msst"], 130_560),
    "htdemucs": lambda: family(OTHERS / "config_musdb18_htdemucs.yaml", ["msst", "demucs"], 343_980),
    "conformer": lambda: family(OTHERS / "config_musdb_conformers.yaml", ["msst"], 485_100),
    "moises_light": lambda: family(OTHERS / "next/config_musdb18_moises_light.yaml", ["msst"], 396_900),
    "apollo": lambda: family(OTHERS / "next/config_apollo.yaml", ["msst"], 66_150),
    "bandit": lambda: family(OTHERS / "next/config_dnr_bandit_bsrnn_multi_mus64.yaml", ["msst"], 66_150),
    "bandit_v2": lambda: family(OTHERS / "next/config_dnr_bandit_v2_mus64.yaml", ["msst"], 66_150),
    "value_residual": lambda: variant("msst", use_value_residual_learning=True),
    **{head: partial(variant, "splifft", mask_head=head) for head in ("axial", "hyperace_v1", "hyperace_v2")},
}


def run_cases(names):
    """Returns whether none failed. One that fails does not keep the others from running."""
    failed = []
    for name in names:
        print(name, flush=True)
        try:
            CASES[name]()
        except NotRun as reason:
            print(f"  not run: {reason}", flush=True)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        print(f"These cases failed: {', '.join(failed)}")
    return not failed


if __name__ == "__main__":
    chosen = chosen_parts(__doc__, CASES)
    if "train.py" not in chosen:
        warn_if_given("--songs", reason="only the part `train.py` reads songs")
    multiprocessing.forkserver.ensure_running()  # while this process is still small
    print(f"{describe_device(DEVICE)}, torch {torch.__version__}")
    if not HAS_PEERS:
        print("Only Stemsmith is timed. `make peers` installs the others.")
    sys.exit(0 if run_cases(chosen) else 1)
