import shutil

import numpy as np
import pytest
import soundfile

from stemsmith.audio.writing import write_audio
from stemsmith.data.index.layouts import list_songs
from stemsmith.data.index.songs import index_songs
from stemsmith.data.index.stem_names import StemNames
from tests.helpers import RATE, STEMS, noise, save_config, tiny_config, tone

LENGTH = 9000
KICK, BASS, GUITAR, VOICE = (noise(2, LENGTH, seed) for seed in range(4))
TRACKS = {"01 Kick": KICK, "02 Bass": BASS, "03 Gtr": GUITAR, "04 Vox": VOICE}
MIX = KICK + BASS + GUITAR + VOICE


@pytest.fixture
def source(tmp_path):
    return tmp_path / "src"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def prepare(cli, source, out):
    return lambda *flags: cli("prepare", source, "--output", out, *flags)


def write(folder, tracks, rate=RATE):
    for name, audio in tracks.items():
        (path := folder / f"{name}.wav").parent.mkdir(parents=True, exist_ok=True)
        write_audio(path, audio, rate)


def read(folder, stem):
    return soundfile.read(next(file for file in folder.iterdir() if file.stem == stem), dtype="float32")[0].T


def snapshot(folder):
    return {it: it.stat().st_mtime_ns for it in (folder, *folder.rglob("*"))}


def delayed(audio, samples):
    return np.pad(audio, ((0, 0), (samples, 0))) if samples > 0 else audio[:, -samples:]


def test_an_untidy_export_becomes_songs_that_train(prepare, source, out):
    mono = {"04 OH-L": KICK[:1], "05 OH-R": KICK[1:], "Audio Files/BassDI": BASS[:1, :5000], "Gtr L": GUITAR[:1]}
    write(source / "=Été", mono | {"Click": MIX, "Zorp": VOICE, "Rough Mix": MIX, "Master": MIX})
    write(source / "=Été", {"LeadVox_comp": tone(2, 4800, 48000)}, 48000)
    soundfile.write(source / "=Été/Zorp.flac", VOICE.T, RATE)
    write(source / "Album/B", TRACKS)
    (source / "=Été/notes.txt").write_text("Louder!")
    before = snapshot(source)

    status, printed, _ = prepare()

    song = out / "=Été"
    assert status == 0 and snapshot(source) == before
    assert np.array_equal(read(song, "drums"), KICK)
    assert np.array_equal(read(song, "bass"), np.pad(BASS[[0, 0], :5000], ((0, 0), (0, 4000))))
    assert np.array_equal(read(song, "other"), GUITAR[:1] + VOICE)
    assert np.allclose(read(song, "vocals")[:, 500:4000], tone(2, 4000, RATE)[:, 500:], atol=1e-3)
    assert "Unknown names: =Été/Zorp.wav (other)" in printed and "add up to Master.wav" in printed
    assert "\n'=Été/Click.wav,ignore," in (out / "plan.csv").read_text("utf-8")
    names = StemNames(tiny_config())
    index = index_songs(list_songs([out], names, "train"), names, "everything")
    assert {it.name: list(it.stems) for it in index.songs} == {"=Été": STEMS, "Album/B": STEMS} and not index.notes


def test_one_song_in_folders_by_instrument(prepare, source, out):
    write(source, {"Drums/Mic 1": KICK, "02 Vocals/Anna": VOICE})
    assert "no track goes into them: bass, other" in prepare().out
    assert np.array_equal(read(out / "src", "vocals"), VOICE) and not read(out / "src", "bass").any()


def test_loose_files_beside_folders_are_a_song_only_if_they_are_tracks(prepare, source):
    write(source, {"A": MIX, "Drums/Kick": KICK, "Old/Vox": VOICE})
    _, printed, error = prepare("--dry_run")
    assert "a song's folder: A.wav" in error and printed.startswith("Drums\n  Kick.wav")
    write(source, TRACKS)
    assert "  Drums/Kick.wav   drums\nOld\n" in prepare("--dry_run").out


def test_loud_sums_are_kept_as_floats_and_scaled_together_as_integers(prepare, source, out):
    write(source, {"Kick": 4 * KICK, "Snare": 4 * BASS, "Vox": VOICE})
    prepare()
    assert np.array_equal(read(out / "src", "drums"), 4 * KICK + 4 * BASS)
    assert f"{out / 'src'}: a stem peaks" in prepare("--flac_file").err
    gain = 1 / np.abs(4 * KICK + 4 * BASS).max()
    assert np.allclose(read(out / "src", "vocals"), gain * VOICE, atol=1e-6)
    assert not list(out.glob("src/*.wav"))


def test_a_config_gives_stems_rate_and_rules(prepare, source, out, tmp_path):
    write(source, TRACKS | {"Anna": KICK, "Old Vox": BASS})
    training = {"instruments": ["vocals", "guitar", "other"], "stem_files": {"guitar": ["anna"], "other": ["*"]}}
    config = save_config(tiny_config(training=training), tmp_path / "config.yaml")
    outcome = prepare("--config_path", config, "--ignore", "old*", "typo*", "--rule", "bass=Vocals")
    assert np.array_equal(read(out / "src", "guitar"), GUITAR + KICK)
    assert np.array_equal(read(out / "src", "vocals"), BASS + VOICE)
    assert "typo* (it matches no track)" in outcome.err


def test_a_dry_run_prints_the_plan_and_writes_nothing(prepare, source, out):
    write(source / "A", TRACKS)
    assert "\n  02 Bass.wav   bass\n" in prepare("--dry_run").out and not out.exists()


