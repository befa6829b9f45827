import csv
import json
import math
import threading
import tracemalloc

import numpy as np
import pytest

from stemsmith import UserError, validate
from stemsmith.audio.arrays import fit_length, resample
from stemsmith.evaluation.outputs import ValidationOutputs
from stemsmith.evaluation.printing import format_table
from stemsmith.evaluation.recording import SongReader
from stemsmith.evaluation.report.writing import write_report
from stemsmith.evaluation.scoring import Scorer, separating
from stemsmith.evaluation.validation import Worker, evaluate, find_songs, worker_for
from stemsmith.metrics.measures import sdr
from tests.helpers import RATE, STEMS, agreement, gains_separator, noise, read, save_model, tone, write

TWO = ["vocals", "other"]
VOCALS, OTHER, DRUMS = (noise(2, 6000, seed) for seed in range(3))


def write_song(folder, **stems):
    for name, audio in stems.items():
        write(folder / f"{name}.wav", audio)


def test_sdr_of_a_half_is_six_decibels():
    assert sdr(VOCALS, VOCALS / 2) == pytest.approx(20 * math.log10(2))


def test_the_mixture_is_its_file_or_else_every_stem_file(tmp_path, caplog):
    write_song(tmp_path / "summed", vocals=VOCALS, other=OTHER, drums=DRUMS)
    write_song(tmp_path / "given", vocals=VOCALS, other=OTHER, mixture=2 * VOCALS)
    scores = validate(gains_separator([0.75, 0.25], TWO), tmp_path)
    mixture = VOCALS + OTHER + DRUMS
    assert scores["songs"]["summed"]["vocals"]["sdr"] == pytest.approx(sdr(VOCALS, 0.75 * mixture))
    assert scores["baseline"]["songs"]["summed"]["other"]["sdr"] == pytest.approx(sdr(OTHER, mixture / 2))
    assert scores["songs"]["given"]["vocals"]["sdr"] == pytest.approx(20 * math.log10(2))
    assert "drums (1 song)" in caplog.text


def test_silent_and_absent_references_join_no_mean(tmp_path):
    write_song(tmp_path / "full", vocals=VOCALS, other=OTHER)
    write_song(tmp_path / "dithered", vocals=np.sign(VOCALS) / 2**15, other=OTHER)
    write_song(tmp_path / "absent", other=OTHER)
    scores = validate(gains_separator([0.5, 0.5], TWO), tmp_path)

    assert scores["songs"]["dithered"]["vocals"] == scores["songs"]["absent"]["vocals"] == {"sdr": None}
    assert scores["stems"]["vocals"] == scores["songs"]["full"]["vocals"]
    assert scores["mean"]["sdr"] == pytest.approx(np.mean([scores["stems"][stem]["sdr"] for stem in TWO]))
    _, vocals, other, _, remark = format_table({"model": scores}).splitlines()
    assert (
        vocals.endswith("1 of 3")
        and other.endswith("1 of 3")
        and remark.endswith("2 songs whose input already equals that stem: absent, dithered.")
    )


@pytest.mark.parametrize(
    ("target", "others", "rest"),
    [("vocals", ["keys"], "instrumental"), ("other", ["Vocals"], "Vocals"), ("bass", ["keys", "drums"], "no_bass")],
)
def test_a_single_target_also_scores_the_remainder_outside_the_mean(tmp_path, target, others, rest):
    write_song(tmp_path / "a", **{target: VOCALS}, keys=OTHER, drums=DRUMS)
    scores = validate(gains_separator([0.3], [*others, target], training={"target_instrument": target}), tmp_path)
    assert scores["stems"][rest]["sdr"] == pytest.approx(sdr(OTHER + DRUMS, 0.7 * (VOCALS + OTHER + DRUMS)))
    assert scores["mean"] == scores["stems"][target]
    assert format_table({"model": scores}).splitlines()[-1].startswith(f"{rest} (not in mean)")


def test_other_fix_makes_other_all_but_the_vocals(tmp_path):
    write_song(tmp_path / "a", vocals=VOCALS, other=OTHER, drums=DRUMS)
    scores = validate(gains_separator([0.0, 1.0], TWO, training={"other_fix": True}), tmp_path)
    assert scores["stems"]["other"]["sdr"] == pytest.approx(sdr(OTHER + DRUMS, VOCALS + OTHER + DRUMS))


@pytest.mark.parametrize("mixture", [False, True])
def test_other_fix_changes_no_score_of_four_clean_stems(tmp_path, mixture):
    stems = {name: noise(2, 6000, seed) for seed, name in enumerate(STEMS)}
    write_song(tmp_path / "a", **stems, **({"mixture": sum(stems.values())} if mixture else {}))
    off, on = (validate(gains_separator([0.3] * 4, training={"other_fix": it}), tmp_path) for it in (False, True))
    assert on["stems"]["other"] == pytest.approx(off["stems"]["other"], abs=1e-5)


def test_doing_nothing_is_the_better_way_for_each_stem_over_all_songs(tmp_path):
    write_song(tmp_path / "a", clean=VOCALS, hiss=OTHER / 10)
    write_song(tmp_path / "b", clean=VOCALS, hiss=OTHER * 2)
    scores = validate(gains_separator([0.9, 0.1], ["clean", "hiss"]), tmp_path, metrics="k_sdr")
    assert scores["baseline_kind"] == {"clean": "input", "hiss": "equal share"}
    by_song = [scores["baseline"]["songs"][it]["clean"] for it in "ab"]
    assert [it["sdr"] for it in by_song] == pytest.approx([20, -6], abs=0.1) and by_song[0]["k_sdr"] == 100
    _, clean, hiss, *_ = format_table({"model": scores}).splitlines()
    assert "input" in clean and "equal share" in hiss


