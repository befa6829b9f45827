"""Loader workers that die, or that lack shared memory."""

import gc
import multiprocessing
import os
import signal
import time
from contextlib import closing
from itertools import islice

import pytest
import torch

import stemsmith
from stemsmith import UserError
from stemsmith.audio.reading import AudioFile
from stemsmith.data import loader
from stemsmith.data.loader import stream_batches
from stemsmith.utils.hardware import without_collector
from tests.helpers import datasets_of, noise, tiny_config
from tests.media import encode
from tests.runs import last_state, posix_only

pytestmark = posix_only


def targets(batches, count):
    return torch.cat([batch.target for batch in islice(batches, count)])


@pytest.fixture
def examples(songs):
    return datasets_of(tiny_config(), songs).examples


def without_shared_memory(number):
    def full(_):
        raise RuntimeError("unable to allocate shared memory(shm) for file: No space left on device (28)")

    torch.UntypedStorage._share_fd_cpu_ = torch.UntypedStorage._share_filename_cpu_ = full


def test_full_shared_memory_costs_one_note(examples, caplog):
    with closing(stream_batches(examples, 2, num_workers=2, worker_init_fn=without_shared_memory)) as batches:
        assert targets(batches, 6).equal(targets(stream_batches(examples, 2), 6))
    assert caplog.text.count("/dev/shm") == 1


def test_a_killed_worker_is_replaced_and_interrupts_no_step(examples, caplog):
    with closing(stream_batches(examples, 2, num_workers=2)) as batches:
        before = targets(batches, 1)
        os.kill(multiprocessing.active_children()[0].pid, signal.SIGKILL)
        time.sleep(0.2)  # a step
        assert torch.cat([before, targets(batches, 9)]).equal(targets(stream_batches(examples, 2), 10))
    assert caplog.text.count("died (SIGKILL)") == 1 and not multiprocessing.active_children()


@pytest.mark.skipif(multiprocessing.get_start_method() != "fork", reason="plants its fault by forking")
def test_workers_that_keep_dying_stop_the_run_after_a_save(songs, tmp_path, monkeypatch):
    def fatal(examples, indices, collate=loader.collate):
        if indices[0] >= 2:
            time.sleep(0.3)  # so that the first batch arrives
            os.kill(os.getpid(), signal.SIGKILL)
        return collate(examples, indices)

    monkeypatch.setattr(loader, "collate", fatal)
    monkeypatch.setattr("torch.utils.data._utils.MP_STATUS_CHECK_INTERVAL", 0.1)
    with pytest.raises(UserError, match=r"died 3 times at example 2 \(SIGKILL\)"):
        stemsmith.train(tiny_config(), songs, songs, tmp_path, num_workers=1)
    assert last_state(tmp_path)["training_state"]["progress"]["step"] == 1


def test_a_forked_worker_leaves_ffmpegs_garbage_alone(tmp_path):
    with without_collector():
        AudioFile.probe(encode(tmp_path / "a.aac", noise(2, 3000), 44100, "aac"))
        (worker := multiprocessing.get_context("fork").Process(target=gc.collect)).start()
    worker.join(20)
    worker.kill()
    assert worker.exitcode == 0
