"""An edited network starts from plain weights, takes LoRA, and is loaded by every command."""

import numpy as np
import pytest
from torch import nn

import stemsmith
from stemsmith import UserError
from stemsmith.checkpoints.files import read_checkpoint, write_checkpoint
from stemsmith.models.spec import spec_of
from stemsmith.training.finetune.first_weights import from_start
from tests.helpers import STEMS, Gains, agreement, noise, output_of, read, save_config, save_model, tiny_config, write


class Louder(nn.Module):
    """Wraps a network or a block, and at first leaves its output as it is."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.gain = inner, nn.PReLU(init=1)

    def forward(self, *inputs, **options):
        return self.gain(self.inner(*inputs, **options))


def wrap_a_head(network):
    network.mask_estimators[1] = Louder(network.mask_estimators[1])


def other_feed_forward(network):
    """Most of the trunk is then new."""
    for stack in network.layers[0]:
        stack.layers[0][1] = nn.Sequential(nn.Linear(16, 512), nn.GELU(), nn.Linear(512, 16))


def halved(network):
    network.register_forward_hook(lambda module, inputs, stems: stems / 2)


def save_edited(path, edit):
    config = tiny_config(training={"own_edit": edit.__name__.lower(), "mask_init": "random"})
    model = stemsmith.build_model(config, edit_model=edit)
    write_checkpoint(path, config, model.state_dict())
    return model


def started(base, edit, model_type="bs_roformer", **sections):
    config = tiny_config(model_type, **sections | {"training": {"own_edit": "edit"} | sections.get("training", {})})
    model = stemsmith.build_model(config, edit_model=edit)
    return model, from_start(model, read_checkpoint(base), config)


@pytest.mark.parametrize("model_type", ["bs_roformer", "mdx23c"])
def test_plain_weights_follow_a_wrapped_network_and_its_stems(model_type, tmp_path):
    plain = save_model(tmp_path / "base.ckpt", model_type)
    model, _ = started(tmp_path / "base.ckpt", Louder, model_type, training={"instruments": ["vocals", "bass"]})
    assert agreement(output_of(plain)[[3, 1]], output_of(model)) > 100
    assert spec_of(model).trunk == f"inner.{spec_of(plain).trunk}"


def test_plain_weights_follow_a_wrapped_block(base):
    model, _ = started(base, wrap_a_head)
    assert output_of(model).equal(output_of(stemsmith.load(base, device="cpu").model))


def test_a_replaced_block_starts_new_and_trains_whole_under_lora(base):
    model, prepared = started(base, other_feed_forward, run={"train_lora_peft": True})
    lora, plain = prepared.adapters.lora, read_checkpoint(base).weights
    assert lora.in_full == [f"layers.0.{stack}.layers.0.1.{layer}" for stack in (0, 1) for layer in (0, 2)]
    assert all(tensor.equal(plain[name]) for name, tensor in lora.base_weights(model).items())
    assert "This network differs from the checkpoint's" in prepared.notes[0]


def test_lora_on_a_wrapped_network_trains_and_loads(tune, base, tmp_path):
    flags = "--edit_model", f"{__name__}:Louder", "--train_lora_peft"
    assert tune(base, *flags, "--set", "training.valid_max_seconds=0.3").status == 0
    run, plain = tmp_path / "run", output_of(stemsmith.load(base, device="cpu").model)
    merged = stemsmith.load(run, device="cpu", edit_model=Louder).model
    adapted = stemsmith.load(base, device="cpu", edit_model=Louder, adapter=run).model
    assert agreement(output_of(merged), output_of(adapted)) > 100 > agreement(plain, output_of(merged))
    assert merged.gain.weight != 1
    with pytest.raises(UserError, match=r"--edit_model package\.module:louder"):
        stemsmith.load(base, device="cpu", adapter=run)


def test_commands_take_the_edit_and_refuse_its_lack(cli, songs, tmp_path):
    expected = output_of(save_edited(tmp_path / "edited.ckpt", halved))
    song, edit = write(tmp_path / "in" / "song.wav", noise(2, 4096)), ("--edit_model", f"{__name__}:halved")
    plain_config = "--config_path", save_config(tiny_config(), tmp_path / "plain.yaml")
    for command in (
        ["inference", "--input_folder", song, "--store_dir", tmp_path / "stems", "--stems", "bass"],
        ["valid", "--valid_path", songs / "song0", *plain_config],
        ["export", "--output", tmp_path / "export"],
    ):
        refused = cli(*command, "--start_check_point", tmp_path / "edited.ckpt")
        assert refused.status == 2 and "changed by your own code, halved" in refused.err
        assert cli(*command, "--start_check_point", tmp_path / "edited.ckpt", *edit).status == 0
    exported = stemsmith.load(tmp_path / "export", device="cpu", edit_model=halved)
    assert output_of(exported.model).equal(expected)
    np.testing.assert_allclose(read(tmp_path / "stems/song/bass.wav"), exported.separate(read(song))["bass"], atol=1e-6)
    with pytest.raises(UserError, match="changed by your own code, halved"):
        stemsmith.load(tmp_path / "export", device="cpu")


@pytest.mark.parametrize("model_type", ["bs_roformer", "custom"])
def test_a_model_that_train_was_given_loads(model_type, songs, tmp_path):
    config = stemsmith.load_config(tiny_config(), {"training.model_type": model_type})
    model = Gains([0.25] * len(STEMS))
    run = stemsmith.train(config, songs, songs / "song0", tmp_path, model=model)
    loaded = stemsmith.load(run.last_checkpoint, device="cpu", edit_model=lambda built: Gains([0.0] * len(STEMS)))
    assert loaded.model.gains.equal(model.gains)
    with pytest.raises(UserError, match="edit_model=lambda built: yours"):
        stemsmith.load(tmp_path, device="cpu")
    with pytest.raises(UserError, match="the same parameters"):
        stemsmith.load([tmp_path, run.last_checkpoint], device="cpu", edit_model=lambda built: model)
    for edit in (Louder, wrap_a_head) if model_type == "custom" else ():
        with pytest.raises(UserError, match=r"Pass --model_type package\.module:Class"):
            stemsmith.load(tmp_path, device="cpu", edit_model=edit)


def test_an_edited_teacher_is_refused(tune, base, tmp_path):
    save_edited(tmp_path / "edited.ckpt", halved)
    song = write(tmp_path / "in" / "song.wav", noise(2, 4096))
    outcome = tune(base, "--teacher", tmp_path / "edited.ckpt", "--unlabelled_path", song.parent)
    assert outcome.status == 2 and "only the student can be given" in outcome.err


def test_in_an_ensemble_the_edit_goes_to_the_members_that_were_trained_with_it(cli, base, tmp_path):
    edited, audio = tmp_path / "edited.ckpt", noise(2, 4096)
    save_edited(edited, halved)
    alone = [stemsmith.load(base, device="cpu"), stemsmith.load(edited, device="cpu", edit_model=halved)]
    together = stemsmith.load([base, edited], device="cpu", edit_model=halved).separate(audio)["bass"]
    assert agreement(sum(member.separate(audio)["bass"] for member in alone) / 2, together) > 100

    song = write(tmp_path / "in" / "song.wav", audio)
    command = "inference", "--input_folder", song, "--store_dir", tmp_path / "stems"
    edit = "--edit_model", f"{__name__}:wrap_a_head"
    assert "no model of the ensemble" in cli(*command, "--start_check_point", base, base, *edit).err
    assert "trained with halved, not wrap_a_head" in cli(*command, "--start_check_point", edited, *edit).err
    chain = "--start_check_point", edited, "--edit_model", f"{__name__}:halved", "--then", "bass", edited
    assert "For a model of --then" in cli(*command, *chain).err
