"""Groups of seeds as a table for a paper: in the terminal, in Markdown and in LaTeX."""

import re
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from stemsmith.evaluation.runs import Study
from stemsmith.evaluation.seed_groups import SeedGroup, gap_between, seed_groups
from stemsmith.utils.errors import UserError
from stemsmith.utils.tables import align, format_score

_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"}
)


class PaperTable(NamedTuple):
    title: str
    rows: list[list[str]]
    """The first holds the headings."""

    def as_text(self) -> str:
        return f"{self.title}\n{align(self.rows)}"

    def as_markdown(self) -> str:
        head, *body = ([in_markdown(cell) for cell in row] for row in self.rows)
        rule = ["---", *["---:"] * (len(head) - 1)]
        return f"{in_markdown(self.title)}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))

    def as_latex(self) -> str:
        """It needs the package booktabs."""
        head, *body = (" & ".join(map(_in_latex, row)) + r" \\" for row in self.rows)
        lines = [
            *(r"\begin{table*}", r"\centering\small", rf"\caption{{{_in_latex(self.title)}}}"),
            rf"\begin{{tabular}}{{l{'r' * (len(self.rows[0]) - 1)}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table*}"),
        ]
        return "".join(f"{line}\n" for line in lines)


def with_seed_groups(
    study: Study, report: str | None, metric: str | None, is_wanted: bool
) -> tuple[Study, list[PaperTable]]:
    """Where settings were run at several seeds, their groups are tested in place of the single runs."""
    tables, tests, notes = [], dict(study.tests), list(study.notes)
    figure = metric.casefold() if report and metric else study.figure
    for label, runs in study.groups.items():
        groups, remarks = seed_groups(runs, figure, report)
        has_seeds = len(groups) > 1 and any(len(group.runs) > 1 for group in groups)
        if groups and (is_wanted or has_seeds):
            if report and not groups[0].values(figure):
                raise UserError(f"The reports called {report} have no {figure}. Score again with valid.py --metrics.")
            songs = f"the songs of {report}" if report else label or "the validation songs"
            tables += _tables(groups, figure, songs)
            notes += remarks
        if has_seeds:  # The first run is the luckiest of its group, so a test against it would mislead.
            tests = {name: test for name, test in tests.items() if name not in {run.name for run in runs}}
    if is_wanted and not tables:
        raise UserError("No run has a scored checkpoint yet, so there is no table to write.")
    return study._replace(tests=tests, notes=notes), tables


def _tables(groups: Sequence[SeedGroup], figure: str, scored_on: str) -> list[PaperTable]:
    """One for each metric that all groups have, the ranking one first. Then their sizes, with the test."""
    shared = [name for name in groups[0].figures[0] if all(group.values(name) for group in groups)]
    metrics = sorted((name for name in shared if "/" not in name), key=lambda name: name != figure.partition("/")[0])
    over_seeds = ": the mean and standard deviation over seeds" if any(len(group.runs) > 1 for group in groups) else ""
    tables = []
    for metric in metrics:
        columns = [*(name for name in shared if name.startswith(f"{metric}/")), metric]
        rows = [["setting", "runs", *(name.partition("/")[2] or "mean" for name in columns)]]
        rows += [
            [group.name, str(len(group.runs)), *(_spread(group.values(name)) for name in columns)] for group in groups
        ]
        tables.append(PaperTable(f"{metric} on {scored_on}{over_seeds}.", rows))
    return [*tables, _sizes_and_test(groups, figure)]


def _sizes_and_test(groups: Sequence[SeedGroup], figure: str) -> PaperTable:
    rows = [["setting", "parameters", "GFLOP per second of audio", "difference", "95% interval", "verdict"]]
    first = groups[0]
    for group in groups:
        size, tested = group.size(), ["", "", "" if group is first else "not scored"]
        if group is not first and group.values(figure):
            gap = gap_between(first.values(figure), group.values(figure))
            interval = " to ".join(format_score(end, "+") for end in gap.interval or ())
            tested = [format_score(gap.difference, "+"), interval, gap.verdict]
        counts = [f"{size.parameters / 1e6:.2f} M", f"{size.operations / 1e9:.3g}"] if size else ["", ""]
        rows.append([group.name, *counts, *tested])
    if len(groups) == 1:
        return PaperTable("The size of the network.", [row[:3] for row in rows])
    return PaperTable(f"Sizes, and each setting's {figure} against that of {first.name}, by Welch's test.", rows)


def _spread(values: Sequence[float]) -> str:
    return format_score(fmean(values)) + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def in_markdown(text: str) -> str:
    """A colon can begin an emoji or a link, but not before a space."""
    return re.sub(r"([\\`*_\[\]<>|~&$#@]|:(?! ))", r"\\\1", " ".join(text.split()))


def _in_latex(text: str) -> str:
    """Hyphens are kept apart, or two would join into a dash. Before a number that stands alone, one is a minus."""
    escaped = re.sub(r"-(?=-)", "-{}", " ".join(text.split()).translate(_LATEX))
    return re.sub(r"(?<!\S)-(?=\d+\.\d\d(?!\S))", "$-$", escaped)
