import csv
import json
import os
import shutil

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

from stemsmith.audio.spectrogram import draw_bare_spectrogram, draw_spectrogram, height_of
from stemsmith.evaluation.recording import Recording
from stemsmith.evaluation.report.excerpts import SAMPLE_RATE, SECONDS, find_excerpts, fullest_second, write_excerpts
from stemsmith.evaluation.report.writing import format_table, write_report
from stemsmith.evaluation.scores import summarise
from stemsmith.metrics.measures import sdr

STEMS = ("vocals", "../<b>x</b>")
LEAKS = {"=1+1": 0.1, '</script><img src="x">': 0.5, "../歌": 0.3}
SOUNDING = "[...document.querySelectorAll('audio')].filter(it => !it.paused)"


def tone(hertz, seconds, rate=SAMPLE_RATE):
    return np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate, dtype=np.float32)[None]


def excerpt(folder, song, mixture, references, estimates, rate=SAMPLE_RATE):
    """From whole songs."""
    sdrs = {
        stem: sdr(references[stem], it) if np.any(references.get(stem, 0)) else None for stem, it in estimates.items()
    }
    start = fullest_second(iter([np.stack(list(references.values()))]), rate)
    cut = np.s_[:, start * rate : (start + SECONDS) * rate]
    references, estimates = ({name: it[cut] for name, it in stems.items()} for stems in (references, estimates))
    write_excerpts(folder, song, Recording(mixture[cut], references, rate), estimates, start, sdrs)


def score(leaks, excerpts_in=None, seconds=0.1):
    """Each song's estimates hold that much of the mixture beside the stem."""
    references = {stem: tone(hertz, seconds) / 4 for stem, hertz in zip(STEMS, (440, 3000), strict=True)}
    mixture, songs, baseline = sum(references.values()), {}, {}
    for song, leak in leaks.items():
        estimates = {stem: it + leak * mixture for stem, it in references.items()}
        songs[song] = {stem: {"sdr": sdr(it, estimates[stem])} for stem, it in references.items()}
        baseline[song] = {stem: {"sdr": sdr(it, mixture / 2)} for stem, it in references.items()}
        if excerpts_in:
            excerpt(excerpts_in, song, mixture, references, estimates)
    return summarise(songs, baseline, STEMS, [], {})


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the report in `tmp_path` on a phone's screen. It may log no error and ask for nothing outside itself."""
    page, errors, requests = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("console", lambda it: errors.append(it.text))
    page.on("pageerror", lambda it: errors.append(it))
    page.on("request", lambda it: requests.append(it.url))

    def call():
        page.goto((tmp_path / "index.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        return page, requests

    yield call
    page.close()
    assert not errors and all(url.startswith(tmp_path.as_uri()) for url in requests)


def test_the_player_plays_and_switches_in_place(visit, tmp_path):
    write_report(score(LEAKS, tmp_path, seconds=4), tmp_path)
    page, requests = visit()
    assert page.locator(".name").all_inner_texts() == sorted(LEAKS, key=LEAKS.get, reverse=True)
    assert not any(url.endswith(".mp3") for url in requests)
    assert len({url.rsplit("/", 2)[1] for url in requests if url.endswith(".jpg")}) <= 1  # of the open song

    def hear(name):
        page.wait_for_function(f"{SOUNDING}.some(it => it.src.endsWith('{name}.mp3') && it.played.length)")
        assert page.evaluate(f"{SOUNDING}.length") == 1

    worst, second = page.locator(".song").all()[:2]
    worst.locator("input").fill("1")
    worst.get_by_role("button", name="Play").click()
    hear("0-estimate")
    for button, name in [("reference", "0-reference"), ("error", "0-error"), (STEMS[1], "1-error"), ("mixture",) * 2]:
        # Read within the click, so that the speed of the machine plays no part.
        before, after = worst.get_by_role("button", name=button).evaluate(
            f"it => {{ const [old] = {SOUNDING}; it.click(); return [old.currentTime, {SOUNDING}[0].currentTime] }}"
        )
        assert after == pytest.approx(before, abs=0.001)
        hear(name)

    second.locator("summary").click()
    second.get_by_role("button", name="reference").click()
    hear("0-reference")
    assert worst.locator("audio").count() == 0
    second.get_by_role("button", name="Pause").click()
    assert page.evaluate(f"{SOUNDING}.length") == 0


def test_metrics_folders_and_curves_are_shown(visit, tmp_path):
    scores = score(LEAKS)
    for part, value in ((scores, 12.5), (scores["baseline"], None)):
        for it in [part["mean"], *part["stems"].values(), *(it for s in part["songs"].values() for it in s.values())]:
            it["csdr"] = value
    part = {"mean": scores["mean"], "stems": scores["stems"], "songs": ["=1+1"]}
    scores["folders"] = {"<i>live</i>": part, "studio": part | {"songs": ["../歌"]}}
    rows = [{"step": it, "train/loss": 1 / it, "valid/sdr": None if it > 1 else 2.0} for it in range(1, 5000)]
    (tmp_path / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)) + '\n{"step": 50')
    write_report(scores, tmp_path, run_folder=tmp_path)

    page, _ = visit()
    assert {"Metrics", "Folder <i>live</i>", "Training"} <= set(page.locator("h2").all_inner_texts())
    assert [it.evaluate("it => it.points.length") for it in page.locator("polyline").all()] == [300, 1]
    table = format_table({"model": scores})
    assert "model on studio (1 song)" in table and table.splitlines()[-1].split() == ["csdr", *["12.50"] * 3]
    with (tmp_path / "scores.csv").open(encoding="utf-8", newline="") as file:
        header, first, *_ = csv.reader(file)
    assert header[2:] == ["sdr", "baseline_sdr", "csdr", "baseline_csdr", "folder"]
    assert first[4:] == ["12.5", "", "<i>live</i>"]


