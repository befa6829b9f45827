"""Separating files: their formats, their names, their length, and batches that stop."""

import os
import struct
import subprocess
import sys
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import stemsmith
from stemsmith import UserError
from stemsmith.audio.arrays import resample
from stemsmith.audio.formats import OutputFormat
from stemsmith.audio.spectrogram import draw_bare_spectrogram
from stemsmith.audio.streams import join, resampled, windows
from stemsmith.audio.writing import audio_writer
from stemsmith.separation import to_files
from stemsmith.separation.chain import Chain
from stemsmith.separation.chunks import overlap_add
from stemsmith.separation.naming import Naming
from stemsmith.separation.to_files import SeparationOptions, separate_files
from tests.helpers import ROOT, STEMS, agreement, gains_separator, noise, read, save_model, tone, write
from tests.media import as_if_piped, encode

RATE, LENGTH = 48000, 72_000


def separate(song, separator=None, subtype="FLOAT", extract_instrumental=False, **options):
    """Through an identity network by default. Returns the stems' files, or nothing if the song was skipped."""
    chain = Chain(separator or gains_separator([1.0], ["a"]), extract_instrumental=extract_instrumental)
    plan = Naming(song, song.parent / "stems").plan(chain.stems)
    skipped = separate_files(chain, plan, SeparationOptions(OutputFormat(subtype=subtype), **options))
    return {} if skipped else plan[song]


