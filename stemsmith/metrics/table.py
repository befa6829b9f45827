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


METRICS = {
    "sdr": MetricKind("measures:whole_song_sdr"),
    "csdr": MetricKind("measures:median_sdr", over_songs=median),  # as in the papers
    "si_sdr": MetricKind("measures:si_sdr"),
    "k_sdr": MetricKind(
        "measures:k_sdr",
        {
            "k_sdr": Field(
                positive, 10.0, help="The SDR in dB at which the [`k_sdr` metric](metrics.md#the-metrics) reaches 100."
            )
        },
    ),
    "l1_snr": MetricKind("measures:l1_snr"),
    "log_wmse": MetricKind("measures:mean_log_wmse"),
    "l1_freq": MetricKind("measures:l1_freq"),
    "aura_stft": MetricKind("measures:aura_stft"),
    "aura_mrstft": MetricKind("measures:aura_mrstft"),
    "bleedless": MetricKind("measures:bleedless"),
    "fullness": MetricKind("measures:fullness"),
    "bleedless_mr": MetricKind("measures:bleedless_mr"),
    "fullness_mr": MetricKind("measures:fullness_mr"),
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
