import threading

import pytest

from stemsmith.utils.threads import spread, stop_if_abandoned


def test_an_error_does_not_wait_for_the_other_workers_to_finish():
    begun, seen = threading.Event(), []

    def work(worker, item):
        seen.append(worker)
        if item == 0:
            begun.wait(30)
            raise ValueError("planted")
        begun.set()
        for _ in range(3000):
            stop_if_abandoned()
            threading.Event().wait(0.01)
        seen.append("finished")

    with pytest.raises(ValueError, match="planted"):
        list(spread(work, "ab", range(2)))
    assert sorted(seen) == ["a", "b"]
