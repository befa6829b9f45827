"""What `stemsmith audit` finds."""

import numpy as np
import pytest
import torch

from stemsmith.audit.dataset import find_songs
from stemsmith.audit.job import audit as listen
from stemsmith.audit.labels import REST, output_for
from stemsmith.audit.remedies import is_proposed
from stemsmith.separation.base import BaseSeparator
from tests.audit.conftest import bleed_of, song
from tests.helpers import RATE, STEMS, agreement, read, tiny_config, write


def brief(findings):
    return [(found["song"], found["kind"], found["stem"], found["source"]) for found in findings]


def test_bleed_is_found_with_its_direction_level_and_delay_and_is_subtracted(dataset, audit, tmp_path):
    clean = song(0)
    copy = bleed_of(clean["drums"])
    dirty = clean | {"bass": clean["bass"] + copy, "vocals": clean["vocals"] + bleed_of(clean["drums"], 0.1, 900)}
    songs = dataset(dirty=dirty | {"mixture": sum(dirty.values())}, fine=song(1))
    assert audit("--fix", tmp_path / "out").status == 0
    findings = sorted(audit.findings(), key=lambda found: found["stem"])
    assert brief(findings) == [("dirty", "bleed", "bass", "drums"), ("dirty", "bleed", "vocals", "drums")]
    assert findings[0]["seconds"] == [0, 8] and findings[0]["delay_ms"] == pytest.approx(500 / 44.1, abs=0.2)
    assert findings[0]["level_db"] == pytest.approx(20 * np.log10(copy.std() / clean["drums"].std()), abs=1)
    assert (
        agreement(clean["bass"], read(tmp_path / "out/dirty/bass.wav")) > agreement(clean["bass"], dirty["bass"]) + 15
    )
    assert np.array_equal(read(songs / "dirty/bass.wav"), dirty["bass"])
    assert all((tmp_path / "out" / file).samefile(songs / file) for file in ("dirty/drums.wav", "fine/bass.wav"))
    assert not (tmp_path / "out/dirty/mixture.wav").exists()


def test_bleed_in_a_part_of_a_song_is_placed(dataset, audit):
    stems = song(0, 40)
    stems["other"][:, 20 * RATE :] += bleed_of(stems["vocals"])[:, 20 * RATE :]
    dataset(a={name: stems[name] for name in ("other", "vocals")})
    assert audit().status == 0 and [found["seconds"] for found in audit.findings()] == [[20, 40]]


def test_duplicates_of_stems_and_of_songs(dataset, audit, tmp_path):
    first, second = song(0), song(1)
    cut = {name: 0.5 * audio[:, RATE:] for name, audio in first.items()}
    sums = {"instrumental": second["drums"] + second["bass"]}
    dataset(a_cut=cut, whole=first, twice=second | sums | {"other": 0.9 * second["vocals"]})
    assert audit("--fix", tmp_path / "out").status == 0
    found = {found["song"]: found for found in audit.findings()}
    assert len(audit.findings()) == 2 and {found["kind"] for found in found.values()} == {"duplicate"}
    assert (found["a_cut"]["source_song"], found["a_cut"]["offset_s"]) == ("whole", 1)
    assert (found["twice"]["stem"], found["twice"]["source"]) == ("other", "vocals")
    assert sorted(file.stem for file in tmp_path.glob("out/twice/*")) == ["bass", "drums", "vocals"]
    assert not (tmp_path / "out/a_cut").exists()


class Knowing(BaseSeparator):
    """Gives the true stems of one song."""

    def __init__(self, stems, **training):
        super().__init__(None, tiny_config(training=training), torch.device("cpu"), precision="fp32")
        self.truth = np.stack([stems[name] for name in self.stems])

    def stream(self, source, sample_rate, method):
        return iter([self.truth])

    only = recipe = None


@pytest.mark.parametrize("training", [{}, {"target_instrument": "vocals"}])
def test_a_model_finds_swapped_and_misplaced_stems(dataset, training):
    true = song(0, 20)

    def findings(**changed):
        songs, _ = find_songs(dataset(a=true | changed))
        return [found.as_json() for found in listen(songs, Knowing(true, **training))[0]]

    assert findings() == []
    assert brief(findings(bass=true["vocals"], vocals=true["bass"])) == [("a", "swapped", "bass", "vocals")]
    assert brief(findings(bass=true["vocals"], vocals=0 * true["bass"], drums=true["drums"] + true["bass"])) == [
        ("a", "swapped", "bass", "vocals")
    ]
    verse = np.abs(np.arange(20 * RATE) / RATE - 10) < 4
    moved = {"other": np.where(verse, true["vocals"], true["other"]), "vocals": true["vocals"] * ~verse}
    [found] = findings(**moved, drums=true["drums"] + true["other"] * verse)
    assert (*brief([found]), found["seconds"]) == (("a", "misplaced", "other", "vocals"), [6, 14])