def files_in(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


@given(length=st.integers(1, 400), overlap=st.sampled_from([1, 4 / 3, 4]), window=st.sampled_from(["flat", "triangle"]))
def test_the_windows_of_demucs_weigh_and_pad_as_stated(length, overlap, window):
    def network(chunk):
        return chunk.cumsum(1)[None]

    audio, total, weights = noise(2, length), np.zeros((1, 2, length)), np.zeros(length)
    shape = np.minimum(np.arange(1, 100), np.arange(99, 0, -1)) if window == "triangle" else np.ones(99)
    for start in range(0, length, int(99 // overlap)):
        size = min(99, length - start)
        lead = (99 - size) // 2 if window == "triangle" else 0
        chunk = np.pad(audio, ((0, 0), (99, 99)))[:, 99 + start - lead :][:, :99]
        total[..., start : start + size] += network(chunk)[..., lead : lead + size] * shape[:size]
        weights[start : start + size] += shape[:size]
    found = overlap_add(lambda it: map(network, it), windows([audio], 50, 50), chunk=99, overlap=overlap, window=window)
    np.testing.assert_allclose(join(found), total / weights, atol=1e-5)


@given(length=st.integers(1, 3000), block=st.integers(1, 700), overlap=st.integers(1, 4))
def test_the_size_of_blocks_changes_nothing(length, block, overlap):
    def through(blocks):
        return join(
            overlap_add(lambda chunks: (it.cumsum(1)[None] for it in chunks), blocks, chunk=99, overlap=overlap)
        )

    audio = noise(2, length)
    np.testing.assert_array_equal(through(windows([audio], block, block)), through(iter([audio])))
    streamed = join(resampled(windows([audio], block, block), 44100, RATE))
    np.testing.assert_allclose(streamed, resample(audio, 44100, RATE), atol=1e-6)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *[("a.wav", "pcm_s24le"), ("a.aiff", "pcm_s16be"), ("a.flac", "flac"), ("a.ogg", None), ("a.opus", "libopus")],
        *[("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.m4a", "alac"), ("a.webm", "libopus")],
        *[("video.mp4", "aac"), ("video.mkv", "flac"), ("video.mov", "pcm_s24le")],
    ],
)
def test_stems_have_the_rate_channels_length_and_timing_of_any_format(tmp_path, name, codec, channels):
    audio, song = tone(channels, LENGTH, RATE), tmp_path / name
    encode(song, audio, RATE, codec, video="video" in name) if codec else write(song, audio, RATE)
    stem = separate(song)["a"]
    assert soundfile.info(stem).samplerate == RATE
    assert agreement(audio, read(stem)) > 20


@pytest.mark.parametrize("loud", [slice(0, 10_000), slice(20_000, None)])
def test_an_mp3_without_a_length_header_is_read_to_its_end(tmp_path, loud):
    audio = np.zeros((2, LENGTH), np.float32)
    audio[:, loud] = noise(2, LENGTH)[:, loud]  # the first frame's bit rate is far from the mean
    song = encode(tmp_path / "a.mp3", audio, RATE, "libmp3lame", write_xing="0")
    assert 0 <= read(separate(song)["a"]).shape[1] - LENGTH < 3 * 1152  # the encoder's delay and padding


def test_joined_mp3s_are_read_past_the_first_header(tmp_path):
    song = encode(tmp_path / "a.mp3", noise(2, LENGTH), RATE, "libmp3lame", id3v2_version="0")
    song.write_bytes(2 * song.read_bytes())
    assert read(separate(song)["a"]).shape[1] >= 2 * LENGTH


def ape_picture():
    picture = b"\xff\xd8\xff\xe0" + np.random.default_rng(0).bytes(100_000)
    item = struct.pack("<II", len(picture), 2) + b"Cover Art (Front)\0" + picture
    header, footer = (b"APETAGEX" + struct.pack("<4I8x", 2000, len(item) + 32, 1, it << 28) for it in (10, 8))
    return header + item + footer


def with_a_damaged_frame(mp3):
    start = mp3.index(b"\xff\xfb", len(mp3) // 2)
    return mp3[:start] + bytes(40) + mp3[start + 40 :]


@pytest.mark.parametrize(
    ("source", "codec", "options", "change", "name"),
    [
        ("a.mp3", "libmp3lame", {"write_xing": "0"}, bytes, "a.wav"),
        ("a.aac", "aac", {}, bytes, "a.wav"),
        ("a.ac3", "ac3", {}, bytes, "a.ac3"),
        ("a.m4a", "aac", {}, bytes, "a.mp3"),
        ("a.wav", "pcm_s16le", {}, bytes, "a.raw"),
        ("a.flac", "flac", {}, bytes, "a"),
        ("a.flac", "flac", {}, as_if_piped, "a.flac"),
        ("a.mp3", "libmp3lame", {}, lambda it: it + ape_picture(), "a.mp3"),
        ("a.mp3", "libmp3lame", {}, lambda it: it + bytes(50_000), "a.mp3"),
        ("a.mp3", "libmp3lame", {}, with_a_damaged_frame, "a.mp3"),
    ],
)
def test_content_decides_and_the_file_is_separated_whole(tmp_path, caplog, source, codec, options, change, name):
    audio = noise(2, LENGTH)
    audio[:, :30_000] = 0  # the first frames' bit rate is far from the mean
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / name).write_bytes(change(encode(tmp_path / source, audio, RATE, codec, **options).read_bytes()))
    (folder / "notes.txt").write_text("Take 2 is better.")
    draw_bare_spectrogram(folder / "cover.jpg", audio, RATE)
    separator, plan = gains_separator([1.0], ["a"]), Naming(folder, tmp_path / "out").plan(["a"])
    assert list(plan) == [folder / name] and not separate_files(separator, plan, SeparationOptions())
    assert abs(read(tmp_path / "out/a/a.wav").shape[1] - LENGTH) < 3 * 1152  # delay, padding or the lost frame
    assert ("cannot be decoded" in caplog.text) == (change is with_a_damaged_frame)


@pytest.mark.parametrize(("name", "codec"), [("a.ogg", None), ("a.opus", "libopus"), ("a.webm", "libopus")])
def test_a_file_that_ends_early_is_named(tmp_path, caplog, name, codec):
    song, audio = tmp_path / name, noise(2, 4 * LENGTH)
    encode(song, audio, RATE, codec) if codec else write(song, audio, RATE)
    song.write_bytes(song.read_bytes()[: song.stat().st_size // 2])
    assert not separate(song) and f"{name} is cut short" in caplog.text


def test_padding_after_an_ogg_is_no_cut_and_a_hole_in_one_is_damage(tmp_path, caplog):
    song = write(tmp_path / "a.ogg", noise(2, 4 * LENGTH), RATE)
    whole = song.read_bytes()
    song.write_bytes(whole + bytes(50_000))
    assert read(separate(song)["a"]).shape[1] == 4 * LENGTH
    song.write_bytes(whole[: len(whole) // 2] + bytes(9000) + whole[len(whole) // 2 + 9000 :])
    assert not separate(song) and "a.ogg is damaged" in caplog.text


def test_a_longer_second_track_is_no_sign_of_a_cut(tmp_path):
    with av.open(str(tmp_path / "a.mka"), "w") as container:
        for stream, seconds in [(container.add_stream("flac", rate=RATE, layout="mono"), it) for it in (1, 3)]:
            frame = av.AudioFrame.from_ndarray(noise(1, seconds * RATE), "flt", "mono")
            frame.rate, frame.pts = RATE, 0
            container.mux(stream.encode(frame) + stream.encode())
    assert read(separate(tmp_path / "a.mka")["a"]).shape == (1, RATE)


@pytest.mark.parametrize("layout", ["5.1", "7.1"])
def test_a_video_in_surround_is_mixed_down_with_every_channel(tmp_path, caplog, layout):
    channels, half = int(layout[0]) + 1, 0.5**0.5
    audio = noise(channels, 5000)
    song = encode(tmp_path / "film.mkv", audio, 44100, "flac", layout=layout, video=True)
    expected = audio[:2] + half * (audio[2] + audio[3] + audio[4:].reshape(-1, 2, 5000).sum(axis=0))
    assert agreement(expected, read(separate(song)["a"])) > 60
    assert f"{channels} channels, which are all mixed down" in caplog.text


def test_an_audio_file_in_surround_is_refused(tmp_path, caplog):
    assert not separate(write(tmp_path / "a.wav", noise(6, 100)))
    assert "has 6 channels. Mix it down" in caplog.text


def test_a_file_gives_what_its_array_gives(run, tmp_path):
    separator = stemsmith.load(run.folder, overrides={"inference.normalize": True, "inference.batch_size": 3})
    song, method = write(tmp_path / "a.wav", noise(2, LENGTH) + 0.1, RATE), {"use_tta": True, "bigshifts": 2}
    expected, stems = separator.separate(read(song), RATE, **method), separate(song, separator, **method)
    assert all(np.array_equal(read(stems[name]), expected[name]) for name in STEMS)


def test_a_mono_model_separates_each_channel_on_its_own(tmp_path):
    save_model(tmp_path / "mono.ckpt", model={"stereo": False})
    separator, audio = stemsmith.load(tmp_path / "mono.ckpt", overrides={"inference.normalize": True}), noise(2, 9000)
    audio[1] *= 0.1
    stem = read(separate(write(tmp_path / "a.wav", audio), separator)["bass"])
    np.testing.assert_allclose(stem, [separator.separate(it)["bass"] for it in audio], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"subtype": "PCM_16", "bigshifts": 2, "extract_instrumental": True}])
def test_memory_does_not_grow_with_length(tmp_path, options):
    separator = gains_separator([1.0], ["a"], audio={"chunk_size": 65536}, inference={"normalize": bool(options)})
    audio = noise(2, 180 * RATE)
    song = write(tmp_path / "a.wav", audio, RATE, "PCM_16")
    tracemalloc.start()  # it sees NumPy's arrays, which hold all of the audio
    try:
        assert separate(song, separator, **options)
        assert tracemalloc.get_traced_memory()[1] < audio.nbytes / 2
    finally:
        tracemalloc.stop()


def test_damage_late_in_a_file_leaves_no_part_of_a_stem(tmp_path):
    audio = noise(2, 200_000)
    audio[0, -1] = np.nan
    assert not separate(write(tmp_path / "a.wav", audio))
    assert not any((tmp_path / "stems").iterdir())


@pytest.mark.parametrize(("frames", "kind"), [(2**29 - 2**18, "WAV"), (2**29, "RF64")])
def test_float_stereo_of_four_gigabytes_is_rf64(tmp_path, frames, kind):
    with audio_writer(tmp_path / "a.wav", RATE, 2, frames, "FLOAT") as append:
        append(noise(2, 100))
    assert soundfile.info(tmp_path / "a.wav").format == kind
    np.testing.assert_array_equal(read(tmp_path / "a.wav"), noise(2, 100))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("name", ["out.wav", "out.flac"])
def test_a_full_disk_is_one_message_and_leaves_nothing(tmp_path, name):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))"
    limited = f"{limit}; from stemsmith.cli import main; raise SystemExit(main())"
    flags = ["ensemble", "--files", write(tmp_path / "a.wav", noise(2, 200_000)), "--output", tmp_path / name]
    done = subprocess.run([sys.executable, "-Bc", limited, *flags], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "Cannot write" in done.stderr
    assert files_in(tmp_path) == {"a.wav"}


@pytest.fixture
def infer(cli, base, tmp_path):
    for name in ("a.wav", "deep/b.flac"):
        write(tmp_path / "in" / name, noise(2, 3000))
    paths = ["--input_folder", tmp_path / "in", "--store_dir", tmp_path / "out"]
    return lambda *more: cli("inference", "--start_check_point", base, *paths, *more)


def test_an_interrupted_batch_goes_on_where_it_stopped(infer, tmp_path, monkeypatch):
    def interrupted_in_b(stems, paths, like, *more, write_stems=to_files.write_stems):
        def blocks():
            yield from stems
            if like.path.stem == "b":
                raise KeyboardInterrupt

        write_stems(blocks(), paths, like, *more)

    with monkeypatch.context() as patch:
        patch.setattr(to_files, "write_stems", interrupted_in_b)
        assert infer().status == 130
    out = tmp_path / "out"
    assert files_in(out) == {f"a/{stem}.wav" for stem in STEMS}
    (out / "deep/b/.bass.wav.1.partial").touch()  # as a kill leaves it
    before = (out / "a/bass.wav").stat()
    assert "Kept the stems of 1 file," in infer().out
    assert os.path.samestat(before, (out / "a/bass.wav").stat())
    assert files_in(out) == {f"{song}/{stem}.wav" for song in ("a", "deep/b") for stem in STEMS}


@pytest.mark.parametrize(
    "flags",
    [
        ["--use_tta"],
        ["--bigshifts", 2],
        ["--exact_sum"],
        ["--no_tags"],
        ["--pcm_type", "PCM_16"],
        ["--precision", "bf16"],
        ["--set", "inference.num_overlap=4"],
    ],
)
def test_other_options_make_the_stems_again(infer, flags, monkeypatch):
    monkeypatch.setattr("stemsmith.separation.separator.has_fast", lambda precision, device: True)
    kept = ["Kept" in infer(*more).out for more in ([], flags, flags, [])]
    assert kept == [False, False, True, False]


def test_other_weights_another_input_or_a_missing_stem_make_them_again(infer, base, tmp_path):
    infer()
    save_model(base)
    assert "Kept" not in infer().out
    write(tmp_path / "in/a.wav", noise(2, 3000, seed=1))
    assert "Kept the stems of 1 file," in infer().out
    (tmp_path / "out/deep/b/bass.wav").unlink()
    assert "Kept the stems of 1 file," in infer().out


def test_a_template_and_spectrograms(infer, tmp_path):
    template = "{model_type}/{dir_name}/{file_name}.{extension} by {model}.{instr}"
    assert infer("--filename_template", template).status == 0
    assert {"bs_roformer/a.wav by base.bass.wav", "bs_roformer/deep/b.flac by base.drums.wav"} < files_in(
        tmp_path / "out"
    )
    assert infer("--input_folder", tmp_path / "in/a.wav", "--draw_spectro", 0.01).status == 0
    assert (tmp_path / "out/a/bass.jpg").read_bytes().startswith(b"\xff\xd8")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("../{file_name}/{instr}", "not a file inside"),
        ("{dir_name}{dir_name}/{instr}", "not a file inside"),
        ("{file_name}/{instr}/", "not a file inside"),
        ("{instr}", "Both the stem of"),
        ("{relative_path}", "Both the drums of"),
        ("{filename}", "Did you mean file_name?"),
        ("{instr.upper}", "no field"),
        ("{instr:d}", "cannot format"),
        ("{instr", "brace"),
    ],
)
def test_a_template_may_neither_escape_nor_collide(infer, tmp_path, template, message):
    outcome = infer("--filename_template", template)
    assert outcome.status == 2 and message in outcome.err
    assert files_in(tmp_path) == {"base.ckpt", "in/a.wav", "in/deep/b.flac"}


