import csv
import json
import shutil

import numpy as np
import pytest

import stemsmith
from stemsmith.evaluation.runs import compare_runs
from tests.helpers import ROOT, logged, save_config, tiny_config

SDRS = np.random.default_rng(0).normal(0, 2, 8)
SDRS -= SDRS.mean()
STORED = ROOT / "tests/stored"


@pytest.fixture
def trial(tmp_path):
    """A run folder in `tmp_path / "sweep"`, with a validation every 10 steps for each score."""

    def write(name, scores, songs="abcdefgh", more=None, **sections):
        (folder := tmp_path / "sweep" / name).mkdir(parents=True)
        sections["run"] = sections.get("run", {}) | {"results_path": str(folder)}
        save_config(tiny_config(**sections), folder / "config.yaml")
        rows = []
        for number, score in enumerate(scores, start=1):
            rows.append({"step": 10 * number, "seconds": 1900 * number, "train/loss": -score, "valid/sdr": score})
            rows[-1] |= more or {}
            if score == max(scores[:number]):
                by_song = {song: {"vocals": {"sdr": score + it}} for song, it in zip(songs, SDRS, strict=False)}
                rows[-1]["best"] = {"weights": "raw", "songs": by_song}
        (folder / "metrics.jsonl").write_text("".join(json.dumps(it) + "\n" for it in rows) + '{"step": 99, "vali')
        return folder

    return write


@pytest.fixture
def sweep(trial, tmp_path):
    trial("=slow", [1, 2, 3], training={"lr": 1e-5})
    trial("<b>fast", [2, 5, 4], training={"lr": 1e-3})
    trial("wild", [-90], songs="abcdefgX", training={"lr": 0.5})
    trial("young", [], training={"lr": 1e-3}, model={"depth": 2}, run={"data_path": ["elsewhere"]})
    (tmp_path / "sweep/wandb").mkdir()
    return tmp_path / "sweep"


def test_a_sweep_is_ranked_with_what_differs(cli, sweep, tmp_path):
    outcome = cli("compare", sweep, "--csv", tmp_path / "new/runs.csv")
    ranking, tests, notes = outcome.out.split("\n\n")
    assert [it.split() for it in ranking.splitlines()] == [
        ["run", "sdr", "at", "step", "of", "time", "model.depth", "training.lr"],
        ["<b>fast", "5.00", "20", "30", "1:35:00", "1", "0.001"],
        ["=slow", "3.00", "30", "30", "1:35:00", "1", "1e-05"],
        ["wild", "-90.00", "10", "10", "0:31:40", "1", "0.5"],
        ["young", "-", "-", "0", "-", "2", "0.001"],
    ]
    assert tests.splitlines()[1].split() == ["=slow", "-2.00", "-2.00", "to", "-2.00", "0", "8", "8", "worse"]
    assert "also differ in run.data_path." in notes and "No validation yet: young." in notes
    assert "scored other songs than <b>fast: wild." in notes

    assert not outcome.err  # a line that is still being written is no fault
    listed = cli("compare", *sweep.iterdir(), sweep / "wild")
    assert outcome.out.startswith(listed.out) and "Passed over" in listed.err
    with (tmp_path / "new/runs.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    picked = ("run", "sdr", "best_step", "seconds", "training.lr", "verdict")
    assert len(rows) == 4 and [rows[1][it] for it in picked] == ["'=slow", "3", "30", "5700", "1e-05", "worse"]


def test_the_page_overlays_the_curves_and_fits_those_that_are_shown(cli, sweep, visit, tmp_path):
    cli("compare", sweep, "--report", tmp_path)
    page, _ = visit("runs.html")
    assert page.locator("#ranking tr + tr th").all_inner_texts() == ["<b>fast", "=slow", "wild", "young"]
    chart = page.locator(".area").first
    assert chart.locator("polyline").count() == 3 and chart.locator(".scale span").first.inner_text() == "-100"

    page.get_by_label("wild").press("Space")
    assert chart.locator(".scale span").all_inner_texts() == ["1", "2", "3", "4", "5"]
    assert [float(it.evaluate("it => it.style.bottom")[:-1]) for it in chart.locator(".best:visible").all()] == [
        pytest.approx(it, abs=0.1) for it in (100, 50)
    ]


def test_runs_rank_by_what_they_all_monitor_or_else_by_sdr(trial):
    monitor = {"metric_for_scheduler": "csdr", "stem_for_scheduler": "Vocals"}
    a, b = (trial(name, [sdr], more={"valid/csdr/vocals": -sdr}, run=monitor) for name, sdr in {"a": 1, "b": 2}.items())
    for folders, metric, figure, order in [
        ([b, a], None, "csdr/vocals", "ab"),
        ([a, b], "sdr", "sdr", "ba"),
        ([a, b, trial("c", [1.5])], None, "sdr", "bca"),
    ]:
        study = compare_runs(folders, metric)
        assert (study.figure, "".join(it.name for it in study.runs)) == (figure, order)
    assert "best checkpoints by csdr/vocals or sdr" in study.notes[0]


def test_a_real_run_marks_its_best_with_the_scores_by_song(run, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "copy")
    study = compare_runs([run.folder, copy])
    assert [it.score("sdr") for it in study.runs] == [run.best_sdr] * 2 and not study.keys
    [test] = study.tests.values()
    assert (test.verdict, test.songs, test.after) == ("level", 2, pytest.approx(run.best_sdr))
    assert "best" in logged(run.folder)[0]


def test_runs_of_earlier_releases_open(cli, tmp_path):
    """Keys that came later are no difference, and a score without a checkpoint is from other songs."""
    copy = shutil.copytree(STORED / "format_1", tmp_path / "format_1")
    save_config(stemsmith.load_config(copy / "config.yaml"), copy / "config.yaml")
    (copy / "metrics.jsonl").write_text('{"step": 1, "valid/sdr": 9}\n' + (copy / "metrics.jsonl").read_text())
    study = compare_runs([STORED / "format_1", copy])
    assert [it.best for it in study.runs] == [(2, "ema")] * 2 and not study.keys
    outcome = cli("compare", STORED, "--report", tmp_path)
    assert outcome.status == 0 and "format_1 keeps no scores by song" in outcome.out


def test_mistakes_with_runs_are_named(cli, sweep):
    (sweep / "young/metrics.jsonl").write_text('{"step": 1}\n{"step": 2,}\n')
    assert "no JSON object with a step: 2" in cli("compare", sweep / "young").err
    for words, message in [
        ([sweep / "wandb"], "There is no run"),
        ([sweep, sweep / "typo"], "Check the path"),
        ([sweep, "--metric", "csdr"], "No run has scored csdr"),
        ([sweep, "--csv", sweep], "is a folder"),
        ([sweep / "wandb", sweep / "wandb", "--csv", "x"], "are for runs"),
    ]:
        outcome = cli("compare", *words)
        assert outcome.status == 2 and message in outcome.err
