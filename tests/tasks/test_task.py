"""A user's task, auxiliary loss and loss with parameters, and the adversarial loss, which is built from the same."""

import copy

import pytest
import torch
from prodigyopt import Prodigy
from torch import nn

import stemsmith
from stemsmith.cli import main
from stemsmith.data.batches import Batch
from stemsmith.tasks.building import build_task, sample_batch
from stemsmith.training.memory.estimate import Estimator
from stemsmith.training.trainer import Trainer
from stemsmith.utils.distributed.ranks import Ranks
from stemsmith.utils.own_code import OwnCode
from tests.faults import Faulty, faulty_config
from tests.helpers import agreement, flat, logged, tiny_config
from tests.own_parts import ADVERSARIAL, ALL, Critic, Uncertainty, WithAuxiliary, config_for_all
from tests.runs import assert_same_run, last_state

CPU = torch.device("cpu")


def trainer_of(config, own=None):
    torch.manual_seed(0)
    model = stemsmith.build_model(config, edit_model=own and own.edit_model)
    return Trainer(model, config, CPU, Ranks(), build_task(config, own))


def batch_of(trainer, size=3):
    stems = 0.1 * torch.randn(size, 4, 2, 4096, generator=torch.Generator().manual_seed(1))
    return Batch(**sample_batch(trainer.task, size) | {"mixture": stems.sum(dim=1), "target": stems})


