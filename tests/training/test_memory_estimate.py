"""`check --vram`."""

import re
from itertools import accumulate

import pytest
import torch

import stemsmith
from stemsmith.data.batches import Batch
from stemsmith.models.factory import FAMILIES
from stemsmith.training.memory import advice
from stemsmith.training.memory.estimate import Estimator
from stemsmith.training.trainer import Trainer
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.imports import import_object
from tests.helpers import save_config, tiny_config


def allocators_peak(work):
    """The most bytes at once that torch's allocator hands out for `work`, with what kernels take for themselves."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    events = [it for it in profile.kineto_results.events() if it.name() == "[memory]"]
    return max(accumulate(it.nbytes() for it in sorted(events, key=lambda it: it.start_ns())))


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_the_parts_are_those_of_a_real_step(optimizer):
    settings = {"optimizer": optimizer, "ema_momentum": 0.9, "micro_batch_size": 1}
    config = tiny_config(audio={"chunk_size": 65536}, training=settings, run={"freeze_layers": ["band_split"]})
    parts, model = Estimator(config, on_gpu=False).parts(1), stemsmith.build_model(config)
    model.band_split.requires_grad_(False)
    trainer, stems = Trainer(model, config, torch.device("cpu"), Ranks()), torch.randn(2, 4, 2, 65536)
    batches = [Batch(stems.sum(dim=1), stems)]
    trainer.step(batches)
    peak = allocators_peak(lambda: trainer.step(batches))
    state = [it for own in trainer.optimization.optimizer.state.values() for it in own.values() if it.ndim]
    assert parts["optimizer"] == sum(it.nbytes for it in state)
    assert parts["EMA"] == parts["gradients"] < parts["weights"]
    batch = 5 * 2 * 65536 * 4  # which the real step was handed
    assert parts["activations"] + parts["gradients"] - batch == pytest.approx(peak, rel=0.02)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_needs_less_when_it_recomputes(family):
    model_type = next(iter(import_object(f"stemsmith.models.{family}.spec:SPECS")))
    estimator = Estimator(tiny_config(model_type, audio={"chunk_size": 2**18}))
    kept = estimator.parts(2)["activations"]
    estimator.start_recomputing()
    assert 0 < estimator.parts(2)["activations"] < kept


def test_the_advice_is_the_largest_size_that_fits_and_needs_no_songs(cli, tmp_path):
    model = {"heads": 64, "dim_head": 64, "depth": 2, "ff_dropout": 0.1}
    config = tiny_config(audio={"chunk_size": 2**21}, model=model, training={"batch_size": 3})

    def check(vram, *more):
        return cli("check", "--config_path", save_config(config, tmp_path / "c.yaml"), "--vram", vram, *more)

    two = advice.card_for(sum(Estimator(config).parts(2).values()))
    assert re.search(r"(?s)activations +[\d.]+ GiB.*does not fit.*micro_batch_size=2\n", check(two + 0.01).out)
    assert "It fits" in check(two, "--set", "training.micro_batch_size=1", "--train_lora_peft").out
    assert "use_torch_checkpoint=true" in check(0.5 * two, "--set", "training.batch_size=1").out
    hopeless = check(0.8, "--set", "training.batch_size=1")
    assert hopeless.status == 2 and "audio.chunk_size" in hopeless.err
    assert "such as 24" in check(24_000).err