@pytest.mark.parametrize("keeps", [False, True])
def test_a_long_song_streams_and_scores_as_in_memory(tmp_path, keeps):
    vocals, other = noise(2, 150 * RATE), noise(1, 149 * 22050, seed=1)
    write(tmp_path / "songs/a/vocals.wav", vocals), write(tmp_path / "songs/a/other.wav", other, 22050)
    separator, roots = gains_separator([0.75, 0.25], TWO, audio={"chunk_size": 65536}), [tmp_path / "songs"]
    songs, keep = (
        find_songs(roots, separator.config, "wav"),
        ValidationOutputs({"a": tmp_path / "out"} if keeps else {}, 0, None),
    )
    tracemalloc.start()  # it sees NumPy's arrays, which hold all of the audio
    try:
        scores = evaluate(separator.config, [worker_for(separator)], songs, roots, ["sdr"], keep)
        assert tracemalloc.get_traced_memory()[1] < vocals.nbytes
    finally:
        tracemalloc.stop()
    estimate = 0.75 * (vocals + fit_length(resample(other, 22050, RATE), vocals.shape[1]))
    assert scores["stems"]["vocals"]["sdr"] == pytest.approx(sdr(vocals, estimate), abs=1e-4)
    assert not keeps or agreement(estimate, read(tmp_path / "out/vocals.wav")) > 100


def test_stems_of_unlike_rate_channels_and_length(tmp_path):
    write(tmp_path / "a/vocals.wav", tone(1, 16000, 16000), 16000)
    write(tmp_path / "a/other.wav", tone(2, RATE - 100, RATE))
    assert validate(gains_separator([0.5, 0.5], TWO), tmp_path)["mean"]["sdr"] > 30


def test_extension_chooses_between_two_files(tmp_path):
    write_song(tmp_path / "a", vocals=0 * VOCALS, other=OTHER)
    write(tmp_path / "a/vocals.flac", VOCALS)
    separator = gains_separator([0.5, 0.5], TWO)
    assert [validate(separator, tmp_path, extension=it)["song_counts"]["vocals"] for it in ("wav", "flac")] == [0, 1]


def test_nothing_to_score(tmp_path):
    write_song(tmp_path / "a", other=OTHER)
    with pytest.raises(UserError, match="nothing to score"):
        validate(gains_separator([1.0], TWO, training={"target_instrument": "vocals"}), tmp_path)


def test_a_damaged_song_is_named_and_the_status_is_1(run, cli, tmp_path):
    write_song(tmp_path / "good", vocals=VOCALS)
    write_song(tmp_path / "bad", vocals=VOCALS * np.nan)
    outcome = cli("valid", "--start_check_point", run.folder, "--valid_path", tmp_path, "--report", tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert (outcome.status, list(scores["songs"]), list(scores["skipped"])) == (1, ["good"], ["bad"])


def test_a_song_with_non_finite_output_is_named_and_counted(cli, tmp_path):
    write_song(tmp_path / "songs/good", vocals=VOCALS, other=OTHER)
    write_song(tmp_path / "songs/wild", vocals=VOCALS * 1e38)
    save_model(tmp_path / "a.ckpt")
    outcome = cli("valid", "--start_check_point", tmp_path / "a.ckpt", "--valid_path", tmp_path / "songs")
    assert outcome.status == 1 and "1 of 1" in outcome.out
    assert "wild is not scored. The model produced NaN" in outcome.err and "Skipped 1 of 2 songs: wild" in outcome.err


def test_report_keeps_names_as_text(tmp_path):
    for name in ("=1+1", 'a, "b" 歌'):
        write_song(tmp_path / name, vocals=VOCALS, mixture=VOCALS + OTHER)
    scores = validate(gains_separator([0.5, 0.5], TWO), tmp_path)
    write_report(scores, tmp_path)

    assert json.loads((tmp_path / "scores.json").read_bytes()) == scores
    with (tmp_path / "scores.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["song"] for row in rows[::2]] == ["'=1+1", 'a, "b" 歌']
    assert (float(rows[0]["sdr"]), rows[1]["sdr"]) == (scores["songs"]["=1+1"]["vocals"]["sdr"], "")


def test_the_next_song_is_read_and_the_last_scored_while_the_network_runs(tmp_path, monkeypatch):
    for name in "abc":
        write_song(tmp_path / name, vocals=VOCALS, other=OTHER)
    separator, order, running = gains_separator([0.5, 0.5], TWO), [], []
    read, scored, hold, score = threading.Semaphore(0), threading.Semaphore(0), SongReader.read, Scorer.score

    def estimator(song):
        running.append(song.name)
        order.append(song.name)
        if len(order) == 1:
            assert read.acquire(timeout=30) and read.acquire(timeout=30)
        if len(order) == 2:  # the third is read only once the first is done
            assert scored.acquire(timeout=30) and read.acquire(timeout=30)
        yield from separating(separator)(song)
        assert running == [song.name]
        running.clear()

    monkeypatch.setattr(SongReader, "read", lambda it, *cut: (it._held or read.release(), hold(it, *cut))[1])
    monkeypatch.setattr(Scorer, "score", lambda *given: (scored.release(), score(*given))[1])
    songs, metrics = find_songs([tmp_path], separator.config, "wav"), ["sdr", "si_sdr"]
    scores = evaluate(separator.config, [Worker(estimator, separator.device)], songs, [tmp_path], metrics)
    assert list(scores["songs"]) == ["a", "b", "c"] == sorted(order)