def test_odd_names_stay_inside_the_store(tmp_path):
    for name in ("...wav", "{instr}.wav"):
        (tmp_path / name).touch()
    plan = Naming(tmp_path, tmp_path / "out").plan(["a"])
    assert [it["a"] for it in plan.values()] == [tmp_path / "out/...wav/a.wav", tmp_path / "out/{instr}/a.wav"]
    with pytest.raises(UserError, match="not a file inside"):
        Naming(tmp_path, tmp_path / "out", f"{tmp_path}/other/{{file_name}}")


def test_names_are_valid_and_distinct_on_windows_and_macos(tmp_path):
    for name in ("Song.wav", "song.wav", "song (2).wav", "Wait....wav", "Wait .wav", "Vol. 1./a.wav"):
        write(tmp_path / "in" / name, noise(1, 10))
    if len(files_in(tmp_path)) < 6:
        pytest.skip("this file system cannot hold such inputs")
    plan = Naming(tmp_path / "in", tmp_path / "out").plan(["a"])
    folders = {it["a"].parent.relative_to(tmp_path / "out").as_posix() for it in plan.values()}
    assert folders == {"Song", "song (2)", "song (3)", "Wait", "Wait (2)", "Vol. 1/a"}


def test_the_remainder_of_a_backing_model_is_the_vocals(tmp_path):
    separator = gains_separator([0.25], ["vocals", "other"], training={"target_instrument": "other"})
    stems = separate(write(tmp_path / "a.wav", noise(2, 100)), separator, extract_instrumental=True)
    assert list(stems) == ["other", "vocals"] and agreement(0.75 * noise(2, 100), read(stems["vocals"])) > 100


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--bigshifts", 0], "1 or more"), (["--draw_spectro", -1], "0 or more"), (["--device_ids", 0, 0], "twice")],
)
def test_flags_out_of_range(infer, flags, message):
    outcome = infer(*flags)
    assert outcome.status == 2 and message in outcome.err


def test_a_namesake_from_another_folder_does_not_replace_stems(infer, tmp_path):
    assert infer("--skip_errors", "--disable_detailed_pbar").status == 0
    before = (tmp_path / "out/a/bass.wav").read_bytes()
    outcome = infer("--input_folder", write(tmp_path / "album 2/a.wav", noise(2, 3000, seed=1)))
    assert outcome.status == 1 and "holds the stems of" in outcome.err
    assert (tmp_path / "out/a/bass.wav").read_bytes() == before


def test_a_name_that_is_too_long_costs_only_its_song(infer, tmp_path):
    write(tmp_path / f"in/{'歌' * 83}.wav", noise(2, 100))
    assert infer("--filename_template", "{file_name}_{instr}").status == 1 and (tmp_path / "out/b_bass.wav").exists()


def test_an_ensemble_does_not_blend_two_meanings_of_other(base, tmp_path):
    save_model(tmp_path / "two.ckpt", training={"instruments": ["vocals", "other"]})
    audio, models = noise(2, 5000), [base, tmp_path / "two.ckpt"]
    four, two = (stemsmith.load(model).separate(audio) for model in models)
    assert agreement((audio - four["vocals"] + two["other"]) / 2, stemsmith.load(models).separate(audio)["other"]) > 100
