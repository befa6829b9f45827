"""`remedies.csv`, and the dataset that `--fix` makes of it."""

import numpy as np
import pytest

from tests.helpers import RATE, STEMS, agreement, noise, read

SONG = {name: noise(2, 3 * RATE, seed) for seed, name in enumerate(STEMS)}
HEADER = "accept,song,stem,remedy,source,start,end\n"


@pytest.fixture
def fix(dataset, audit, tmp_path):
    (dataset(a=SONG | {"mixture": sum(SONG.values())}) / "a/notes.txt").write_text("mine")

    def call(table, encoding="utf-8"):
        (tmp_path / "report").mkdir(exist_ok=True)
        (tmp_path / "report/remedies.csv").write_text(table, encoding=encoding)
        return audit("--fix", tmp_path / "out")

    return call


def mended(tmp_path):
    return {file.stem: read(file) for file in tmp_path.glob("out/a/*.wav")}


def test_what_is_rejected_changes_nothing_and_all_is_linked(fix, tmp_path):
    assert fix(HEADER + "no,a,bass,swap,drums,0,\n,a,bass,leave_out,,0,\n").status == 0
    assert all((tmp_path / "out/a" / file.name).samefile(file) for file in (tmp_path / "songs/a").iterdir())


def test_a_swap_links_each_file_under_the_other_name_as_a_spreadsheet_saves_it(fix, tmp_path):
    assert fix(HEADER.replace(",", ";").upper() + " Yes ;a;Bass;Swap;drums;0;3,0\r\n;;;\r\n", "utf-16").status == 0
    for name, was in {"bass": "drums", "drums": "bass", "other": "other", "mixture": "mixture"}.items():
        assert (tmp_path / f"out/a/{name}.wav").samefile(tmp_path / f"songs/a/{was}.wav")


def test_relabelling_keeps_the_sum_and_rows_name_the_original_files(fix, tmp_path):
    rows = "yes,a,bass,swap,drums,,\nyes,a,bass,relabel,vocals,1,2\nyes,a,other,relabel,piano,,\n"
    assert fix(HEADER + rows).status == 0
    stems, inside, outside = mended(tmp_path), np.s_[:, 46000:86000], np.s_[:, :42000]
    assert agreement(stems.pop("mixture"), sum(stems.values())) > 120 and set(stems) == {
        "bass",
        "drums",
        "piano",
        "vocals",
    }
    assert not stems["drums"][inside].any() and np.array_equal(stems["drums"][outside], SONG["bass"][outside])
    assert np.array_equal(stems["vocals"][inside], (SONG["bass"] + SONG["vocals"])[inside])


def test_leaving_out_a_stem_and_a_passage(fix, tmp_path):
    assert fix(HEADER + "yes,a,bass,leave out,,,\nyes,a,other,leave_out,,2,\n").status == 0
    stems = mended(tmp_path)
    assert set(stems) == {"drums", "other", "vocals"} and not stems["other"][:, 2 * RATE + 500 :].any()
    assert np.array_equal(stems["other"][:, :RATE], SONG["other"][:, :RATE])


def test_subtracting_where_there_is_no_copy_does_no_harm(fix, tmp_path):
    assert fix(HEADER + "yes,a,bass,subtract,drums,,\n").status == 0
    assert np.array_equal(mended(tmp_path)["bass"], SONG["bass"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("maybe,a,bass,swap,drums,,", "Write yes or no"),
        ("yes,b,bass,swap,drums,,", "no song 'b'"),
        ("yes,a,harp,swap,drums,,", "no stem 'harp'"),
        ("yes,a,bass,erase,,,", "no remedy 'erase'"),
        ("yes,a,bass,relabel,../x,,", "another stem's name"),
        ("yes,a,bass,leave_out,,1:30,", "number of seconds"),
        ("yes,a,,leave_out_song,,1,2", "for a whole song"),
        ("yes,a,bass,leave_out,,2,1", "before end"),
        ("yes,a,bass,leave_out,,0,nan", "before end"),
    ],
)
def test_a_wrong_row_is_named_and_nothing_is_written(fix, tmp_path, row, message):
    outcome = fix(HEADER + row)
    assert outcome.status == 2 and "line 2" in outcome.err and message in outcome.err
    assert not (tmp_path / "out").exists()


def test_edits_and_originals_are_never_lost(fix, audit, tmp_path):
    assert fix(table := HEADER + "yes,a,bass,leave_out,,,\n").status == 0
    assert "not empty" in audit("--fix", tmp_path / "out").err
    assert "lies in --data_path" in audit("--fix", tmp_path / "songs/new").err
    assert audit().status == 0 and (tmp_path / "report/remedies.backup.csv").read_text() == table


def test_a_stem_is_not_moved_twice(fix):
    assert "line 3: line 2 moves drums" in fix(HEADER + "yes,a,bass,swap,drums,,\nyes,a,drums,swap,vocals,,\n").err


def test_songs_go_by_their_place_and_all_else_is_mirrored(dataset, cli, tmp_path):
    """A song in a song of the same name is known by its absolute path, which is no place to write to."""
    root = dataset(**{"a": SONG, "a/a": SONG, "a/solo": {"sax": SONG["bass"]}}) / "a"
    (report := tmp_path / "report").mkdir()
    (report / "remedies.csv").write_text(f"{HEADER}yes,{(root / 'a').as_posix()},bass,leave_out,,1,\n")
    assert cli("audit", "--data_path", root, "--report", report, "--fix", tmp_path / "out").status == 0
    assert (
        np.array_equal(read(root / "a/bass.wav"), SONG["bass"]) and not read(tmp_path / "out/a/bass.wav")[:, -9:].any()
    )
    assert all((tmp_path / "out" / file).samefile(root / file) for file in ("bass.wav", "solo/sax.wav"))
    assert "lies in --data_path" in cli("audit", "--data_path", root, "--report", root / "report").err