@pytest.mark.parametrize(("count", "is_accepted"), [(2, True), (3, False)])
def test_a_model_that_rejects_a_stem_in_most_songs_does_not_empty_the_dataset(dataset, count, is_accepted):
    true = song(0, 2)
    songs, _ = find_songs(dataset(**{f"song{number}": true for number in range(count)}))
    deaf = Knowing(true | {"vocals": 0 * true["vocals"]}, target_instrument="vocals")
    misplaced = [found for found in listen(songs, deaf)[0] if found.kind == "misplaced"]
    assert [(found.stem, is_proposed(found)) for found in misplaced] == [("vocals", is_accepted)] * count


def test_the_command_takes_a_model_and_says_when_it_cannot_judge(dataset, audit, base, tmp_path):
    dataset(a={"sax": song(0, 1)["vocals"], "piano": song(0, 1)["other"]})
    assert "needs a model" in audit().out
    assert "cannot judge piano, sax" in audit("--start_check_point", base).err
    dataset(b=song(1, 1))
    assert audit("--start_check_point", base).status == 0
    assert "base.ckpt" in (tmp_path / "report/index.html").read_text(encoding="utf-8")


def test_an_unreadable_file_is_named_and_the_rest_is_audited(dataset, audit, tmp_path):
    (dataset(a=song(0, 1)) / "a/bass.wav").write_text("not audio")
    outcome = audit()
    assert outcome.status == 1 and "bass.wav" in outcome.err and audit.findings() == []
    assert audit("--fix", tmp_path / "out").status == 2 and not (tmp_path / "out").exists()


def test_names_stay_text_and_the_evidence_is_there(dataset, audit, tmp_path):
    stems, name = song(0), "=1+<i>2"
    dataset(**{name: stems | {"bass": stems["bass"] + bleed_of(stems["drums"])}})
    assert audit().status == 0
    page = (tmp_path / "report/index.html").read_text(encoding="utf-8")
    assert "<i>" not in page and f"'{name}" in (tmp_path / "report/remedies.csv").read_text(encoding="utf-8")
    sounds = sorted(tmp_path.glob("report/evidence/*.mp3"))
    assert len(sounds) == 4 and all(
        f'src="evidence/{file.name}"' in page and read(file).std() > 0.01 for file in sounds
    )
    assert audit("--fix", tmp_path / "out").status == 0 and not (tmp_path / "out" / name / "bass.wav").samefile(
        tmp_path / "songs" / name / "bass.wav"
    )


def test_real_songs_are_not_accused_and_their_bleed_is_found(shared, tmp_path):
    stems = {name: read(shared / f"data/songs/test/MusicDelta_Rockabilly/{name}.flac") for name in STEMS}
    for name, audio in (stems | {"other": stems["other"] + bleed_of(stems["vocals"])}).items():
        write(tmp_path / f"a/{name}.wav", audio, subtype="PCM_16")
    findings, _ = listen(find_songs(tmp_path)[0], None)
    assert [(found.stem, found.source) for found in findings] == [("other", "vocals")]


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        (STEMS, [0, 3, None, 2]),
        (["vocals", REST], [1, 0, 1, 1]),
        (["other", REST], [0, 1, 0, 0]),
        (["instrumental", REST], [0, 1, 0, 0]),
    ],
)
def test_where_a_model_should_put_each_name(outputs, expected):
    assert [output_for(stem, outputs) for stem in ("drums", "lead vocals", "guitar", "other")] == expected


def test_a_songs_other_may_hold_the_instruments_that_it_has_no_file_for(dataset):
    true = song(0)
    songs, _ = find_songs(dataset(a={"vocals": true["vocals"], "other": true["bass"] + 0.1 * true["drums"]}))
    assert listen(songs, Knowing(true | {"other": 0 * true["other"]}))[0] == []


def test_a_folder_for_each_stem_is_refused(dataset, audit):
    dataset(
        bass={"a": song(0, 1)["bass"], "b": song(1, 1)["bass"]},
        drums={"a": song(0, 1)["drums"], "b": song(1, 1)["drums"]},
    )
    assert "needs a folder for each song" in audit().err
