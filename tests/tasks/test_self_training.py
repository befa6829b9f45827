"""A teacher's stems remixed, its doubtful passages left out, and a run as its own teacher."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import stemsmith
from stemsmith.data.synthetic import compose
from stemsmith.tasks import teacher
from stemsmith.tasks.doubt import doubt_of
from stemsmith.training.loop import Loop
from tests.helpers import RATE, agreement, datasets_of, logged, noise, save_config, tiny_config, write
from tests.runs import assert_same_run, last_state


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    for seed in 5, 6:
        write(folder / f"song{seed}.wav", 0.5 * sum(compose(seed, 1).values()))
    return folder


@pytest.mark.parametrize("target", [None, "vocals"])
def test_the_teachers_stems_are_remixed_with_each_other_and_with_real_ones(base, library, songs, target):
    options = {"teacher": base, "unlabelled_path": library, "remix_unlabelled": True, "unlabelled_share": 0.6}
    source = datasets_of(tiny_config(training={"target_instrument": target}), songs, **options).examples
    examples = [source[index] for index in range(60)]
    folders = [{name: Path(cut["file"]).parent for name, cut in example.sources.items()} for example in examples]
    assert 0.45 < np.mean([cuts["vocals"].parent != songs for cuts in folders]) < 0.75
    assert any(len({folder.parent for folder in cuts.values()}) == 2 for cuts in folders)
    assert any(len({folder for folder in cuts.values() if folder.parent != songs}) == 2 for cuts in folders)
    if target:  # The rest of the song is there once: the teacher's, or the three real stems.
        assert {len(cuts) for cuts in folders} == {2, 4}
    else:
        assert all(agreement(example.mixture, example.target.sum(axis=0)) > 120 for example in examples)


@pytest.mark.parametrize("remixes", [False, True])
def test_doubtful_passages_are_left_out(base, songs, tmp_path, monkeypatch, remixes):
    """This teacher knows the stems for five seconds, and then gives each a quarter of the song."""
    true = np.stack([noise(2, 10 * RATE, seed) for seed in range(4)])
    guessed = np.where(np.arange(10 * RATE) < 5 * RATE, true, true.mean(axis=0))
    monkeypatch.setattr(teacher.Separator, "separate", lambda self, *_: dict(zip(self.stems, guessed, strict=True)))
    library = write(tmp_path / "library/a.wav", true.sum(axis=0)).parent

    def starts(share):
        options = {"teacher": base, "unlabelled_path": library, "remix_unlabelled": remixes, "drop_doubtful": share}
        found = datasets_of(tiny_config(), None, valid_path=songs, **options)
        np.testing.assert_allclose(doubt_of(found.further_songs[0])[-1], [0] * 5 + [0.75] * 5, atol=0.02)
        return [cut["seconds"] for index in range(20) for cut in found.examples[index].sources.values()]

    assert max(starts(0.5)) < 5 < max(starts(0))


@pytest.fixture(scope="module")
def command(library, songs, tmp_path_factory):
    config = tiny_config(training={"num_steps": 4, "valid_max_seconds": 0.3, "lr": 1e-2})
    paths = "--data_path", songs, "--valid_path", songs / "song0", "--unlabelled_path", library
    file = save_config(config, tmp_path_factory.mktemp("config") / "a.yaml")
    return "train", "--config_path", file, *paths, "--teacher", "self", "--drop_doubtful", 0.2, "--seed", 3, "--resume"


def test_each_round_is_taught_by_the_best_so_far_and_resumes_exactly(command, cli, tmp_path, monkeypatch):
    calm, stopped = tmp_path / "calm", tmp_path / "stopped"
    assert cli(*command, "--results_path", calm).status == 0
    stages = calm / "stage_1", calm / "stage_2", calm
    assert ["remixed with real ones" in (stage / "train.log").read_text() for stage in stages] == [False, True, True]
    for before, stage in pairwise(stages):
        best = max(row["score"] for row in logged(before) if "score" in row)
        assert logged(stage)[0]["valid/sdr"] == pytest.approx(best, abs=1e-4)
    assert len({last_state(stage)["training_state"]["circumstances"]["training_songs"] for stage in stages}) == 3

    step = Loop._step

    def dying(loop, batches):
        if (loop.config.run.self_training_round, loop.progress.step) == (1, 2):
            raise KeyboardInterrupt
        step(loop, batches)

    with monkeypatch.context() as patched:
        patched.setattr(Loop, "_step", dying)
        assert cli(*command, "--results_path", tmp_path / "moved").status == 130
    (tmp_path / "moved").rename(stopped)
    outcome = cli(*command, "--results_path", stopped)
    assert outcome.status == 0 and "songs have changed" not in outcome.err
    assert_same_run(stopped, calm)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data_path": None}, "first trains on labelled songs"),
        ({"unlabelled_path": "absent"}, "absent"),
        ({"teacher": "a.ckpt", "self_training_rounds": 2}, "is for --teacher self"),
        ({"teacher": None, "unlabelled_path": None, "drop_doubtful": 0.1}, "needs --teacher"),
        ({"dataset_type": 8}, "its own reverb"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_stage(options, message, library, songs, tmp_path):
    options = {"data_path": songs, "teacher": "self", "unlabelled_path": library} | options
    config = tiny_config(training={"target_instrument": "vocals"})
    with pytest.raises(stemsmith.UserError, match=message):
        stemsmith.train(config, valid_path=songs, results_path=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
