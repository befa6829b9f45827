"""One optimizer step: losses, accumulation, precision and the average."""

import math

import pytest
import torch

import stemsmith
from stemsmith.data.batches import Batch
from stemsmith.losses.loss import build_loss
from stemsmith.models.blocks.recompute import batch_norms
from stemsmith.training.optim.ema import Ema
from stemsmith.training.trainer import Trainer
from stemsmith.utils.devices import separation_precision, training_precision
from stemsmith.utils.distributed.ranks import Ranks
from tests.helpers import Gains, agreement, flat, tiny_config

CPU = torch.device("cpu")
every_loss = pytest.mark.parametrize("loss", ["default", "snr_loss"])


def trainer_for(model_type="bs_roformer", optimizer_options=None, **training):
    torch.manual_seed(0)
    config = tiny_config(model_type, training=training, optimizer=optimizer_options or {})
    return Trainer(stemsmith.build_model(config), config, CPU, Ranks())


def batch_of(target):
    return Batch(target.sum(dim=1), target)


def random_target(size=2):
    return 0.1 * torch.randn(size, 4, 2, 4096) * torch.rand(size, 4, 1, 1)


@every_loss
def test_a_loss_at_one_stem_is_the_mean_over_examples_and_refuses_to_broadcast(loss):
    measure = build_loss(tiny_config(training={"loss": loss}))
    estimate, target, mixture = torch.randn(2, 1, 2, 4096), torch.randn(2, 1, 2, 4096), torch.randn(2, 2, 4096)
    alone = [measure(estimate[i, None], target[i, None], mixture[i, None]).item() for i in range(2)]
    assert min(alone) > 1
    assert measure(estimate, target, mixture).item() == pytest.approx(sum(alone) / 2)
    with pytest.raises(ValueError, match="broadcast"):
        measure(estimate, target[:, 0], mixture)


