"""What may change on resuming, and what an export holds, follows from each key's declaration."""

from pathlib import Path

import pytest
import torch

import stemsmith
from stemsmith import UserError, load_config
from stemsmith.checkpoints.files import Checkpoint
from stemsmith.checkpoints.meaning import changes_between
from stemsmith.cli import main
from stemsmith.config.schema import SECTIONS, TRAINING
from stemsmith.export.msst_config import for_msst
from stemsmith.training.finetune.first_weights import Prepared
from stemsmith.training.run.resume import require_resumable
from stemsmith.training.run.unused_settings import unused_settings
from stemsmith.utils.fields import Field, integer, plain
from tests.helpers import tiny_config
from tests.own_parts import ADVERSARIAL, Critic

GAN = {"training.loss": ADVERSARIAL["loss"]}


def resumes(before, change):
    earlier = load_config(tiny_config(), before)
    try:
        require_resumable(Checkpoint(Path("run/last.ckpt"), {}, plain(earlier), {}), load_config(earlier, change))
    except UserError as error:
        assert next(iter(change)) in str(error)
        return False
    return True


def test_a_key_that_declares_no_property_gets_the_safe_ones(monkeypatch):
    monkeypatch.setitem(TRAINING.fields, "new", Field(integer(), 1))
    config, changed = load_config(tiny_config()), load_config(tiny_config(), {"training.new": 2})
    assert not resumes({}, {"training.new": 2})
    assert changes_between(config, changed) == "training.new: 1, not 2"
    assert for_msst(config)["training"]["new"] == 1


@pytest.mark.parametrize(
    ("before", "change", "allowed"),
    [
        (GAN, {"training.discriminator_width": 8}, False),
        (GAN, {"training.discriminator_ffts": [128]}, False),
        (GAN, {"training.discriminator_lr": 0.1, "training.adversarial_start_step": 9}, True),
        ({}, {"training.discriminator_width": 8, **GAN}, True),
        ({}, {"training.own_edit": "wider"}, False),
        ({"training.own_edit": "wider"}, {"training.own_edit": None}, False),
        ({"training.own_edit": "wider"}, {"training.own_edit": "deeper"}, False),
        ({"training.own_edit": "model"}, {"training.own_edit": "wider"}, True),
        ({"run.own_dataset": "mine"}, {"run.own_dataset": None}, True),
        ({"optimizer.amsgrad": True}, {"optimizer.amsgrad": False}, True),
        ({}, {"model.ff_dropout": 0.1, "lora.r": 2, "augmentations.all.channel_shuffle": 1}, True),
    ],
)
def test_what_may_change_on_resuming(before, change, allowed):
    assert resumes(before, change) == allowed


def test_an_export_keeps_the_edit_and_its_terms_but_nothing_adversarial():
    coefs = {"level": 0.5, "adversarial_loss": 0.1}
    config = load_config(tiny_config(training=ADVERSARIAL | {"own_edit": "wider", "loss_coefs": coefs}))
    training = for_msst(config)["training"]
    assert (training["own_edit"], training["loss"], training["loss_coefs"]) == ("wider", "snr_loss", {"level": 0.5})
    assert "adversarial" not in str(training) and "discriminator" not in str(training)


def test_every_condition_that_a_key_needs_can_be_tested():
    keys = [
        f"{name}.{key}"
        for name, section in SECTIONS.items()
        for key in (*section.fields, *section.deferred, *section.shared)
    ]
    unused = unused_settings(load_config(tiny_config()), keys, Prepared(), torch.device("cpu"), 1, 1)
    assert unused["training.shard_optimizer"] == "there is one process" and "training.lr" not in unused


def test_a_checkpoint_of_an_own_task_serves_without_that_task(songs, tmp_path, caplog):
    config = tiny_config(training={"loss_coefs": {"pleasing": 0.5, "snr_loss": 2}, "valid_max_seconds": 0.3})
    start = stemsmith.train(config, songs, songs, tmp_path / "run", task=Critic).folder
    assert not main(["export", "--start_check_point", str(start), "--output", str(tmp_path / "out")])
    tuned = stemsmith.train(
        None, songs, songs, tmp_path / "tuned", start_check_point=start, device="cpu", num_workers=0
    )
    assert plain(load_config(tuned.folder / "config.yaml").training.loss_coefs) == {"snr_loss": 2}
    assert "training.loss_coefs.pleasing is left out" in caplog.text
