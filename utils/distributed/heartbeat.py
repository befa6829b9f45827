"""Notices a dead rank. NCCL, or a machine that loses power, would otherwise leave the others waiting."""

import os
import threading
from datetime import timedelta

import torch
import torch.distributed as dist

from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log

SILENCE_LIMIT = timedelta(seconds=40)
_GRACE_SECONDS = 8
_ALIVE, _DONE, _FAILED = range(3)


class RankLost(UserError):
    status = 3

    def __str__(self) -> str:
        return (
            "Another rank died, failed or stopped answering; its own output may say why. "
            "Any checkpoint saved so far is intact: continue with --resume."
        )


class Heartbeat(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._group = dist.new_group(backend="gloo", timeout=SILENCE_LIMIT)
        self._state = _ALIVE
        self._leaving = threading.Event()
        self.lost = False

    def run(self) -> None:
        worst = torch.tensor(_ALIVE)
        try:
            while worst == _ALIVE:
                self._leaving.wait(0.5)
                own = self._state
                dist.all_reduce(worst.fill_(own), dist.ReduceOp.MAX, self._group)
            self.lost = bool(worst == _FAILED) and own != _FAILED
        except RuntimeError:
            self.lost = True
        if self.lost and not self._leaving.wait(_GRACE_SECONDS):
            log.error(RankLost())
            os._exit(RankLost.status)  # the main thread is stuck in a collective that nothing can interrupt

    def leave(self, failed: bool) -> None:
        self._state = _FAILED if failed else _DONE
        self._leaving.set()
        self.join()
