import pytest
import torch

import stemsmith
from stemsmith import UserError
from stemsmith.data.batches import Batch
from stemsmith.training.finetune.freezing import freeze
from stemsmith.training.trainer import Trainer
from stemsmith.utils.distributed.ranks import Ranks
from tests.helpers import save_model, tiny_config
from tests.runs import assert_same_run, busy_config, last_state


def layers_frozen(*patterns):
    names = freeze(stemsmith.build_model(tiny_config(model={"depth": 12})), patterns)
    return {int(name.split(".")[1]) for name in names}


def test_patterns_match_whole_segments_from_the_start():
    assert layers_frozen("layers.1") == layers_frozen("layers.1.") == {1}
    assert layers_frozen("layers.0") == {0}  # not the first block inside every layer
    assert layers_frozen("layers.[2-4]", "layers.1?") == {2, 3, 4, 10, 11}
    assert layers_frozen("*.to_qkv") == set(range(12))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("band_splt", "Near names: band_split"),
        ("to_qkv", r"'\*.to_qkv'"),
        ("zzz", "begin with layers"),
        ("*", "nothing to train"),
    ],
)
def test_a_pattern_that_cannot_be_meant(pattern, message):
    with pytest.raises(UserError, match=message):
        layers_frozen(pattern)


def test_frozen_parts_stay_in_eval_mode_and_have_no_copy():
    config = stemsmith.load_config(busy_config(), {"run.freeze_layers": ["layers.0.0"]})
    model = stemsmith.build_model(config)
    freeze(model, config.run.freeze_layers)
    trainer, stems = Trainer(model, config, torch.device("cpu"), Ranks()), torch.randn(2, 4, 2, 2048)
    assert trainer.step([Batch(stems.sum(dim=1), stems)]).updated
    assert not any(it.training for it in model.layers[0][0].modules())
    assert all(it.training for it in model.layers[0][1].modules() if isinstance(it, torch.nn.Dropout))
    for own, averaged in zip(model.parameters(), trainer.ema.module.parameters(), strict=True):
        assert (own is averaged) != own.requires_grad


def test_frozen_weights_and_statistics_stay_to_the_bit_and_cost_no_state(songs, tmp_path):
    before = save_model(tmp_path / "base.ckpt", "bs_conformer").state_dict()
    frozen = ("layers.0.0", "band_split")
    options = {"start_check_point": tmp_path / "base.ckpt", "freeze_layers": frozen, "resume": True}

    def train(name, **settings):
        return stemsmith.train(busy_config(num_epochs=2, **settings), songs, songs, tmp_path / name, **options).folder

    train("stopped", max_steps=4)
    assert_same_run(train("stopped"), folder := train("calm"))
    for file in folder.glob("*.ckpt"):
        after = torch.load(file)["model_state_dict"]
        assert all(after[name].equal(it) for name, it in before.items() if name.startswith(frozen))
        assert not after[moving := "layers.0.1.layers.0.conv.net.5.running_mean"].equal(before[moving])
    state = last_state(folder)["training_state"]
    averaged = [name.removeprefix("module.") for name in state["ema"] if name.endswith(("weight", "bias", "gamma"))]
    assert averaged and not any(name.startswith(frozen) for name in [*state["optimizer"]["state"], *averaged])


def test_a_run_may_thaw_a_part_when_it_resumes(tune, base, tmp_path):
    name, settings = "band_split.to_features.0.1.weight", ["--set", "training.ema_momentum=0.9", "training.lr=1e-5"]
    assert tune(base, "--freeze_layers", "band_split", *settings).status == 0
    assert tune(base, "--resume", "--set", "run.freeze_layers=null", "training.num_epochs=2").status == 0
    last, start = last_state(tmp_path / "run"), torch.load(base)["model_state_dict"][name]
    for weights in last["model_state_dict"][name], last["training_state"]["ema"][f"module.{name}"]:
        assert 0 < (weights - start).abs().max() < 1e-4


def test_new_weights_cannot_be_frozen(tune, base):
    outcome = tune(base, "--checkpoint_exclude_prefixes", "mask_estimators.0", "--freeze_layers", "mask_estimators")
    assert outcome.status == 2 and "would keep new weights random" in outcome.err
