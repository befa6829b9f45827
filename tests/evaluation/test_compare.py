import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wilcoxon

import stemsmith
from stemsmith.evaluation.comparison import compare, read_report
from stemsmith.evaluation.paired_test import FEWEST_SONGS, interval
from stemsmith.evaluation.report.writing import write_report
from tests.helpers import save_model, write

STEMS = ("drums", "bass", "other", "vocals")
SDRS = np.random.default_rng(0).normal(7, 3, (20, 4))


@pytest.fixture
def report(tmp_path):
    """Writes the least that a `scores.json` of any release holds."""

    def write(name, table, metric="sdr", **more):
        songs = {
            f"song{n}": {s: {metric: it} for s, it in zip(STEMS, row, strict=False)} for n, row in enumerate(table)
        }
        (tmp_path / name).mkdir()
        (tmp_path / name / "scores.json").write_text(json.dumps({"songs": songs, **more}))
        return tmp_path / name

    return write


def test_a_model_is_level_with_itself(cli, report):
    folder = report("a", SDRS)
    outcome = cli("compare", folder, folder / "scores.json")
    assert outcome.status == 0 and "B is level with A" in outcome.out and "+0.00 to +0.00" in outcome.out


def test_a_planted_gain_is_found_though_songs_differ_far_more(cli, report):
    noise = np.random.default_rng(1).normal(0, 0.3, SDRS.shape)
    folders = [report(name, SDRS + it) for name, it in {"a": 0, "b": noise + 0.5, "c": noise, "d": noise - 0.5}.items()]
    stems, mean, *_ = compare(*(read_report(it, "sdr") for it in folders[:2]))
    assert 0.4 < mean.interval[0] < 0.5 < mean.interval[1] < 0.6 and (mean.wins, mean.losses) == (20, 0)
    assert [it.verdict for it in stems.values()] == ["better"] * 4

    better, equal, worse = (line for line in cli("compare", *folders).out.splitlines() if line.startswith("B is"))
    assert "better than A" in better and "within noise" in equal and "worse than A" in worse


@given(songs=st.integers(FEWEST_SONGS, 60), gain=st.floats(-1, 1))
def test_the_interval_excludes_zero_just_where_scipy_finds_a_difference(songs, gain):
    differences = np.random.default_rng(songs).normal(gain, 1, songs)
    low, high = interval(differences)
    assert (low > 0 or high < 0) == (wilcoxon(differences).pvalue <= 0.05)


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([0.2, 0.3, 0.35, 0.5, 0.6, 0.9, 3.1], "better"),
        ([0, 0, 0, 0, 0, 1], "within noise"),
        ([1] * 6, "better"),
        ([0.1] * 19 + [-9], "mixed"),
    ],
)
def test_verdicts(report, gains, verdict):
    tables = {"a": [[5]] * len(gains), "b": [[5 + it] for it in gains]}
    assert compare(*(read_report(report(*it), "sdr") for it in tables.items())).mean.verdict == verdict


def test_too_few_songs_get_no_verdict(cli, report):
    few = SDRS[: FEWEST_SONGS - 1]
    outcome = cli("compare", report("a", few, "csdr"), report("b", few + 1, "csdr"), "--metric", "csdr")
    assert "too few songs to tell" in outcome.out and "better" not in outcome.out


def test_csdr_is_the_median_over_songs_as_in_the_report(cli, report):
    first, second = report("a", [[1, 9], [2, 4], [30, 5]], "csdr"), report("b", [[2, 9], [4, 4], [5, 6]], "csdr")
    rows = [it.split() for it in cli("compare", first, second, "--metric", "csdr").out.splitlines()[3:7]]
    assert rows[0][:2] == ["csdr", "(median)"]
    assert [it[1:4] for it in rows[1:]] == [
        ["2.00", "4.00", "+2.00"],
        ["5.00", "6.00", "+1.00"],
        ["3.50", "5.00", "+1.50"],
    ]