@pytest.fixture(scope="module")
def run_of_all(songs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "run"
    stemsmith.train(config_for_all(), songs, songs, folder, **ALL)
    return folder


@pytest.mark.xdist_group("run_of_all")
class TestARunWithEveryPart:
    def test_each_term_is_logged_and_only_the_networks_add_up_to_the_loss(self, run_of_all):
        first, second, *_ = logged(run_of_all)
        names = "l1_loss", "uncertainty", "pleasing", "level"
        assert first["train/loss"] == pytest.approx(sum(first[f"train/loss/{name}"] for name in names))
        assert "train/loss/critic" in first and "train/loss/critic" not in second

    def test_the_tasks_modules_are_in_the_last_checkpoint_alone(self, run_of_all):
        saved = last_state(run_of_all)["training_state"]["task"]
        names = {"scale", "critic.weight", "critic.bias", "loss.of_uncertainty.function.log_scale"}
        assert saved["modules"].keys() == saved["optimizers"].keys() == names
        assert saved["modules"]["scale"] != 1
        best = torch.load(next(run_of_all.glob("model_*.ckpt")), weights_only=True)
        assert "training_state" not in best and not names & best["model_state_dict"].keys()

    def test_it_resumes_exactly_and_not_without_its_parts(self, run_of_all, songs, tmp_path):
        stemsmith.train(config_for_all(num_epochs=1), songs, songs, tmp_path, **ALL)
        with pytest.raises(stemsmith.UserError, match=r"--task package\.module:critic"):
            stemsmith.train(config_for_all(), songs, songs, tmp_path, resume=True, **ALL | {"task": None})
        stemsmith.train(config_for_all(), songs, songs, tmp_path, resume=True, num_workers=1, **ALL)
        assert_same_run(tmp_path, run_of_all)


@pytest.mark.parametrize("loss", ["l1_loss", "masked_loss"])
def test_micro_batches_and_a_loss_scale_change_no_update(loss):
    def update(**settings):
        settings |= ADVERSARIAL | {"loss": [loss, "uncertainty", "adversarial_loss"], "adversarial_start_step": 0}
        config = stemsmith.load_config(config_for_all(batch_size=3, q=0.5, **settings), {"run.own_task": "critic"})
        trainer = trainer_of(
            config, OwnCode(edit_model=WithAuxiliary, task=Critic, losses={"uncertainty": Uncertainty})
        )
        if "micro_batch_size" in settings:
            trainer.scaler = torch.amp.GradScaler("cpu", init_scale=1024)
        modules = (
            trainer.model,
            trainer.model.probe,
            trainer.task.critic,
            trainer.task.loss,
            trainer.task.discriminators,
        )
        before = [flat(module) for module in modules]
        step = trainer.step([batch_of(trainer)] * 2)
        return step.terms, [flat(module) - start for module, start in zip(modules, before, strict=True)]

    (terms, updates), (split_terms, split_updates) = update(), update(micro_batch_size=2)
    assert split_terms == pytest.approx(terms, rel=1e-4)
    assert all(
        whole.any() and agreement(whole, split) > 50 for whole, split in zip(updates, split_updates, strict=True)
    )


def test_the_network_and_the_discriminators_each_follow_their_own_term():
    config = config_for_all(**ADVERSARIAL | {"adversarial_start_step": 0, "loss_coefs": {"adversarial_loss": 3}})
    trainer = trainer_of(config)
    model, task, batch = copy.deepcopy(trainer.model), trainer.task, batch_of(trainer)
    terms = task.losses(model(batch.mixture), batch)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    expected = [
        *torch.autograd.grad(terms["snr_loss"] + 3 * terms["adversarial_loss"], trained, retain_graph=True),
        *torch.autograd.grad(terms["discriminator"], list(task.parameters())),
    ]
    trainer._try_passes([batch])
    torch.testing.assert_close([own.grad for own in (*trainer.replica.trainable, *task.parameters())], expected)


def test_the_discriminators_rest_until_their_step_and_then_learn():
    trainer = trainer_of(config_for_all(**ADVERSARIAL | {"discriminator_lr": 0.01, "loss_coefs": None, "lr": 1e-9}))
    batch, before = batch_of(trainer, size=1), flat(trainer.task)
    assert list(trainer.step([batch]).terms) == ["snr_loss"] and torch.equal(flat(trainer.task), before)
    trainer.prepare_step(1, 100)
    losses = [trainer.step([batch]).terms["discriminator"] for _ in range(40)]
    assert losses[-1] < 0.25  # One that cannot tell them apart does no better than 0.5.


def test_a_task_whose_gradient_is_not_finite_skips_the_whole_update():
    trainer = trainer_of(config_for_all(**ADVERSARIAL | {"adversarial_start_step": 0, "loss_coefs": None}))
    next(trainer.task.parameters()).register_hook(lambda gradient: gradient * torch.nan)
    before = flat(trainer.model), flat(trainer.task)
    assert "gradient is NaN" in trainer.step([batch_of(trainer)]).fault
    torch.testing.assert_close((flat(trainer.model), flat(trainer.task)), before, atol=0, rtol=0)


def test_the_memory_estimate_counts_the_discriminators():
    plain, adversarial = (Estimator(tiny_config(training=more)).parts(2) for more in ({}, ADVERSARIAL))
    assert adversarial["activations"] > plain["activations"] and adversarial["discriminators"] > 0


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_every_part_passes_the_gradient_check_and_trains_in_mixed_precision(songs, tmp_path, precision):
    config = config_for_all(**ADVERSARIAL, precision=precision, num_epochs=1, num_steps=16, batch_size=1)
    stemsmith.train(config, songs, songs, tmp_path, **ALL | {"loss": [*ALL["loss"], "adversarial_loss"]})
    assert "agree with the CPU's" in (tmp_path / "train.log").read_text()
    assert any(
        name.startswith("discriminators") for name in last_state(tmp_path)["training_state"]["task"]["optimizers"]
    )


def test_an_export_holds_no_discriminator(songs, tmp_path):
    config = tiny_config(training=ADVERSARIAL)
    run = stemsmith.train(config, songs, songs, tmp_path / "run")
    assert not main(["export", "--start_check_point", str(run.last_checkpoint), "--output", str(tmp_path / "out")])
    assert not any(b"discriminators." in file.read_bytes() for file in (tmp_path / "out").iterdir())


class MeanTeacher(stemsmith.Task):
    """It replaces the batch's target, assigns a buffer anew, and trains the network at every second step only."""

    def setup(self, network):
        self.teacher, self.gain = copy.deepcopy(network).requires_grad_(False), nn.Parameter(torch.ones(()))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, network, batch):
        self.calls = self.calls + len(batch["mixture"])
        batch["target"] = (batch["target"] + self.teacher(batch["mixture"])[0]) / 2
        stems, _ = network(batch["mixture"])
        return stems

    def losses(self, estimate, batch):
        [slope] = torch.autograd.grad((self.gain * estimate).square().mean(), estimate, create_graph=True)
        return {"gain": 1e6 * slope.square().mean()} if self.step % 2 else super().losses(estimate, batch)

    def optimizers(self):
        return {"gain": Prodigy([self.gain])}

    def after_step(self, network):
        for average, weight in zip(self.teacher.parameters(), network.parameters(), strict=True):
            average.lerp_(weight.detach(), 0.5)


def test_a_mean_teacher_is_saved_and_is_the_same_in_micro_batches(songs, tmp_path, caplog):
    def train(name, **settings):
        config = config_for_all(loss="masked_loss", loss_coefs={"gain": 2}, q=0.5, **settings)
        stemsmith.train(config, songs, songs, tmp_path / name, resume=True, task=MeanTeacher, edit_model=WithAuxiliary)

    train("whole", num_epochs=3)
    train("split", num_epochs=3, micro_batch_size=1)
    for epochs in 2, 3:
        train("resumed", num_epochs=epochs)
    assert_same_run(tmp_path / "resumed", tmp_path / "whole")
    assert_same_run(tmp_path / "split", tmp_path / "whole", atol=1e-4)
    assert last_state(tmp_path / "whole")["training_state"]["task"]["modules"]["calls"] == 6 * 4
    assert "no effect" not in caplog.text


