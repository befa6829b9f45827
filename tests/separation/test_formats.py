"""The formats that stems are written in, and their tags."""

import io
import os

import av
import numpy as np
import pytest
import soundfile
from PIL import Image
from scipy.signal import correlate

from stemsmith import UserError
from stemsmith.audio.arrays import resample
from stemsmith.audio.formats import FORMATS, LOSSY, OutputFormat
from stemsmith.audio.pipes import write_pipe
from stemsmith.audio.reading import AudioFile
from stemsmith.audio.tags import Cover, Tags
from stemsmith.audio.writing import encoding, write_audio
from tests.helpers import RATE, agreement, gains_separator, noise, read, write
from tests.media import encode

TEXT = {"artist": "Åse & Co", "album": "=1+1", "title": '夜の data PEAK; a="b" 🎵'}


def through(song, **options):
    [path] = gains_separator([1.0], ["a"]).separate_file(song, song.parent / "stems", **options)
    return path


def picture(kind="JPEG"):
    """Too large for one page of an Ogg."""
    Image.frombytes("RGB", (401, 333), np.random.default_rng(0).bytes(401 * 333 * 3)).save(data := io.BytesIO(), kind)
    return Cover({"JPEG": "mjpeg", "PNG": "png"}[kind], 401, 333, data.getvalue())


def tagged_flac(path, cover=None):
    with path.open("w+b") as file, encoding(file, path, RATE, 2, 0, "PCM_16", tags=Tags(TEXT, cover)) as append:
        append(noise(2, 5000))
    return path


# An MP3's padding takes two frames at the first length, and the second is an Ogg of one page.
@pytest.mark.parametrize(
    ("rate", "channels", "length"), [(44100, 2, 60 * 1152 + 30), (48000, 1, 500), (96000, 2, 9000)]
)
@pytest.mark.parametrize("name", FORMATS)
def test_a_stem_has_the_length_of_its_input_and_no_lag(tmp_path, caplog, name, rate, channels, length):
    audio = noise(channels, length)
    stem = AudioFile.probe(through(write(tmp_path / "a.wav", audio, rate), format=name))
    expected_rate = {"opus": 48000, "mp3": min(rate, 48000)}.get(name, rate)
    expected, decoded = resample(audio, rate, expected_rate), stem.decode()
    assert (stem.path.suffix, stem.sample_rate, decoded.shape) == (f".{name}", expected_rate, expected.shape)
    assert correlate(decoded[0], expected[0]).argmax() == expected.shape[1] - 1
    assert ("is converted to 48000 Hz" in caplog.text) == (expected_rate != rate)


@pytest.mark.parametrize("name", FORMATS)
def test_a_single_sample_gives_a_file_that_opens(tmp_path, name):
    assert AudioFile.probe(through(write(tmp_path / "a.wav", noise(2, 1), 192000), format=name)).frames


@pytest.mark.parametrize("name", LOSSY)
def test_the_bit_rate_is_followed(tmp_path, name):
    song = write(tmp_path / "a.wav", noise(2, 4 * RATE))  # long enough for headers to count little
    for asked, kilobits in ("96k", 96), (192_000, 192):
        assert through(song, format=name, bitrate=asked).stat().st_size / 500 == pytest.approx(kilobits, rel=0.2)


@pytest.mark.parametrize(("name", "most"), [("mp3", 160), ("m4a", 96), ("opus", 256)])
def test_a_bit_rate_beyond_the_codec_is_lowered_with_a_note(tmp_path, caplog, name, most):
    through(write(tmp_path / "a.wav", noise(1, 3000), 16000), format=name, bitrate=320)
    assert f"goes up to {most} kbit/s" in caplog.text


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (("wma", None, None), "no format 'wma'"),
        (("mp3", "PCM_16", None), "--pcm_type is for WAV and FLAC"),
        (("flac", None, 192), "--bitrate is for"),
        (("mp3", None, "100k"), "mp3 takes 32, 40"),
        (("opus", None, "high"), "opus takes 16 to 510"),
    ],
)
def test_a_setting_that_the_format_lacks_is_refused(choice, message):
    with pytest.raises(UserError, match=message):
        OutputFormat.choose(*choice)


def test_one_stem_as_a_tagged_mp3(cli, base, tmp_path):
    song, store = tagged_flac(tmp_path / "a.flac"), tmp_path / "stems"
    start = ["inference", "--start_check_point", base, "--input_folder", song, "--store_dir", store, "--format", "mp3"]
    assert "different formats" in cli(*start, "--flac_file").err
    assert cli(*start, "--stems", "drums").status == 0
    assert list(store.rglob("*.*")) == [store / "a/drums.mp3"]
    with soundfile.SoundFile(store / "a/drums.mp3") as stem:
        assert (stem.artist, stem.album, stem.frames) == ("Åse & Co", "=1+1", 5000)
    assert cli(*start, "--stems", "drums", "--no_tags").status == 0
    assert Tags.read(store / "a/drums.mp3") == Tags()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("name", FORMATS)
def test_tags_stay_text_and_the_cover_its_bytes(tmp_path, name, kind):
    stem = through(tagged_flac(tmp_path / "a.flac", cover := picture(kind)), format=name)
    assert Tags.read(stem) == Tags(TEXT | {"title": f"{TEXT['title']} (a)"}, None if name == "wav" else cover)
    assert AudioFile.probe(stem).length_at(RATE) == 5000


