import math
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import stemsmith
from stemsmith.export.msst_config import for_msst
from stemsmith.training.optim.optimization import Optimization
from stemsmith.training.optim.optimizers import build_optimizer
from stemsmith.training.optim.schedules import Schedule
from stemsmith.training.optim.table import OPTIMIZERS
from stemsmith.utils.distributed.ranks import Ranks
from tests.helpers import ROOT, agreement, logged, tiny_config


def optimization(model, options=None, **training):
    return Optimization(model, tiny_config(training=training, optimizer=options or {}), Ranks())


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_learns(name, songs, tmp_path):
    lr = {"prodigy": 1, "sgd": 0.05, "radam": 0.03}.get(name, 5e-3)
    options = {"d0": 1e-3} if name == "prodigy" else {}
    config = tiny_config(training={"optimizer": name, "lr": lr, "num_steps": 20}, optimizer=options)
    run = stemsmith.train(config, songs, songs, tmp_path, pre_valid=True)
    assert run.best_sdr > logged(tmp_path)[0]["valid/sdr"] + 0.5


@pytest.mark.parametrize(("adjusted", "torch_name"), [(False, "match_rms_adamw"), (True, "original")])
def test_muon_is_torchs_on_any_tensor_and_adamw_on_vectors(adjusted, torch_name):
    conv = nn.Conv1d(4, 24, 3)
    options = {
        "muon_group": {"lr": 0.02, "weight_decay": 0.1, "use_adjusted_lr": adjusted, "weight_decouple": True},
        "adam_group": {"betas": [0.8, 0.9], "weight_decay": 0.1},
    }
    ours = optimization(conv, options, optimizer="muon", lr=3e-3).optimizer
    start = conv.weight.detach().flatten(1).clone()
    matrix, vector = nn.Parameter(start.clone()), nn.Parameter(conv.bias.detach().clone())
    muon = torch.optim.Muon([matrix], lr=0.02, weight_decay=0.1, adjust_lr_fn=torch_name)
    adamw = torch.optim.AdamW([vector], lr=3e-3, betas=(0.8, 0.9), eps=1e-10, weight_decay=0.1)
    for _ in range(4):
        conv.weight.grad, conv.bias.grad = torch.randn(24, 4, 3), torch.randn(24)
        matrix.grad, vector.grad = conv.weight.grad.flatten(1).clone(), conv.bias.grad.clone()
        for optimizer in (ours, muon, adamw):
            optimizer.step()
    assert agreement(matrix - start, conv.weight.flatten(1) - start) > 30  # torch iterates in bf16
    torch.testing.assert_close(conv.bias, vector)


@pytest.mark.parametrize("name", ["muon", "adamw"])
def test_a_recipe_takes_adamws_options_under_either_optimizer(name):
    config = stemsmith.load_config("bs_roformer_small", {"training.optimizer": name, "optimizer.weight_decay": 0.03})
    groups = build_optimizer(stemsmith.build_model(config), config, shard=False).param_groups
    assert {group["weight_decay"] for group in groups} == {0.03}
    decay = {"weight_decay": 0.03}
    assert for_msst(config)["optimizer"] == (decay if name == "adamw" else {"muon_group": decay, "adam_group": decay})


def test_a_recipe_trains_a_network_that_has_no_trunk():
    config = stemsmith.load_config("bs_roformer_small", {"optimizer.fused": False})
    [group] = build_optimizer(nn.Linear(2, 2), config, shard=False).param_groups
    assert len(group["params"]) == 2 and "betas" in group


def test_rates_by_module_match_whole_segments_and_the_longest_wins():
    model = stemsmith.build_model(tiny_config(model={"depth": 11}))
    built = optimization(model, lr=1.0, lr_by_module={"layers.1": 2, "layers.1.1": 4})
    built.scale_lr(0.5)
    rates = {parameter: group["lr"] for group in built.optimizer.param_groups for parameter in group["params"]}
    found = [rates[model.get_parameter(f"layers.{it}.layers.0.0.to_qkv.weight")] for it in ("1.0", "1.1", "10.0")]
    assert (found, built.lr) == ([1, 2, 0.5], 0.5)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "prodigyopt", None)
    with pytest.raises(stemsmith.UserError, match=r'pip install -e "\.\[prodigy\]"'):
        optimization(nn.Linear(1, 1), optimizer="prodigy")


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("linear", {"num_warmup_steps": 20}, {0: 0.05, 19: 1, 20: 1, 60: 0.5, 99: 1 / 80}),
        ("cosine", {}, {0: 1, 25: (1 + math.sqrt(0.5)) / 2, 50: 0.5}),
        ("cosine", {"restart_cycle_epochs": 2, "final_lr_ratio": 0.2}, {10: 0.6, 20: 1, 30: 0.6, 80: 1}),
        ("polynomial", {"num_warmup_steps": 10, "num_hold_steps": 40, "decay_power": 3}, {4: 0.5, 49: 1, 75: 0.125}),
        ("exponential", {"num_hold_steps": 50}, {50: 1, 75: 0.1}),
    ],
)
def test_schedules(name, settings, expected):
    schedule = Schedule(tiny_config(training={"scheduler": f"{name}_scheduler", "num_steps": 10} | settings))
    assert {step: schedule.factor(step, 100) for step in expected} == pytest.approx(expected)


def test_a_schedule_spans_the_optimizer_steps(songs, tmp_path):
    settings = {"scheduler": "linear_scheduler", "num_epochs": 2, "num_steps": 4, "gradient_accumulation_steps": 2}
    stemsmith.train(tiny_config(training=settings | {"lr": 4e-3, "log_every": 1}), songs, songs, tmp_path)
    assert [row["train/lr"] for row in logged(tmp_path)] == pytest.approx([4e-3, 3e-3, 2e-3, 1e-3])


@given(scores=st.lists(st.integers(-4, 4), max_size=20), patience=st.integers(0, 3))
def test_the_plateau_is_torchs(scores, patience):
    ours = Schedule(tiny_config(training={"patience": patience, "reduce_factor": 0.5}))
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    torchs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, patience, threshold_mode="abs")
    for score in scores:
        ours.observe(score)
        torchs.step(score)
    assert ours.factor(0, 1) == optimizer.param_groups[0]["lr"]


def test_adamw8bit_leaves_the_hub_alone():
    code = (
        "import sys; from stemsmith.training.optim.optimizers import _import; _import('adamw8bit');"
        "assert not any(name.startswith('kernels') for name in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0 and "kernels" not in done.stdout + done.stderr