def test_a_random_loss_passes_the_gradient_check(songs, tmp_path):
    def masked(estimate, target, mixture):
        return ((estimate - target) * torch.randn_like(target)).square().mean(dim=(1, 2, 3))

    assert stemsmith.train(tiny_config(training={"precision": "bf16"}), songs, songs, tmp_path, loss=masked).step == 2


def making_a_module_late(self, network, batch):
    self.late = nn.Linear(1, 1)
    return network(batch["mixture"])


def task_with(**methods):
    return type("Mine", (stemsmith.Task,), methods)


class Dropping:
    def __getitem__(self, index):
        return {"mixture": torch.zeros(2, 8192)}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (nn.Linear, "must be a class that derives from stemsmith.Task"),
        (task_with(__init__=lambda self, config: None), r"must call super\(\).__init__\(config\)"),
        (
            task_with(examples=lambda self, source: Dropping()),
            "a dict with a mixture and a target, but is the keys mix",
        ),
        (task_with(forward=lambda self, network, batch: [1]), "Mine.forward must return the estimate"),
        (task_with(forward=lambda self, network, batch: batch["query"]), r"KeyError: 'query' \(.*test_task.py, line"),
        (task_with(losses=lambda self, estimate, batch: estimate.sum()), "as a dict by name"),
        (task_with(losses=lambda self, estimate, batch: {"mine": estimate}), "one value for each example"),
        (task_with(losses=lambda self, estimate, batch: {}), "returns no term"),
        (task_with(forward=making_a_module_late), r"makes late\.bias during a pass"),
        (task_with(setup=lambda self, network: self.add_module("held", network)), "parameters of the network itself"),
        (task_with(optimizers=lambda self: [1]), "must return a dict of torch optimizers"),
        (
            task_with(optimizers=lambda self: {"mine": torch.optim.Adam(nn.Linear(1, 1).parameters())}),
            "a parameter that the task does not hold",
        ),
    ],
)
def test_a_wrong_task_is_refused_before_the_first_step(songs, tmp_path, task, message):
    with pytest.raises(stemsmith.UserError, match=message):
        stemsmith.train(tiny_config(), songs, songs, tmp_path / "run", task=task)
    assert not (tmp_path / "run").exists()


def test_a_coefficient_must_name_a_term_and_a_term_that_a_task_drops_is_named(songs, tmp_path, caplog):
    with pytest.raises(stemsmith.UserError, match=r"names levl, which is not a term.* level"):
        stemsmith.train(config_for_all(loss_coefs={"levl": 2}), songs, songs, tmp_path, edit_model=WithAuxiliary)
    with pytest.raises(stemsmith.UserError, match="cannot be the only loss"):
        stemsmith.train(tiny_config(), songs, songs, tmp_path, loss="adversarial_loss")
    task = task_with(losses=lambda self, estimate, batch: {"mine": estimate.square().mean()})
    with pytest.raises(stemsmith.UserError, match="shard_model cannot work with --task"):
        stemsmith.train(tiny_config(training={"shard_model": True}), songs, songs, tmp_path, task=task)
    stemsmith.train(tiny_config(), songs, songs, tmp_path, task=task)
    assert "The loss snr_loss has no effect" in caplog.text


def test_a_resumed_run_says_when_it_gains_or_loses_discriminators(songs, tmp_path, caplog):
    for epochs, loss, note in (
        (1, ADVERSARIAL["loss"], ""),
        (2, "snr_loss", "are dropped"),
        (3, ADVERSARIAL["loss"], "anew"),
    ):
        config = tiny_config(training=ADVERSARIAL | {"num_epochs": epochs, "loss": loss, "valid_max_seconds": 0.3})
        caplog.clear()
        stemsmith.train(config, songs, songs, tmp_path, resume=True)
        assert note in caplog.text and ("such as discriminators" in caplog.text) == bool(note)


def test_a_network_given_as_an_object_needs_no_type_in_the_config(songs, tmp_path):
    network = Faulty()
    before = flat(network)
    stemsmith.train(faulty_config(num_epochs=1) | {"model": {"anything": 1}}, songs, songs, tmp_path, model=network)
    assert not torch.equal(flat(network), before)


def in_place(estimate, target, mixture):
    target -= estimate.detach()
    return (estimate - target).abs().mean(dim=(1, 2, 3))


def first_stem_only(self, estimate, batch):
    return stemsmith.Task.losses(self, estimate[:, :1], batch | {"target": batch["target"][:, :1], "present": None})


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"effect": "my_effect.tremolo"}, "is not of the form package"),
        ({"model_type": Faulty}, "as model="),
        ({"loss": in_place}, "changes its arguments in place"),
        ({"task": task_with(losses=first_stem_only)}, "stem_weights is for 4 stems, but the task's target has 1"),
    ],
)
def test_a_part_that_would_act_otherwise_than_meant_is_refused(songs, tmp_path, part, message):
    with pytest.raises(stemsmith.UserError, match=message):
        stemsmith.train(tiny_config(training={"stem_weights": {"bass": 2}}), songs, songs, tmp_path, **part)
