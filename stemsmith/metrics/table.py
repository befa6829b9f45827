"""The metrics' names, for flags, configs and file names. `evaluation/metrics.py` computes them."""

from collections.abc import Sequence

from stemsmith.utils.errors import UserError, did_you_mean

METRICS = (
    *("sdr", "csdr", "si_sdr", "k_sdr", "l1_snr", "log_wmse", "l1_freq", "aura_stft", "aura_mrstft"),
    *("bleedless", "fullness", "bleedless_mr", "fullness_mr"),
)


def metrics_to_score(names: str | Sequence[str]) -> list[str]:
    """`sdr` always, and first: it costs next to nothing, and reports and runs count on it."""
    metrics = list(dict.fromkeys(["sdr", *([names] if isinstance(names, str) else names)]))
    for name in metrics:
        if name == "neg_log_wmse":
            raise UserError("MSST's neg_log_wmse is not scored, as every metric here rises with quality. Use log_wmse.")
        if name not in METRICS:
            raise UserError(f"There is no metric {name}.{did_you_mean(name, METRICS) or ' Use ' + ', '.join(METRICS)}")
    return metrics