def test_edits_to_the_plan_hold_however_it_is_saved(prepare, source, out):
    write(source / "A", TRACKS)
    prepare()
    text = (out / "plan.csv").read_text("utf-8-sig").replace("Gtr.wav,other,,,", "Gtr.wav, Vocals,,-1,")
    (out / "plan.csv").write_text(text.replace("Kick.wav,drums,,", "Kick.wav,drums,-5,").replace(",", ";"), "utf-16")
    prepare("--rule", "gtr=vocals")
    (source / "A").rename(source / "B")
    assert "A is now called B" in prepare().out
    (source / "B").rename(source / "A")
    prepare()
    shutil.rmtree(out / "A")
    prepare()
    assert np.array_equal(read(out / "A", "vocals")[:, :LENGTH], VOICE - GUITAR)
    assert np.array_equal(read(out / "A", "drums"), delayed(KICK, 5))


@pytest.mark.parametrize(
    ("row", "cause"),
    [("a,drum,,", "line 2: the stem is drum,"), ("a,bass,2ms,", "whole number"), ("a,bass,,0", "1 or -1")],
)
def test_a_mistake_in_the_plan_is_named(prepare, source, out, row, cause):
    write(source, TRACKS)
    out.mkdir()
    (out / "plan.csv").write_text(f"track,stem,delay,polarity\n{row}\n")
    status, _, error = prepare()
    assert status == 2 and cause in error and row in (out / "plan.csv").read_text()


def test_unreadable_songs_are_skipped_and_only_what_is_missing_is_made_again(prepare, source, out):
    for song in "ABCD":
        write(source / song, TRACKS)
    (source / "B/02 Bass.wav").write_bytes(b"")
    write(source / "C", {"02 Bass": BASS * np.nan})
    status, _, error = prepare("--num_workers", 2)
    assert (
        status == 1 and "Skipped 2 songs: B, C" in error and {it.name for it in out.iterdir()} == {"A", "D", "plan.csv"}
    )

    before = snapshot(out / "A")
    for song in "BCD":
        write(source / song, {"02 Bass": VOICE})
    assert prepare().status == 0 and snapshot(out / "A") == before
    assert all(np.array_equal(read(out / song, "bass"), VOICE) for song in "BCD")


def test_the_source_is_never_the_output(cli, source):
    write(source / "A", TRACKS)
    before = snapshot(source)
    for given, output in (source, source), (source, source / "stems"), (source / "A", source):
        status, _, error = cli("prepare", given, "--output", output)
        assert status == 2 and "never written to" in error
    assert snapshot(source) == before


def test_a_bus_is_kept_and_named_by_its_sound(prepare, source, out):
    write(source, {"Kick": KICK, "Snare": BASS, "Drum Crush": 0.5 * KICK + BASS, "Vox": VOICE})
    lines = [it for it in prepare().out.splitlines() if "sounds like" in it]
    assert len(lines) == 1 and "Drum Crush.wav sounds like a bus of Kick.wav, Snare.wav" in lines[0]
    assert np.allclose(read(out / "src", "drums"), 1.5 * KICK + 2 * BASS, atol=1e-6)


def test_the_agreement_with_the_master_is_reported(prepare, source):
    write(source, TRACKS | {"Master": MIX / 0.9})
    assert "to 20.0 dB, and to 100.0 dB with the best gain for each track" in prepare().out


@pytest.mark.parametrize(("delay", "report"), [(1, "1 sample earlier"), (-3000, "3,000 samples later")])
def test_align_corrects_to_the_sample_and_leaves_what_the_master_lacks(prepare, source, out, delay, report):
    guitar = delayed(GUITAR[:, 3000:], 3000)
    master = KICK + 0.5 * BASS + guitar
    write(
        source, TRACKS | {"02 Bass": -BASS, "03 Gtr": delayed(guitar, delay), "Mix.L": master[:1], "Mix.R": master[1:]}
    )
    printed = prepare("--align").out
    assert f"03 Gtr.wav was moved {report}." in printed and "02 Bass.wav was inverted." in printed
    assert "no clear evidence of the delay or polarity of 04 Vox.wav." in printed
    for stem, audio in zip(STEMS, (KICK, BASS, guitar, VOICE), strict=True):
        assert np.array_equal(read(out / "src", stem), audio)


def test_unclear_tracks_stay_with_the_others_where_the_master_is_late(prepare, source, out):
    write(source, TRACKS | {"Master": delayed(KICK + BASS + GUITAR, 1105)})
    prepare("--align")
    assert np.array_equal(read(out / "src", "vocals"), delayed(VOICE, 1105))


@pytest.mark.parametrize(("late", "inverted"), [("03 Kick In", "06 BassDI"), ("06 BassDI", "04 OH-L")])
def test_align_restores_a_real_songs_stems(shared, prepare, source, out, late, inverted):
    from benchmarks.prepare_alignment import read_stems, studio_tracks, write_session

    song = read_stems(shared / "data/songs/test/MusicDelta_Punk")
    stems = {name: it[5 * RATE : 10 * RATE] for name, it in song.items()}
    write_session(source, studio_tracks(stems), sum(stems.values()), late, inverted)
    prepare("--align")
    for name, it in read_stems(out / "src", ".wav").items():
        assert np.square(it - stems[name]).sum() < 1e-5 * np.square(stems[name]).sum()
