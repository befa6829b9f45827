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
        ["Scored", "on", "the", "validation", "songs:"],
        ["run", "sdr", "best", "step", "last", "step", "time", "model.depth", "training.lr"],
        ["<b>fast", "5.00", "20", "30", "1:35:00", "1", "0.001"],
        ["=slow", "3.00", "30", "30", "1:35:00", "1", "1e-05"],
        ["wild", "-90.00", "10", "10", "0:31:40", "1", "0.5"],
        ["young", "-", "-", "0", "-", "2", "0.001"],
    ]
    assert tests.splitlines()[1].split() == ["=slow", "-2.00", "-2.00", "to", "-2.00", "0", "8", "8", "worse"]
    assert "also differ in run.data_path." in notes and "run.data_path of young: elsewhere" in notes
    assert "have not validated yet: young." in notes
    assert "validated on other songs than <b>fast: wild." in notes

    assert not outcome.err  # a line that is still being written is no fault
    listed = cli("compare", *sweep.iterdir(), sweep / "wild")
    assert outcome.out.startswith(listed.out) and "were skipped" in listed.err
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


def test_the_page_fits_a_phone_and_tells_the_runs_apart(cli, trial, visit, tmp_path):
    name = "bs_roformer_vocals_dim384_depth8_finetuned_on_the_studio_sessions_"
    for last, score in (("piano", 5), ("organ", 3)):
        instruments = ["vocals", "bass", "drums", "guitar", "strings", last]
        trial(name + last, [score], training={"instruments": instruments}, run={"data_path": ["songs", f"<i>{last}"]})
    outcome = cli("compare", tmp_path / "sweep", "--report", tmp_path)
    assert '... "piano"]' in outcome.out and '... "organ"]' in outcome.out
    page, _ = visit("runs.html")
    heads, _, second = (row.locator("th, td") for row in page.locator("#ranking tr").all())
    assert heads.all_inner_texts()[:4] == ["run", "SDR (dB)", "verdict", "difference (dB)"]
    assert second.all_inner_texts()[:4] == [name + "organ", "3.00", "worse", "-2.00"]
    assert page.locator("#settings td").all_inner_texts() == ['... "piano"]', '... "organ"]']
    assert second.nth(2).evaluate("cell => cell.getBoundingClientRect().right") < 360
    assert page.locator("#data dt, #data dd").all_inner_texts() == [
        *("songs; <i>piano", name + "piano"),
        *("songs; <i>organ", name + "organ"),
    ]


def test_runs_are_ranked_only_with_those_degraded_alike(cli, trial, tmp_path):
    """These record no degradations with their scores, like the runs of earlier releases."""
    mild, harsh = ({"noise": 1, "noise_snr_db_min": snr} for snr in (20, 0))
    folders = [
        trial("harsh", [9], degradations=harsh),
        trial("mild_a", [6], degradations=mild),
        trial("mild_b", [7], degradations=mild),
        trial("clean_a", [1]),
        trial("clean_b", [3], degradations={"noise_snr_db_min": 5}),  # of an effect that is off
    ]
    study = compare_runs(folders)
    assert {name: round(test.gain) for name, test in study.tests.items()} == {"clean_a": -2, "mild_a": -1}
    assert {label: [run.name for run in runs] for label, runs in study.groups.items()} == {
        "clean songs": ["clean_b", "clean_a"],
        "songs degraded by noise (setting 1)": ["harsh"],
        "songs degraded by noise (setting 2)": ["mild_b", "mild_a"],
    }
    assert "Scored on clean songs:\nrun " in cli("compare", *folders, "--report", tmp_path).out
    assert (tmp_path / "runs.html").read_text("utf-8").count("<b>Validation SDR (dB) on ") == 3
    with (tmp_path / "runs.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["scored_on"] == "clean songs"


def test_a_checkpoint_that_is_not_there_is_not_ranked(trial):
    """Each has marked a best of 9 dB, as a branch inherits one that its parent has since pruned."""
    held = {
        "whole": ["model_bs_roformer_ep_2_sdr_9.0000.ckpt", "last_bs_roformer.ckpt"],
        "second_best": ["model_bs_roformer_ep_1_sdr_2.0000__bass_sdr_9.0000_std_1.0000.ckpt", "last_bs_roformer.ckpt"],
        "ruined": ["last_bs_roformer.ckpt"],
        "unscored": ["state_bs_roformer_step_5.ckpt"],
    }
    folders = [trial(name, [2, 9, -40]) for name in held]
    for folder in folders:
        for file in held[folder.name]:
            (folder / file).touch()
    study = compare_runs(folders)
    assert {run.name: run.score("sdr") for run in study.runs} == dict(zip(held, (9, 2, -40, None), strict=True))
    assert {name: round(test.gain) for name, test in study.tests.items()} == {"second_best": -7}
    assert "These runs have no best checkpoint, so they are ranked by their last weights: ruined." in study.notes
    assert "These runs are not ranked, because none of their checkpoints has a score: unscored." in study.notes
    assert "come from their logs: logs." in compare_runs([trial("logs", [1])]).notes[0]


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
    assert "not JSON objects with a step: 2" in cli("compare", sweep / "young").err
    for words, message in [
        ([sweep / "wandb"], "There is no run"),
        ([sweep, sweep / "typo"], "Check the path"),
        ([sweep, "--metric", "csdr"], "No run has scored csdr"),
        ([sweep, "--csv", sweep], "is a folder"),
        ([sweep / "wandb", sweep / "wandb", "--csv", "x"], "are for runs"),
    ]:
        outcome = cli("compare", *words)
        assert outcome.status == 2 and message in outcome.err
