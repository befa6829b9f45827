"""The pages. Their styles, script and plots are inline, so they need no server and no network."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from stemsmith import __version__
from stemsmith.audio.spectrogram import MARKED_HERTZ, height_of
from stemsmith.evaluation.comparison import SAME_LEVEL, scored_on
from stemsmith.evaluation.report.excerpts import SAMPLE_RATE, Excerpt
from stemsmith.evaluation.report.plots import Axis, training_charts, unit_of
from stemsmith.evaluation.runs import RunRecord, is_run, read_run
from stemsmith.evaluation.scores import Scores, folders_apart, labelled
from stemsmith.utils.errors import UserError, counted
from stemsmith.utils.tables import format_score

if TYPE_CHECKING:
    from stemsmith.checkpoints.identity import Identity


class _Song(NamedTuple):
    name: str
    sdr: float | None
    nothing: float | None
    """Like `sdr`, the mean over stems."""
    below: list[str]
    """The stems that do not beat doing nothing."""
    worst: str
    """The stem that it opens on: the lowest as shown, among those below if there are any."""


def render(template: str, *folders: Path, **values: Any) -> str:
    """`folders` hold further templates."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": _figure, "clock": _clock, "counted": counted, "labelled": labelled}
    templates.filters |= {"scored_on": scored_on, "unit": unit_of}
    return templates.get_template(template).render(**values, version=__version__)


def render_page(
    scores: Scores,
    excerpts: Iterable[Excerpt],
    checkpoints: Sequence["Identity"],
    subject: str,
    valid_path: Sequence[Path] = (),
) -> str:
    every_sdr = [it["sdr"] for song in scores["songs"].values() for it in song.values()]
    every_sdr += [it["sdr"] for it in scores["baseline"]["stems"].values()]
    runs = [_run_of(it.path) for it in checkpoints]
    # An ensemble has no one run whose curves would describe it. An adapter, the only folder, has its own.
    run = runs[-1] if len(runs) == 1 or (runs and checkpoints[-1].path.is_dir()) else None
    return render(
        "index.html",
        scores=scores,
        checkpoints=list(zip(checkpoints, runs, strict=True)),
        subject=subject,
        valid_path=valid_path,
        degradations=scores["degradations"],
        equal_to_input=scores["equal_to_input"],
        folders=folders_apart(scores),
        ranking=sorted((_song(scores, it) for it in scores["songs"]), key=lambda it: (it.sdr is None, it.sdr)),
        axis=Axis.around([it for it in every_sdr if it is not None]),
        excerpts={it["song"]: it for it in excerpts},
        hertz={label: 100 * height_of(hertz, SAMPLE_RATE) for label, hertz in MARKED_HERTZ.items()},
        run=run,
        shared_songs=_shared_songs(run, scores) if run else None,
        charts=training_charts(run, checkpoints[-1].step) if run else [],
    )


def _run_of(checkpoint: Path) -> RunRecord | None:
    folder = checkpoint.parent
    with suppress(UserError):  # a damaged config must not cost the scores
        return read_run(folder, str(folder) if folder.name else Path.cwd().name) if is_run(folder) else None
    return None


def _shared_songs(run: RunRecord, scores: Scores) -> tuple[int, int] | None:
    """How many of the run's validation songs are scored here, and how many it has. Earlier releases do not tell."""
    record = run.by_song or {}
    if "songs" not in record:
        return None
    # Two folders may number their songs alike. Levels tell them apart, unless the run scored only a part of each.
    levels = {} if run.settings.get("training.valid_max_seconds") else record.get("reference_db", {})

    def is_shared(song: str) -> bool:
        theirs, ours = levels.get(song, {}), scores.get("reference_db", {}).get(song, {})
        return song in scores["songs"] and all(
            abs(theirs[stem] - ours[stem]) <= SAME_LEVEL for stem in theirs.keys() & ours
        )

    return sum(map(is_shared, record["songs"])), len(record["songs"])


def _song(scores: Scores, name: str) -> _Song:
    nothing = scores["baseline"]["songs"][name]
    pairs = {
        stem: (sdr, base)
        for stem, it in scores["songs"][name].items()
        if (sdr := it["sdr"]) is not None and (base := nothing[stem]["sdr"]) is not None
    }
    inside = [pair for stem, pair in pairs.items() if stem not in scores["outside_mean"]]
    mean, mean_of_nothing = map(fmean, zip(*inside, strict=True)) if inside else (None, None)
    below = [stem for stem, (sdr, base) in pairs.items() if sdr <= base]
    worst = min(below or pairs, key=lambda stem: round(pairs[stem][0], 2), default=next(iter(scores["stems"])))
    return _Song(name, mean, mean_of_nothing, below, worst)


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def _figure(value: float | None, sign: str = "") -> str:
    return "\N{EN DASH}" if value is None else format_score(value, sign).replace("-", "\N{MINUS SIGN}")
