"""The main effect of each factor of a grid, estimated separately on each seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from archsweep.core.metadata import ListValues, TaskMetadata
from archsweep.stats.axis_values import format_axis_value
from archsweep.stats.intervals import Estimate, estimate_means
from archsweep.stats.score_matrix import ScoreMatrix, drop_incomplete

MAX_LEVELS = 30


@dataclass(frozen=True)
class Level:
    """One value of a factor."""

    name: str
    configuration_count: int
    mean: float
    effect: Estimate
    """The level's mean minus the mean of all configurations."""


@dataclass(frozen=True)
class Factor:
    """An axis, or a column derived from one, with the effect of each level."""

    name: str
    at_equal_parameters: bool
    """Whether the effect of the parameter count is regressed out."""
    levels: list[Level]


def derive_layout_columns(
    table: pd.DataFrame, axes: Sequence[str], list_values: ListValues
) -> pd.DataFrame:
    """Return AXIS_depth, AXIS_width and AXIS_shape for each axis that is a list of layer widths.

    The width is the mean, rounded to the nearest width that occurs on the axis.

    Args:
        table: Trials or configurations. The result has the same index.
        axes: The candidate columns of `table`.
        list_values: `TaskMetadata.list_values`.
    """
    columns: dict[str, pd.Series] = {}
    for axis in axes:
        if axis not in table or axis not in list_values:
            continue
        cells = table[axis].dropna().astype(str)
        layouts = {cell: list_values[axis].get(cell, []) for cell in cells.unique()}
        if not all(layouts.values()) or all(len(widths) == 1 for widths in layouts.values()):
            continue
        distinct_widths = sorted({width for widths in layouts.values() for width in widths})
        depths, nearest_widths, shapes = {}, {}, {}
        for cell, widths in layouts.items():
            depths[cell] = len(widths)
            nearest_widths[cell] = _find_nearest(distinct_widths, sum(widths) / len(widths))
            shapes[cell] = _classify_shape(widths)
        columns[f"{axis}_depth"] = cells.map(depths)
        columns[f"{axis}_width"] = cells.map(nearest_widths)
        columns[f"{axis}_shape"] = cells.map(shapes)
    return pd.DataFrame(columns, table.index)


def _find_nearest(candidates: list[int], target: float) -> int:
    return min(candidates, key=lambda candidate: abs(target - candidate))


def _classify_shape(widths: list[int]) -> str:
    widens = any(previous < following for previous, following in pairwise(widths))
    narrows = any(previous > following for previous, following in pairwise(widths))
    if widens:
        return "mixed" if narrows else "widening"
    return "narrowing" if narrows else "constant"


def fit_level_means(
    values: pd.DataFrame, levels: pd.Series, covariate: pd.Series | None = None
) -> pd.DataFrame | None:
    """Average the configurations of each level.

    Args:
        values: (seeds, configurations).
        levels: The level of each configuration.
        covariate: A number for each configuration. Each seed is then regressed on the levels and
            on a quadratic in the covariate, or in its logarithm if it is positive.

    Returns:
        (seeds, levels), or None without data or if `levels` and `covariate` are collinear.
    """
    is_known = levels.notna() if covariate is None else levels.notna() & covariate.notna()
    values = drop_incomplete(values.loc[:, values.columns.isin(levels.index[is_known])])
    if values.empty:
        return None
    dummies = pd.get_dummies(levels[values.columns], dtype=float)
    design = dummies.to_numpy()
    if covariate is not None and covariate[values.columns].nunique() > 1:
        x = covariate[values.columns].to_numpy(float)
        x = np.log(x) if (x > 0).all() else x
        powers = np.vander((x - x.mean()) / x.std(), min(3, len(set(x))))[:, :-1]
        design = np.hstack([design, powers - powers.mean(axis=0)])
        if np.linalg.matrix_rank(design) < design.shape[1]:
            return None
    coefficients = np.linalg.lstsq(design, values.to_numpy().T)[0][: dummies.shape[1]]
    return pd.DataFrame(coefficients.T, values.index, dummies.columns)


def estimate_factor_effects(
    scores: ScoreMatrix, table: pd.DataFrame, task: TaskMetadata
) -> list[Factor]:
    """Estimate the effect on `scores` of each axis of `task`. `table` is `Ranking.table`."""
    table = table.set_index("configuration").reindex(drop_incomplete(scores.values).columns)
    layout = derive_layout_columns(table, task.axes, task.list_values)
    scalar_axes = [name for name in task.axes if name in table and f"{name}_shape" not in layout]
    factors = []
    for name, levels in pd.concat([table[scalar_axes], layout], axis=1).items():
        if not 1 < levels.nunique() <= MAX_LEVELS:
            continue
        covariates = [None]
        if name in layout and not name.endswith("_width") and "parameters" in table:
            covariates.append(table["parameters"])
        for covariate in covariates:
            level_means = fit_level_means(scores.values, levels, covariate)
            if level_means is not None:
                estimates = _estimate_levels(level_means, levels.value_counts(), scores)
                factors.append(Factor(name, covariate is not None, estimates))
    return factors


def _estimate_levels(
    level_means: pd.DataFrame, counts: pd.Series, scores: ScoreMatrix
) -> list[Level]:
    counts = counts[level_means.columns]
    effects = level_means.sub(level_means @ (counts / counts.sum()), axis=0)
    limit, means = scores.max_difference, level_means.mean().clip(*scores.bounds)
    estimates = [
        effect.clip(-limit, limit)
        for effect in estimate_means(effects, scores.test_ratio).to_list()
    ]
    rows = zip(level_means.columns, counts, means, estimates, strict=True)
    return [
        Level(format_axis_value(value), count, mean, effect) for value, count, mean, effect in rows
    ]
