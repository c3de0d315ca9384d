"""Statistics as paragraphs and tables, for leaderboards and for `archsweep compare`."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from archsweep.core.metrics import Metric
from archsweep.report.document import Block, BulletList, Column, Paragraph, Table, build_table
from archsweep.report.formatting import (
    build_numeric_column,
    format_count,
    format_integer,
    format_interval,
    format_number,
    format_p_value,
    format_score,
)
from archsweep.stats.analysis import Analysis
from archsweep.stats.differences import MAX_SEEDS, Difference, Verdict
from archsweep.stats.factors import Factor
from archsweep.stats.intervals import ALPHA, Estimate
from archsweep.stats.omnibus import DunnResult, OmnibusTests
from archsweep.stats.trends import Trend, TrendKind

MAX_MATRIX_GROUPS = 12
"""The largest group count for which all pairwise p-values are displayed."""
_MAX_LISTED_OUTLIERS = 4
_MAX_HEADER_LENGTH = 8


def build_analysis_blocks(
    analysis: Analysis, metric_title: str, noun: str, max_rows: int
) -> list[Block]:
    """Return the descriptive statistics, the differences and the omnibus tests.

    Args:
        analysis: The statistics to display.
        metric_title: The display name of the metric.
        noun: The term for a group, such as "configuration".
        max_rows: The maximum row count of each table.
    """
    blocks = _build_group_blocks(analysis, metric_title, noun, max_rows)
    if analysis.tests.skip_reason:
        return [*blocks, Paragraph(f"No test is possible: {analysis.tests.skip_reason}.")]
    blocks += _build_difference_blocks(analysis, noun, max_rows)
    blocks += _build_omnibus_blocks(analysis.tests, noun, not analysis.scores.test_ratio)
    if analysis.tests.dunn:
        blocks += _build_dunn_blocks(analysis.tests.dunn, max_rows)
    return blocks


def _build_group_blocks(
    analysis: Analysis, metric_title: str, noun: str, max_rows: int
) -> list[Block]:
    groups, subject = analysis.groups[:max_rows], f"each {noun}"
    if len(analysis.groups) > max_rows:
        subject = f"the first {max_rows} of {format_count(len(analysis.groups), noun)}"
    text = (
        f"The {metric_title} of {subject}. IQM is the mean of the middle half. "
        "An outlier lies over 1.5 interquartile ranges beyond a quartile; it is kept."
    )
    p_values = [group.shapiro_p for group in groups]
    table = build_table(
        Column(noun.title(), [group.name for group in groups]),
        build_numeric_column("n", [group.n for group in groups], format_integer),
        build_numeric_column("Mean", [group.mean for group in groups], format_score),
        build_numeric_column("SD", [group.sd for group in groups], format_score),
        build_numeric_column("Median", [group.median for group in groups], format_score),
        build_numeric_column("IQM", [group.iqm for group in groups], format_score),
        build_numeric_column("Shapiro-Wilk p", p_values, format_p_value),
        Column("Outliers", [_format_outliers(group.outliers) for group in groups]),
    )
    return [Paragraph(text), table]


def _format_outliers(outliers: Sequence[float]) -> str:
    if len(outliers) > _MAX_LISTED_OUTLIERS:
        return f"{len(outliers):,} scores"
    return ", ".join(map(format_score, outliers))


def _build_difference_blocks(analysis: Analysis, noun: str, max_rows: int) -> list[Block]:
    if not (differences := analysis.differences[:max_rows]):
        return []
    paired = analysis.scores.paired
    method = "seed by seed, with paired t intervals" if paired else "with Welch's t intervals"
    text = (
        f"Each {noun} minus {analysis.reference}, {method}. The verdicts rest on these. "
        "The p-values have Holm's correction; the intervals have none."
    )
    if analysis.scores.test_ratio:
        text += " Both allow for the data set that the trials share."
    intervals = [format_interval(item.difference, item.low, item.high) for item in differences]
    p_values = [item.p_adjusted for item in differences]
    probabilities = [f"{item.beats_reference:.0%}" if item.n else "" for item in differences]
    unit = "Seeds" if paired else "Trials"
    table = build_table(
        Column(noun.title(), [item.name for item in differences]),
        Column("Difference (95% interval)", intervals, numeric=True),
        build_numeric_column("Adjusted p", p_values, format_p_value),
        Column("Verdict", [item.verdict_text for item in differences]),
        Column("Chance to beat it", probabilities, numeric=True),
        build_numeric_column(f"{unit} to decide", differences, _format_required_seeds),
    )
    return [Paragraph(text), table]


def _format_required_seeds(difference: Difference) -> str:
    if difference.verdict_text != Verdict.UNDECIDED or np.isnan(difference.p):
        return ""
    return str(difference.seeds_needed or f"{MAX_SEEDS:,}+")


def _build_omnibus_blocks(tests: OmnibusTests, noun: str, is_independent: bool) -> list[Block]:
    conclusions = f"The {noun}s differ.", "No difference was found, which does not show equality."
    items = []
    if kruskal := tests.kruskal:
        items.append(
            f"Kruskal-Wallis: H = {kruskal.h:.3f}, epsilon squared = "
            f"{kruskal.epsilon_squared:.3f}, {_describe_p_value(kruskal.p, *conclusions)}"
        )
    if anova := tests.anova:
        items.append(
            f"ANOVA: F = {anova.f:.3f}, eta squared = {anova.eta_squared:.3f}, "
            f"{_describe_p_value(anova.p, *conclusions)}"
        )
    if tests.levene:
        description = _describe_p_value(
            tests.levene.p,
            "The spreads differ, against what ANOVA assumes.",
            "No unequal spread was found.",
        )
        items.append(f"Levene, centred on medians: {description}")
    if tests.shapiro_p is not None:
        description = _describe_p_value(
            tests.shapiro_p,
            "They are not normal, against what ANOVA assumes.",
            "No departure from normality was found.",
        )
        items.append(f"Shapiro-Wilk, on the residuals: {description}")
    text = "The classical tests take the trials as independent"
    if not is_independent:
        text += ". These share one data set, so their p-values can be too low"
    return [Paragraph(f"{text}:"), BulletList(items)]


def _describe_p_value(p_value: float, if_significant: str, if_not_significant: str) -> str:
    comparison = f"= {format_p_value(p_value)}" if p_value >= 1e-300 else "< 1e-300"
    return f"p {comparison}. {if_significant if p_value < ALPHA else if_not_significant}"


def _build_dunn_blocks(dunn: DunnResult, max_rows: int) -> list[Block]:
    test_name = f"Dunn's test with {dunn.correction.title()}'s correction"
    if dunn.smallest_possible_p >= ALPHA:
        text = (
            f"{test_name} cannot tell any pair apart with so few trials for so many pairs: the "
            f"smallest adjusted p that it could give is {dunn.smallest_possible_p:.3g}."
        )
        return [Paragraph(text)]
    if dunn.p is None:
        return [Paragraph(f"{test_name} is left out: there are too many pairs.")]
    names, p_values = list(map(str, dunn.p)), dunn.p.to_numpy()
    pairs = sorted((p_values[i, j], i, j) for i, j in combinations(range(len(names)), 2))
    significant = [pair for pair in pairs if pair[0] < ALPHA]
    text = (
        f"{test_name} tells {len(significant):,} of {format_count(len(pairs), 'pair')} apart "
        f"at p < {ALPHA}."
    )
    if len(names) <= MAX_MATRIX_GROUPS:
        return [Paragraph(text), _build_p_value_matrix(names, p_values)]
    if not (listed := significant[:max_rows]):
        return [Paragraph(text)]
    if len(significant) > max_rows:
        text += f" The clearest {max_rows}:"
    columns = [
        Column("One", [names[first] for _, first, _ in listed]),
        Column("Other", [names[second] for _, _, second in listed]),
        build_numeric_column("Adjusted p", [value for value, _, _ in listed], format_p_value),
    ]
    return [Paragraph(text), Table(columns)]


def _build_p_value_matrix(names: list[str], p_values: np.ndarray) -> Table:
    """Return the lower triangle of `p_values`."""
    headers = names
    if max(map(len, names)) > _MAX_HEADER_LENGTH:  # long headers make the table too wide
        headers = [f"({index + 1})" for index in range(len(names))]
        names = [f"{header} {name}" for header, name in zip(headers, names, strict=True)]
    columns = [Column("Adjusted p", names)]
    for column, header in enumerate(headers[:-1]):
        cells = [f"{p:.3f}" if row > column else "" for row, p in enumerate(p_values[:, column])]
        columns.append(Column(header, cells, numeric=True))
    return Table(columns)


def build_factor_blocks(factors: Sequence[Factor], metric: Metric) -> list[Block]:
    """Return the table of the effect on `metric` of each level of `factors`."""
    if not factors:
        return []
    names, levels = [], []
    for factor in factors:
        name = f"{factor.name}, at equal parameters" if factor.at_equal_parameters else factor.name
        names += [name] + [""] * (len(factor.levels) - 1)
        levels += factor.levels
    text = (
        f"The effect of each factor: a level's mean {metric.title} minus the mean of "
        "all configurations, estimated seed by seed. With one seed there is no interval."
    )
    counts = [level.configuration_count for level in levels]
    effects = [level.effect for level in levels]
    table = build_table(
        Column("Factor", names),
        Column("Level", [level.name for level in levels]),
        build_numeric_column("Configurations", counts, format_integer),
        build_numeric_column("Mean", [level.mean for level in levels], format_score),
        build_numeric_column("Effect (95% interval)", effects, _format_estimate),
    )
    return [Paragraph(text), table]


def _format_estimate(estimate: Estimate) -> str:
    return format_interval(estimate.value, estimate.low, estimate.high)


def build_trend_blocks(
    trends_by_series: Mapping[str, Sequence[Trend]], axis: str, score_name: str
) -> list[Block]:
    """Return the table of `trends_by_series`, which are fits of `score_name` along `axis`."""
    names = [name for name, trends in trends_by_series.items() for _ in trends]
    trends = [trend for series_trends in trends_by_series.values() for trend in series_trends]
    if not trends:
        return []
    table = build_table(
        Column("Series", names),
        Column("Trend", [trend.kind for trend in trends]),
        Column("Fit", [_format_formula(trend) for trend in trends]),
        Column("R²", [f"{trend.r_squared:.3f}" for trend in trends], numeric=True),
        build_numeric_column("Best at", [trend.peak for trend in trends], format_number),
    )
    text = (
        f"Curves fitted to the mean {score_name} at each value x of {axis}. "
        "A curve is clipped to the metric's bounds:"
    )
    return [Paragraph(text), table]


def _format_formula(trend: Trend) -> str:
    variables = ["", " ln x"] if trend.kind is TrendKind.LOGARITHMIC else ["", " x", " x²", " x³"]
    terms = [
        format_number(coefficient) + variable
        for coefficient, variable in zip(trend.coefficients, variables, strict=False)
    ]
    return " + ".join(terms).replace("+ -", "- ")
