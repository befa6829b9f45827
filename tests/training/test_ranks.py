"""Several real processes, over gloo on loopback."""

import os
import shutil
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import torch

import stemsmith
from stemsmith.utils.distributed.transfer import receive_value, send_value
from tests import two_ranks
from tests.faults import FAULTY, faulty_config
from tests.helpers import agreement, every_type, logged, noise, tiny_config, write
from tests.runs import (
    assert_same_run,
    busy_config,
    free_port,
    last_state,
    on_ranks,
    rows_in,
    started,
    train_flags,
    train_in_a_process,
    wait_until,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
TWO = ("--device_ids", 0, 1)


def children_of(pid):
    return [int(it) for it in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@pytest.fixture(scope="module")
def side_by_side(songs, tmp_path_factory):
    """Runs from `tests.two_ranks`, which share one start of the processes."""
    folder = tmp_path_factory.mktemp("ranks")
    for seed in range(3):
        write(folder / f"plain/{seed}.wav", noise(2, 20_000, seed))
    on_ranks(2, "tests.two_ranks", songs, folder)
    return folder


@pytest.mark.xdist_group("side_by_side")
class TestSideBySide:
    @pytest.mark.parametrize("name", ["lora", "frozen", "distilled"])
    def test_fine_tuning_on_two_ranks_takes_the_steps_of_one(self, side_by_side, songs, tmp_path, name):
        base = side_by_side / "bs_conformer/last_bs_conformer.ckpt"
        config, options = two_ranks.fine_tunings(base, side_by_side / "plain", batch_size=2)[name]
        stemsmith.train(config, songs, songs, tmp_path, **options)
        assert_same_run(side_by_side / name, tmp_path, atol=1e-4)

    @pytest.mark.parametrize("name", ["ddp", "sharded", "safe", "one_song", "muon_sharded", "staged"])
    def test_two_ranks_at_batch_2_take_the_steps_of_one_at_batch_4(self, side_by_side, songs, tmp_path, name):
        config, valid = two_ranks.equivalents(songs, batch_size=4)[name]
        stemsmith.train(config, songs, valid, tmp_path)
        assert_same_run(side_by_side / name, tmp_path, atol=1e-4)

    @pytest.mark.parametrize("name", ["own_task", "adversarial", "adversarial_sharded"])
    def test_own_parts_and_discriminators_take_the_updates_of_one_process(self, side_by_side, songs, tmp_path, name):
        def weights(folder):
            last = last_state(folder)
            states = last["model_state_dict"], last["training_state"]["task"]["modules"]
            return [torch.cat([tensor.flatten() for tensor in state.values()]) for state in states]

        config, parts = two_ranks.with_own_parts(batch_size=4)[name]
        stemsmith.train(
            config, songs, songs, tmp_path / "one", pre_valid=True, callbacks=[two_ranks.StopOnMain(0)], **parts
        )
        start = weights(tmp_path / "one")
        stemsmith.train(config, songs, songs, tmp_path / "one", resume=True, **parts)
        for before, one, two in zip(start, weights(tmp_path / "one"), weights(side_by_side / name), strict=True):
            print(f"{agreement(one - before, two - before):.0f} dB")
            assert agreement(one - before, two - before) > 50

    def test_a_branch_goes_on_exactly_and_a_callback_stops_every_rank(self, side_by_side):
        assert [(side_by_side / f"stopped_{rank}").read_text() for rank in range(2)] == ["callback at 4"] * 2
        torch.testing.assert_close(
            *(last_state(side_by_side / it)["model_state_dict"] for it in ("branch", "never_full")), atol=0, rtol=0
        )

    @every_type
    def test_each_type_trains(self, side_by_side, songs, model_type):
        rows = logged(side_by_side / model_type)
        assert rows[-1]["valid/sdr"] > rows[0]["valid/sdr"] + 0.5
        assert [rows[-1][key] for key in ("step", "train/skipped_steps")] == [16, 0] and rows[-1]["train/grad_norm"] > 0
        # Rank 1 scored one of the songs, with its own BatchNorm statistics. Only rank 0's are saved.
        again = stemsmith.validate(stemsmith.load(side_by_side / model_type / f"last_{model_type}.ckpt"), songs)
        assert again["mean"]["sdr"] == pytest.approx(rows[-1]["valid/sdr"], abs=1e-6)

    @pytest.mark.parametrize("name", ["sharded", "8bit"])
    def test_a_sharded_run_resumes_exactly(self, side_by_side, name):
        assert_same_run(side_by_side / f"{name}_in_two_jobs", side_by_side / name)

    def test_a_sharded_checkpoint_resumes_in_one_process_from_the_same_example(self, side_by_side, songs, tmp_path):
        config, _ = two_ranks.equivalents(songs, batch_size=4)["sharded"]
        folder = shutil.copytree(side_by_side / "sharded_first_job", tmp_path / "run")
        stemsmith.train(config, results_path=folder, resume=True)
        assert_same_run(folder, side_by_side / "sharded", atol=1e-4)
        assert "global batch" not in (folder / "train.log").read_text()

    def test_gradients_are_exchanged_once_a_step(self, side_by_side):
        assert (side_by_side / "exchanges").read_text() == "1"

    @pytest.mark.parametrize("kind", two_ranks.FAULTS)
    def test_a_fault_on_one_rank_is_skipped_on_both(self, side_by_side, kind):
        folder = side_by_side / f"fault_{kind}"
        assert [logged(folder)[-1][key] for key in ("step", "train/skipped_steps")] == [8, 1]
        assert [it.name for it in (folder / "bad_batches").iterdir()] == ["step_3_rank_1.pt"]
        assert_same_run(folder, side_by_side / "fault_nan", atol=1e-6)

    def test_a_full_disk_stops_both_and_loses_no_checkpoint(self, side_by_side):
        for rank in range(2):
            assert "Cannot write" in (side_by_side / f"full_disk_{rank}").read_text()
        assert_same_run(side_by_side / "full_disk", side_by_side / "never_full")

    def test_ranks_with_different_configs_are_refused(self, side_by_side):
        assert "differ in: training" in (side_by_side / "disagreement_0").read_text()


def test_sigterm_on_two_ranks_resumes_exactly(songs, tmp_path):
    config, folder = busy_config(num_epochs=4), tmp_path / "stopped"
    train_in_a_process(*train_flags(config, songs, tmp_path / "calm", *TWO))
    with started("train.py", *train_flags(config, songs, folder, *TWO, "--num_workers", 1)) as process:
        wait_until(lambda: rows_in(folder), process)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM, process.output()
    assert last_state(folder)["training_state"]["progress"]["step"] < 16
    train_in_a_process("--resume", "--results_path", folder)
    assert_same_run(folder, tmp_path / "calm")


def test_a_signal_while_ranks_start_is_no_dead_rank(songs, tmp_path):
    with started("train.py", *train_flags(tiny_config(), songs, tmp_path / "run", *TWO)) as process:
        status = Path(f"/proc/{process.pid}/status")

        def catches_sigusr1():
            return int(status.read_text().partition("SigCgt:")[2].split()[0], 16) >> (signal.SIGUSR1 - 1) & 1

        wait_until(catches_sigusr1, process, every=0.001)
        process.send_signal(signal.SIGUSR1)
        assert process.wait(60) == 128 + signal.SIGUSR1, process.output()


def test_tensors_of_any_kind_travel_between_ranks():
    value = {"a": [torch.ones(()), torch.zeros(0, 3)], "b": torch.randn(3, 4).bfloat16().T, "c": torch.tensor([True])}
    wire = []
    send_value(value, wire.append)
    torch.testing.assert_close(receive_value(lambda tensor: tensor.copy_(wire.pop(0))), value, atol=0, rtol=0)


def test_an_exception_on_one_rank_ends_the_job(songs, tmp_path):
    flags = train_flags(faulty_config(), songs, tmp_path / "run", "--model_type", FAULTY, *TWO)
    output = train_in_a_process(*flags, status=3, FAULT="backward:1:6")
    assert "ZeroDivisionError" in output and "continue with --resume" in output
    assert last_state(tmp_path / "run")["training_state"]["progress"]["step"] == 4


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "silent"])
def test_two_torchrun_agents_lose_a_rank_and_one_process_goes_on(songs, tmp_path, fate):
    folder, port = tmp_path / "run", free_port()
    flags = train_flags(tiny_config(training={"num_epochs": 10_000, "num_steps": 5}), songs, folder, "--resume")
    with ExitStack() as stack:
        launcher = ["-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
        first, second = (
            stack.enter_context(started(*launcher, f"--node-rank={node}", "train.py", *flags, GLOO_SOCKET_IFNAME="lo"))
            for node in range(2)
        )
        wait_until(lambda: rows_in(folder) > 2, first)
        [victim] = children_of(second.pid)
        os.kill(victim, fate)
        try:
            assert first.wait(60) != 0
        finally:
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
        assert "Another rank died, failed or stopped answering" in first.output()

    before = last_state(folder)["training_state"]["progress"]
    config = tiny_config(training={"num_epochs": before["epochs_done"] + 1, "num_steps": 5})
    stemsmith.train(config, results_path=folder, resume=True)
    assert last_state(folder)["training_state"]["progress"]["next_example"] == before["step"] * 4 + 5 * 2
    assert "global batch changes from 4 to 2" in (folder / "train.log").read_text()
