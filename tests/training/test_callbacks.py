import pytest

import stemsmith
from tests.helpers import logged, tiny_config
from tests.runs import assert_same_run, last_state

CONFIG = tiny_config(training={"num_epochs": 3, "log_every": 1})


class Watching(stemsmith.Callback):
    def __init__(self, stop_at=None):
        self.stop_at, self.rows, self.scores = stop_at, [], {}

    def on_log(self, step, values):
        self.rows.append({"step": step, **values})
        return step == self.stop_at

    def on_validation(self, step, score, scores):
        self.scores[step] = score, scores["mean"]["sdr"]


class Raising(stemsmith.Callback):
    def on_validation(self, step, score, scores):
        raise LookupError("pruned")


def test_callbacks_see_what_is_logged_and_their_stops_lose_nothing(songs, tmp_path):
    watching, folder = Watching(), tmp_path / "stopped"
    stemsmith.train(CONFIG, songs, songs, tmp_path / "calm", callbacks=[watching])
    rows = logged(tmp_path / "calm")
    assert watching.rows == [{key: it for key, it in row.items() if key not in ("seconds", "best")} for row in rows]
    assert watching.scores == {row["step"]: (row["valid/sdr"],) * 2 for row in rows if "valid/sdr" in row}

    run = stemsmith.train(CONFIG, songs, songs, folder, callbacks=[Watching(stop_at=3)])
    assert (run.step, run.stopped_by) == (3, "callback")
    with pytest.raises(LookupError, match="pruned"):
        stemsmith.train(results_path=folder, resume=True, callbacks=[Raising()])
    assert last_state(folder)["training_state"]["progress"]["step"] == 4
    stemsmith.train(results_path=folder, resume=True)
    assert_same_run(folder, tmp_path / "calm")


def test_what_is_no_callback_or_cannot_reach_the_ranks_is_refused(songs, tmp_path):
    with pytest.raises(stemsmith.UserError, match=r"derives from stemsmith\.Callback"):
        stemsmith.train(CONFIG, songs, songs, tmp_path, callbacks=[print])
    with pytest.raises(stemsmith.UserError, match="cannot be pickled"):
        stemsmith.train(CONFIG, songs, songs, tmp_path, callbacks=[Watching(lambda: 1)], device_ids=[0, 1])
