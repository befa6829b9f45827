"""The page that defines each loss and metric, from their tables."""

from collections.abc import Iterator

from docs.generate.markdown import table
from stemsmith.losses.table import LOSSES
from stemsmith.metrics.table import METRICS


def page() -> Iterator[str]:
    yield "# Formulas"
    yield "## Losses"
    yield "The error is the estimate minus the target. [Losses](losses.md) says how to choose and combine these."
    rows = ([f"`{name}`", f"{loss.coef:g}", loss.help] for name, loss in LOSSES.items())
    yield table(["name", "default coefficient", "formula"], rows)
    yield (
        "Hops are a quarter of the window, except in `default` and `multistft_loss`. For SCNet, the `spec_` losses use "
        "the model's own STFT, and the penalties use its FFT size and hop. The L1-SNR family follows torch-l1-snr "
        "0.2.1, and Nomono's logWMSE follows torch-log-wmse 1.1.0."
    )
    yield "## Metrics"
    yield "Higher is always better. [Metrics](metrics.md) says how they are averaged, and which compare with papers."
    yield table(["name", "what it measures"], ([f"`{name}`", metric.help] for name, metric in METRICS.items()))
