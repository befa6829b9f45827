"""`compare` takes runs that differ only in their seed together, and writes a table for a paper."""

import json

import pytest
import scipy.stats

import stemsmith
from stemsmith.evaluation.seed_groups import gap_between
from tests.helpers import save_config, tiny_config

AWKWARD = "a_50%&b|$--[x]"
SCORES = {"plain": [3.0, 3.1, 3.2], AWKWARD: [1.0, 1.5, 2.0], "lucky": [2.5, 2.7, 3.5]}


@pytest.fixture
def study(tmp_path):
    for number, (name, scores) in enumerate(SCORES.items()):
        for seed, score in enumerate(scores):
            (folder := tmp_path / f"runs/{name}_seed{seed}/test").mkdir(parents=True)
            run = {"seed": seed, "results_path": str(folder.parent), "num_workers": seed}
            save_config(tiny_config(model={"depth": 1 + number}, run=run), folder.parent / "config.yaml")
            row = {"step": 2, "valid/sdr": score, "valid/sdr/bass": score + 1, "valid/si_sdr": -score}
            (folder.parent / "metrics.jsonl").write_text(json.dumps(row) + "\n")
            report = {"mean": {"csdr": 10 - score}, "stems": {"Bass": {"csdr": score}}, "songs": {"a": {}}}
            (folder / "scores.json").write_text(json.dumps(report))
    return tmp_path / "runs"


def cells(text, name):
    return [[cell.strip() for cell in line.split(" | ")][1:] for line in text.splitlines() if f"| {name} |" in line]


def test_groups_are_tested_against_the_best_group_and_not_the_luckiest_run(study, cli, tmp_path):
    outcome = cli("compare", study, "--markdown", tmp_path / "a.md")
    assert "against lucky" not in outcome.out and "against that of plain" in outcome.out
    sdr, si_sdr, sizes = cells((tmp_path / "a.md").read_text(encoding="utf-8"), "lucky")
    assert sdr == ["3", "3.90 ± 0.53", "2.90 ± 0.53 |"] and si_sdr == ["3", "-2.90 ± 0.53 |"]
    model = stemsmith.build_model(tiny_config(model={"depth": 3}))
    parameters = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    assert sizes[0] == f"{parameters / 1e6:.2f} M" and float(sizes[1]) > 0
    assert (sizes[2], sizes[4]) == ("-0.20", "tie |") and "worse" in outcome.out


def test_one_run_gets_no_test_and_no_deviation(study, cli, tmp_path):
    assert (
        cli(
            "compare", study / "plain_seed0", "--scores", "test", "--metric", "csdr", "--markdown", tmp_path / "a.md"
        ).status
        == 0
    )
    table = (tmp_path / "a.md").read_text(encoding="utf-8")
    assert table.startswith("csdr on the songs of test.") and "| parameters |" in table
    assert not any(word in table for word in ("Welch", "deviation", "verdict"))


def test_names_stay_text_in_markdown_and_latex(study, cli, tmp_path):
    assert cli("compare", study, "--markdown", tmp_path / "a.md", "--latex", tmp_path / "a.tex").status == 0
    assert "songs: the mean" in (tmp_path / "a.md").read_text(encoding="utf-8")
    assert r"| a\_50%\&b\|\$--\[x\] |" in (tmp_path / "a.md").read_text(encoding="utf-8")
    assert r"a\_50\%\&b\textbar{}\$-{}-{[}x{]} & 3 & 2.50 $\pm$ 0.50" in (tmp_path / "a.tex").read_text(
        encoding="utf-8"
    )


def test_a_report_in_each_run_stands_in_for_its_validation(study, cli):
    assert f"csdr against that of {AWKWARD}" in cli("compare", study, "--scores", "test", "--metric", "csdr").out
    assert "have no sdr" in cli("compare", study, "--scores", "test").err
    (study / "lucky_seed1/test/scores.json").unlink()
    assert "Write it with valid.py" in cli("compare", study, "--scores", "test").err


def test_a_repeated_seed_counts_once(study, cli):
    (study / "plain_seed2/config.yaml").write_bytes((study / "plain_seed0/config.yaml").read_bytes())
    out = cli("compare", study).out
    assert "repeat another run's seed: plain_seed2" in out and "3.05 ± 0.07" in out


def test_the_interval_is_welchs_and_one_run_has_none():
    gap = gap_between([1, 2, 3], [5, 6, 7])
    reach = scipy.stats.t.ppf(0.975, 4) * (2 / 3) ** 0.5
    assert gap.interval == pytest.approx((4 - reach, 4 + reach)) and gap.verdict == "better"
    assert gap_between([1], [5, 6]).verdict == "needs more seeds"
