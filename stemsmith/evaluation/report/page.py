"""The report's `index.html`. Its styles, script and plots are inline, so it needs no server and no network."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from stemsmith import __version__
from stemsmith.audio.spectrogram import MARKED_HERTZ, height_of
from stemsmith.evaluation.report.excerpts import SAMPLE_RATE, Excerpt
from stemsmith.evaluation.report.plots import Axis, training_charts
from stemsmith.evaluation.scores import Scores
from stemsmith.utils.errors import counted


def render_page(scores: Scores, excerpts: Iterable[Excerpt], run_folder: Path | None) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": _figure, "counted": counted}
    every_sdr = [it["sdr"] for song in scores["songs"].values() for it in song.values()]
    every_sdr += [it["sdr"] for it in scores["baseline"]["stems"].values()]
    return templates.get_template("index.html").render(
        scores=scores,
        folders=folders_apart(scores),
        ranking=_worst_first(scores),
        axis=Axis.around([it for it in every_sdr if it is not None]),
        excerpts={it["song"]: it for it in excerpts},
        hertz={label: 100 * height_of(hertz, SAMPLE_RATE) for label, hertz in MARKED_HERTZ.items()},
        charts=training_charts(run_folder / "metrics.jsonl") if run_folder else [],
        version=__version__,
    )


def folders_apart(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Each folder's scores, unless a single folder would only repeat the whole."""
    folders = scores.get("folders", {})
    return folders if len(folders) > 1 else {}


def _worst_first(scores: Scores) -> list[tuple[str, float | None]]:
    """Each song with its mean SDR. Those without one come last."""
    means = {}
    for song, stems in scores["songs"].items():
        sdrs = [it["sdr"] for stem, it in stems.items() if it["sdr"] is not None and stem not in scores["outside_mean"]]
        means[song] = fmean(sdrs) if sdrs else None
    return sorted(means.items(), key=lambda it: (it[1] is None, it[1]))


def _figure(value: float | None, sign: str = "") -> str:
    return "\N{EN DASH}" if value is None else f"{value:{sign}.2f}".replace("-", "\N{MINUS SIGN}")
