"""The one table of metrics, for flags, configs and file names. Free of torch. See docs/reference/metrics.md."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean, median

from stemsmith.utils.errors import UserError, did_you_mean
from stemsmith.utils.fields import Field, positive
from stemsmith.utils.imports import is_import_path
from stemsmith.utils.own_code import name_of

L1_SNR_FFTS = (512, 1024, 2048)
EQUAL_SHARE, INPUT = "equal share", "input"
"""The two ways of doing nothing: the mixture divided among the instruments, or left as it is."""


@dataclass(frozen=True)
class MetricKind:
    code: str
    """In this package: a function of one `measures.Pair`. Higher must be better."""
    options: Mapping[str, Field] = field(default_factory=dict)
    """Its keys in the `training` section."""
    over_songs: Callable[[list[float]], float] = fmean
    help: str = ""
    """What it measures, as Markdown for docs/reference/formulas.md."""


METRICS = {
    "sdr": MetricKind(
        "measures:whole_song_sdr",
        help="`10 log10(sum(reference²) / sum((reference - estimate)²))` over the whole song and both channels, in dB.",
    ),
    "csdr": MetricKind(
        "measures:median_sdr",
        over_songs=median,
        help="The median of that ratio over the song's whole seconds, in dB. As in the papers, songs are combined by "
        "their median too.",
    ),
    "si_sdr": MetricKind("measures:si_sdr", help="`sdr` with the reference at the gain that fits best, in dB."),
    "k_sdr": MetricKind(
        "measures:k_sdr",
        {
            "k_sdr": Field(
                positive, 10.0, help="The SDR in dB at which the [`k_sdr` metric](formulas.md#metrics) reaches 100."
            )
        },
        help="`100 ln(1 + K + sdr) / ln(1 + 2K)`, with `sdr` clipped to ±K (`training.k_sdr`). It runs from 0 to "
        "100, and favours gains on the worst songs.",
    ),
    "l1_snr": MetricKind("measures:l1_snr", help="The negative of `multi_l1_snr_db_loss`, in dB."),
    "log_wmse": MetricKind(
        "measures:mean_log_wmse",
        help="The error's power against the mixture's, through a hearing curve. It is at most 73.7.",
    ),
    "l1_freq": MetricKind(
        "measures:l1_freq",
        help="`100 / (1 + 10 d)`, where `d` is the mean gap between STFT magnitudes. It ignores phase, and depends "
        "on the song's level.",
    ),
    "aura_stft": MetricKind(
        "measures:aura_stft",
        help="`100 / (1 + 10 d)`, where `d` is auraloss's STFT distance: spectral convergence plus the gap between "
        "log magnitudes.",
    ),
    "aura_mrstft": MetricKind(
        "measures:aura_mrstft", help="`aura_stft`, but A-weighted, in mel bands, and at three resolutions."
    ),
    "bleedless": MetricKind(
        "measures:bleedless",
        help="`100 / (1 + d)`, where `d` is the estimate's mean excess in dB, over the mel cells where it is too loud.",
    ),
    "fullness": MetricKind(
        "measures:fullness",
        help="The same where the estimate is too quiet. Read the two together, as silence is perfectly bleedless.",
    ),
    "bleedless_mr": MetricKind("measures:bleedless_mr", help="`bleedless`, averaged over FFTs of 1024 to 8192."),
    "fullness_mr": MetricKind("measures:fullness_mr", help="`fullness`, averaged over FFTs of 1024 to 8192."),
}


def kind_of(metric: str) -> MetricKind:
    """A user's own metric has no options, and is averaged over songs."""
    return METRICS.get(metric, MetricKind(code=""))


def metrics_to_score(names: Iterable[str], own: Collection[str] = ()) -> list[str]:
    """`sdr` is always scored, and first: it costs next to nothing, and reports and runs count on it."""
    metrics, known = list(dict.fromkeys(["sdr", *names])), [*METRICS, *own]
    for name in (name for name in metrics if name not in known):
        if name == "neg_log_wmse":
            raise UserError("MSST's neg_log_wmse is not scored, as every metric here rises with quality. Use log_wmse.")
        if is_import_path(name):
            raise UserError(
                f"Only --metrics may name code to import, such as {name}. If you trust that code, pass it there. "
                f"Elsewhere it is then called {name_of(name)}."
            )
        advice = f"{did_you_mean(name, known)} Use one of {', '.join(known)}."
        raise UserError(
            f"There is no metric {name}.{advice} If it is your own, pass --metrics package.module:{name}, "
            "or in Python metrics=."
        )
    return metrics