def test_silent_and_absent_references_have_excerpts_but_no_score(visit, tmp_path):
    mixture, unscored = tone(440, 0.1), {"song": {stem: {"sdr": None} for stem in STEMS}}
    excerpt(tmp_path, "song", mixture, {"vocals": 0 * mixture}, dict.fromkeys(STEMS, mixture), SAMPLE_RATE)
    write_report(summarise(unscored, unscored, STEMS, [], {"<b>bad</b>": "damaged"}), tmp_path)
    page, _ = visit()
    assert [it.locator(".track").count() for it in page.locator(".tracks").all()] == [4, 2]
    assert page.get_by_text("<b>bad</b>: damaged").is_visible()


def test_excerpts_share_a_cut_and_a_gain(tmp_path):
    reference = np.concatenate([np.zeros((1, 9 * 48000), np.float32), tone(440, SECONDS, 48000)], axis=1)
    excerpt(tmp_path, "song", 2 * reference, {"vocals": reference}, {"vocals": reference / 4}, 48000)
    [found] = find_excerpts(tmp_path, {"song": {"vocals": {"sdr": sdr(reference, reference / 4)}}}).values()
    heard = {role: soundfile.read(tmp_path / f"{path}.mp3")[0] for role, path in found["tracks"]["vocals"].items()}

    assert found["start"] == 9 and 0.5 < np.abs(heard["mixture"]).max() < 1
    for role, share in {"reference": 1 / 2, "estimate": 1 / 8, "error": -3 / 8}.items():
        assert sdr(share * heard["mixture"], heard[role]) > 30


def test_a_report_written_again_keeps_nothing_stale(tmp_path):
    write_report(score({"kept": 0.1, "changed": 0.1, "gone": 0.1}, tmp_path), tmp_path)
    (tmp_path / "excerpts/mine").mkdir()
    write_report(score({"kept": 0.1, "changed": 0.2}), tmp_path)
    [kept] = tmp_path.glob("excerpts/*/excerpt.json")
    assert json.loads(kept.read_text())["song"] == "kept" and (tmp_path / "excerpts/mine").exists()
    assert (tmp_path / "index.html").read_text("utf-8").count('class="player"') == 1


def test_a_tone_is_drawn_at_its_mark(tmp_path):
    draw_bare_spectrogram(tmp_path / "a.png", tone(4000, 1) / 10, SAMPLE_RATE)
    rows = imread(tmp_path / "a.png").sum(axis=(1, 2))[::-1]
    assert (rows.argmax() + 0.5) / len(rows) == pytest.approx(height_of(4000, SAMPLE_RATE), abs=1 / len(rows))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "magic"), [("a.png", b"\x89PNG"), ("a.JPG", b"\xff\xd8")])
def test_a_figure_takes_any_title_and_one_silent_sample(tmp_path, name, magic):
    draw_spectrogram(tmp_path / name, np.zeros((2, 1), np.float32), 8000, "歌 $x^$")
    assert (tmp_path / name).read_bytes().startswith(magic)