@pytest.mark.parametrize("name", FORMATS)
def test_stems_keep_what_djs_sort_by(tmp_path, name):
    id3 = {"genre": "Drüm & Bass", "date": "1999", "track": "3/12", "TBPM": "174", "TKEY": "F♯m"}
    stem = through(encode(tmp_path / "a.mp3", noise(2, 5000), RATE, "libmp3lame", tags=id3), format=name)
    expected = {"genre": "Drüm & Bass", "date": "1999", "track": "3/12", "bpm": "174", "initialkey": "F♯m"}
    assert Tags.read(stem).text == expected | {"title": "a (a)"}
    assert AudioFile.probe(stem).length_at(RATE) == 5000
    own_name = {"wav": b"TKEY", "mp3": b"TKEY", "m4a": b"tmpo"}.get(name, b"BPM=174")
    assert own_name in stem.read_bytes()


def test_the_tempo_of_a_wav_beyond_4_gb_is_kept(tmp_path):
    path, tags = tmp_path / "a.wav", Tags({"title": "odd", "bpm": "90.5"})
    with path.open("w+b") as file, encoding(file, path, RATE, 1, 2**32, "PCM_24", tags=tags) as append:
        append(noise(1, 101))
    assert (path.read_bytes()[:4], Tags.read(path), AudioFile.probe(path).frames) == (b"RF64", tags, 101)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "alac"), ("a.mkv", "flac")])
def test_a_video_whose_sound_starts_late_gets_a_note(tmp_path, caplog, name, codec):
    through(encode(tmp_path / name, noise(2, 5000), RATE, codec, video=True))
    assert not caplog.text
    stem = through(encode(tmp_path / name, noise(2, 5000), RATE, codec, video=True, start=RATE // 2))
    assert "starts 0.500 s after its picture" in caplog.text and agreement(noise(2, 5000), read(stem)) > 60


def test_a_decoder_s_remarks_stay_off_the_console(tmp_path, capfd):
    song = encode(tmp_path / "a.mp3", noise(2, 5000), RATE, "libmp3lame")
    song.write_bytes(song.read_bytes() + bytes(5000))
    through(song)
    (tmp_path / "b.mp3").write_bytes(bytes(range(200)) * 50)
    with pytest.raises(UserError, match=r"b\.mp3"):
        AudioFile.probe(tmp_path / "b.mp3")
    os.write(2, b"ours")
    assert capfd.readouterr().err == "ours"


@pytest.mark.parametrize("length", [4096, 8192])
def test_an_ogg_that_ends_with_a_whole_packet(tmp_path, length):
    audio = 0.1 * np.random.default_rng(0).standard_normal((2, length), np.float32)
    write_audio(tmp_path / "a.ogg", audio, RATE, "VORBIS")
    soundfile.write(tmp_path / "b.ogg", audio.T, RATE)
    assert np.array_equal(read(tmp_path / "a.ogg"), read(tmp_path / "b.ogg"))


def test_a_wav_tagged_on_windows_and_titled_by_its_name(tmp_path):
    song = tmp_path / "Natt på.wav"
    with soundfile.SoundFile(song, "w", RATE, 1) as file:
        file.artist = "?se"
        file.write(np.zeros(100))
    song.write_bytes(song.read_bytes().replace(b"?se", "Åse".encode("cp1252")))
    assert Tags.read(through(song, format="flac")).text == {"artist": "Åse", "title": "Natt på (a)"}


def test_the_name_of_a_video_s_track_is_no_title(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("flac", rate=RATE, layout="mono")
        stream.metadata["title"], frame = "Stereo", av.AudioFrame.from_ndarray(noise(1, 100), "flt", "mono")
        frame.rate = RATE
        container.mux(stream.encode(frame) + stream.encode())
    assert Tags.read(tmp_path / "a.mkv") == Tags()


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_of_the_user_is_set_aside_and_the_same_stem_is_not(tmp_path, monkeypatch, name):
    song, place = tagged_flac(tmp_path / "a.flac", picture()), tmp_path / f"stems/a/a.{name}"
    place.parent.mkdir(parents=True)
    place.write_text("mine")
    for cache in ("one", "two"):  # without the record of what it wrote, only the same bytes are known as its own
        monkeypatch.setenv("STEMSMITH_CACHE", str(tmp_path / cache))
        through(song, format=name)
    assert {it.name for it in place.parent.iterdir()} == {f"a.{name}", f"a.backup.{name}"}
    assert place.with_name(f"a.backup.{name}").read_text() == "mine"


@pytest.mark.parametrize("name", ["mp3", "m4a", "ogg", "opus"])
def test_a_full_disk_is_named(tmp_path, name):
    class Small(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > 2000:
                raise OSError(28, "No space left on device")
            return super().write(data)

    header = 48000, 2, 0, LOSSY[name].subtype, 128
    with pytest.raises(UserError, match="No space left"), encoding(Small(), tmp_path / f"a.{name}", *header) as append:
        append(noise(2, 20_000))


def test_blended_files_take_a_format_and_the_first_one_s_tags(cli, tmp_path):
    files = tagged_flac(tmp_path / "a.flac"), write(tmp_path / "b.wav", noise(2, 5000))
    assert cli("ensemble", "--files", *files, "--output", tmp_path / "c.ogg", "--bitrate", "500").status == 0
    assert Tags.read(tmp_path / "c.ogg").text == TEXT and agreement(noise(2, 5000), read(tmp_path / "c.ogg")) > 20


def test_a_pipe_says_when_it_lowers_the_bit_rate(caplog):
    write_pipe(pipe := io.BytesIO(), iter([noise(2, 16000)]), 16000, OutputFormat.choose("mp3", bitrate=320))
    assert "goes up to 160 kbit/s" in caplog.text and len(pipe.getvalue()) < 1.3 * 160_000 / 8