def test_only_what_both_scored_is_paired(report):
    first = report("a", [[1, 1, 1], [2, None, 2], [9, 9, 9]], outside_mean=["other"])
    second = report("b", [[2, 4, 50], [1, 7, 50]])
    stems, mean, _, (song, stem) = compare(read_report(first, "sdr"), read_report(second, "sdr"))
    assert [(it.gain, it.songs) for it in stems.values()] == [(0, 2), (3, 1), (48.5, 2)]
    assert (mean.gain, mean.wins, mean.losses) == (0.5, 1, 1)
    assert "song2" in song and "bass in 1 song" in stem


def test_mistakes_are_named(cli, report, tmp_path):
    (tmp_path / "list.json").write_text("[]")
    good = report("a", SDRS)
    for other, message in {
        tmp_path: "Cannot read",
        tmp_path / "list.json": "does not hold scores",
        report("text", [["high"]]): "does not hold scores",
        report("csdr", SDRS, "csdr"): "has no sdr, only csdr",
        report("silent", [[None]]): "no song and stem with a score in both",
    }.items():
        outcome = cli("compare", good, other)
        assert outcome.status == 2 and message in outcome.err


def test_stems_pair_in_any_case_but_only_against_the_same_reference(songs, tmp_path):
    models = {
        "four": {},
        "two": {"instruments": ["Vocals", "other"], "other_fix": True},
        "backing": {"instruments": ["vocals", "other"], "other_fix": True, "target_instrument": "other"},
        "voice": {"target_instrument": "vocals"},
    }
    for name, training in models.items():
        save_model(tmp_path / f"{name}.ckpt", training=training)
        scores = stemsmith.validate(stemsmith.load(tmp_path / f"{name}.ckpt", device="cpu"), songs)
        (tmp_path / f"{name}.json").write_text(json.dumps(scores))
    stems, _, _, notes = compare(*(read_report(tmp_path / f"{name}.json", "sdr") for name in ("four", "two")))
    assert list(stems) == ["vocals"] and notes[0].startswith("The stem other is left out")
    stems, *_ = compare(*(read_report(tmp_path / f"{name}.json", "sdr") for name in ("voice", "backing")))
    assert list(stems) == ["vocals"]  # one's target, and the other's remainder


def test_reports_compare_only_if_their_songs_were_degraded_alike(cli, tmp_path):
    for stem, audio in zip(STEMS, np.random.default_rng(0).normal(0, 0.1, (4, 2, 4096)), strict=True):
        write(tmp_path / f"song/{stem}.wav", audio)
    for name, decibels in {"clean": 0, "mild": 3, "harsh": 20}.items():
        clipping = {"clipping": int(decibels > 0), "clipping_db_min": decibels, "clipping_db_max": decibels}
        save_model(tmp_path / f"{name}.ckpt", degradations=clipping)
        scores = stemsmith.validate(stemsmith.load(tmp_path / f"{name}.ckpt", device="cpu"), tmp_path / "song")
        (tmp_path / name).mkdir()
        write_report(scores, tmp_path / name)
        scores.pop("degradations", None)  # as an earlier release wrote it
        (tmp_path / f"{name}.json").write_text(json.dumps(scores))

    for first, second, message in [
        ("clean", "mild", "scores clean songs, and"),
        ("mild", "harsh", "not degraded alike"),
        ("clean", "harsh.json", "not degraded alike"),
        ("clean.json", "harsh.json", "not degraded alike"),
    ]:
        outcome = cli("compare", tmp_path / first, tmp_path / second)
        assert outcome.status == 2 and message in outcome.err and not outcome.out
    assert "Both score songs degraded by clipping." in cli("compare", tmp_path / "mild.json", tmp_path / "mild").out
    assert "B is level with A" in cli("compare", tmp_path / "clean.json", tmp_path / "clean").out
    assert "scores on songs degraded by clipping" in (tmp_path / "mild/index.html").read_text("utf-8")
    assert "degraded by" not in (tmp_path / "clean/index.html").read_text("utf-8")
