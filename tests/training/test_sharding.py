"""`training.shard_model`, and fitting memory, on three real processes."""

import json
import shutil
import sys

import pytest
import torch

import stemsmith
from stemsmith.training.distributed.shards import _require_shardable
from tests import three_ranks
from tests.helpers import save_model, tiny_config
from tests.runs import assert_same_run, last_state, on_ranks


@pytest.fixture(scope="module")
def out(songs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    save_model(folder / "base.ckpt")
    config = stemsmith.load_config(three_ranks.equivalents(None, 3)["adam"][0], {"training.num_epochs": 1})
    stemsmith.train(config, songs, songs, folder / "begun_in_one_process")
    on_ranks(3, "tests.three_ranks", songs, folder)
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
@pytest.mark.xdist_group("shards")
class TestThreeRanks:
    @pytest.mark.parametrize("name", ["adam", "muon", "lora"])
    def test_a_sharded_run_is_that_of_one_process(self, out, songs, tmp_path, name):
        config, options = three_ranks.equivalents(out / "base.ckpt", batch_size=3)[name]
        stemsmith.train(config, songs, songs, tmp_path, **options)
        assert_same_run(out / name, tmp_path, atol=1e-4)
        assert ", sharded" in (out / name / "train.log").read_text()

    def test_it_resumes_exactly_and_to_or_from_one_plain_process(self, out, songs, tmp_path):
        assert_same_run(out / "in_two_jobs", out / "adam")
        assert_same_run(out / "begun_in_one_process", out / "adam", atol=1e-4)
        folder = shutil.copytree(out / "first_job", tmp_path / "run")
        stemsmith.train(three_ranks.equivalents(None, 3)["adam"][0], results_path=folder, resume=True)
        assert_same_run(folder, out / "adam", atol=1e-4)

    def test_each_network_takes_the_clipped_updates_of_one_process_with_a_third_of_the_weights(self, out):
        found = json.loads((out / "found.json").read_text())["networks"]
        assert set(found) == set(three_ranks.UNLIKE)
        assert {name: it for name, it in found.items() if not (it[0] > 80 and it[1] < 0.45)} == {}

    def test_an_overflow_in_one_ranks_rows_lowers_every_scale(self, out):
        assert json.loads((out / "found.json").read_text())["scales"] == [[False, 2.0]] * 3

    def test_all_ranks_take_the_size_that_the_most_cramped_one_can(self, out):
        assert last_state(out / "cramped")["training_state"]["fit"]["micro_batch_size"] == 2
        assert "micro_batch_size=2" in (out / "cramped/train.log").read_text()


@pytest.mark.parametrize(
    "settings", [{"run.safe_mode": True}, {"training.optimizer": "prodigy"}, {"training.optimizer": "adamw8bit"}]
)
def test_what_cannot_be_sharded_is_refused_at_the_start(settings, songs, tmp_path):
    config = stemsmith.load_config(tiny_config(training={"shard_model": True}), settings)
    with pytest.raises(stemsmith.UserError, match="shard_model cannot work with"):
        stemsmith.train(config, songs, songs, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_tied_weights_are_refused():
    network = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    network[1].weight = network[0].weight
    with pytest.raises(stemsmith.UserError, match=r"0\.weight is tied"):
        _require_shardable(network)