@every_loss
def test_a_loss_on_silence_is_finite_and_fp32_under_autocast(loss):
    estimate = torch.zeros(1, 4, 2, 4096, dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast("cpu"):
        value = build_loss(tiny_config(training={"loss": loss}))(estimate, estimate.detach(), estimate[:, 0].detach())
    value.backward()
    assert (value.item(), value.dtype) == (0, torch.float32)
    assert estimate.grad.isfinite().all()


def test_snr_loss_value():
    target = torch.ones(1, 1, 2, 100)
    value = build_loss(tiny_config())(0.9 * target, target, 2 * target[:, 0])
    assert value.item() == pytest.approx(10 * math.log10((0.01 + 0.04) / (1 + 0.04)), rel=1e-5)


@every_loss
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_accumulating_two_by_two_takes_the_step_of_four(loss, optimizer):
    target = random_target(4)
    whole, split = (trainer_for(loss=loss, optimizer=optimizer, lr=0.1, grad_clip=1) for _ in range(2))
    start = flat(whole.model)
    one, two = whole.step([batch_of(target)]), split.step([batch_of(half) for half in target.chunk(2)])
    assert two[:2] == pytest.approx(one[:2], rel=1e-5)
    assert agreement(flat(whole.model) - start, flat(split.model) - start) > 60


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_clipping_acts_on_the_unscaled_gradient(precision):
    trainer = trainer_for(optimizer="sgd", lr=1, grad_clip=0.01, precision=precision)
    trainer.scaler = torch.amp.GradScaler("cpu", init_scale=64, enabled=trainer.scaler.is_enabled())
    start, batch = flat(trainer.model), batch_of(random_target())
    step = trainer.step([batch])
    assert (flat(trainer.model) - start).norm().item() == pytest.approx(0.01, rel=1e-3)
    assert step.grad_norm == pytest.approx(trainer_for().step([batch]).grad_norm, rel=0.05)


def test_an_fp16_overflow_skips_the_update_and_the_average():
    trainer, batch = trainer_for(precision="fp16", ema_momentum=0.9), batch_of(random_target())
    assert trainer.scaler.is_enabled()
    trainer.scaler.scale(torch.ones(()))  # the scale exists only once it has been used
    trainer.scaler.update(64.0)
    assert trainer.step([batch]).updated and trainer.step([batch]).updated
    weights, average = flat(trainer.model), flat(trainer.ema)

    trainer.scaler.update(2.0**40)
    step = trainer.step([batch])
    assert not step.updated and step.fault is None
    assert flat(trainer.model).equal(weights) and flat(trainer.ema).equal(average)
    assert trainer.scaler.get_scale() == 2.0**39

    trainer.scaler.update(64.0)
    assert trainer.step([batch]).updated and not flat(trainer.ema).equal(average)


@pytest.mark.parametrize("model_type", ["bs_roformer", "bs_conformer"])
def test_a_nan_batch_changes_nothing(model_type):
    trainer = trainer_for(model_type)
    before = flat(trainer.model)
    assert not trainer.step([batch_of(random_target() * torch.nan)]).updated
    assert flat(trainer.model).equal(before)


def test_the_average_warms_up_and_then_follows_its_momentum():
    model = Gains([0.0])
    ema = Ema(model, momentum=0.99)

    def follow(value, updates):
        model.gains.data.fill_(value)
        for _ in range(updates):
            ema.update_parameters(model)
        return ema.module.gains.item()

    follow(0, 1)
    assert follow(1, 5) > 0.99
    follow(0, 3000)
    assert follow(1, 1) == pytest.approx(0.01, rel=1e-4)


def test_batch_norm_is_measured_on_the_averaged_weights():
    trainer = trainer_for("bs_conformer", ema_momentum=0.9, lr=0.03)
    for _ in range(4):
        trainer.step([batch_of(random_target())])
    mixture, raw, random_state = torch.randn(2, 2, 4096), flat(trainer.model), torch.get_rng_state()
    trainer.ema.fit_batch_norm([mixture, mixture])
    assert flat(trainer.model).equal(raw) and torch.get_rng_state().equal(random_state)

    norm, seen = batch_norms(trainer.ema)[0], []
    norm.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    trainer.ema(mixture)
    torch.testing.assert_close(norm.running_mean, seen[0].mean(dim=(0, 2)))
    torch.testing.assert_close(norm.running_var, seen[0].var(dim=(0, 2)))


def test_the_optimizer_section_reaches_torch():
    group = trainer_for(optimizer="AdamW", optimizer_options={"betas": [0.8, 0.9]}).optimization.optimizer.param_groups[
        0
    ]
    assert tuple(group["betas"]) == (0.8, 0.9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "adago"}, "adago, which is not supported"),
        ({"scheduler": "steps"}, "steps, which is not supported"),
        ({"loss": "l7"}, "one of default, snr_loss"),
        ({"optimizer_options": {"weightdecay": 1}}, "Did you mean weight_decay"),
        ({"optimizer_options": {"eps": -1}}, "adam cannot start"),
        ({"optimizer_options": {"betas": [0.9, 0.9, 0.9]}}, "adam cannot start"),
        ({"lr_by_module": {"band_splt": 1}}, "Did you mean band_split"),
        ({"optimizer": "prodigy", "shard_optimizer": True}, "a single step size"),
        ({"optimizer": "muon", "optimizer_options": {"muon_group": {"momentun": 1}}}, "Did you mean momentum"),
    ],
)
def test_unusable_settings(settings, message):
    with pytest.raises(stemsmith.UserError, match=message):
        trainer_for(**settings)


@pytest.mark.parametrize(
    ("device", "capability", "settings", "expected"),
    [
        ("cpu", None, {"use_amp": True}, ("fp32", "fp32")),
        ("cpu", None, {"precision": "bf16"}, ("bf16", "fp32")),
        ("cuda", (7, 5), {"use_amp": True}, ("fp16", "fp16")),
        ("cuda", (8, 0), {"use_amp": True}, ("bf16", "bf16")),
        ("cuda", (8, 0), {"use_amp": False}, ("fp32", "fp32")),
        ("cuda", (9, 0), {"use_amp": False, "precision": "fp16"}, ("fp16", "fp16")),
    ],
)
def test_precision_for_training_and_for_separating(monkeypatch, device, capability, settings, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    config, where = tiny_config(training=settings), torch.device(device)
    assert (training_precision(config, where), separation_precision(config, where)) == expected
