"""Curves fitted to the mean score along a numeric axis."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike


class TrendKind(StrEnum):
    """The family of a fitted curve."""

    QUADRATIC = "quadratic"
    CUBIC = "cubic"
    LOGARITHMIC = "logarithmic"


_DEGREES = {TrendKind.QUADRATIC: 2, TrendKind.CUBIC: 3, TrendKind.LOGARITHMIC: 1}


@dataclass(frozen=True)
class Trend:
    """A fitted curve. The fields are JSON keys."""

    kind: TrendKind
    coefficients: tuple[float, ...]
    """In ascending degree. Those of a logarithmic trend are a and b in a + b ln(x)."""
    r_squared: float
    """Of the means at each value of the axis."""
    peak: float | None
    """The x of the curve's local optimum, if that is within the range of the axis."""

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Evaluate the curve at `x`."""
        x = np.asarray(x, float)
        return Polynomial(self.coefficients)(np.log(x) if self.kind is TrendKind.LOGARITHMIC else x)


def fit_trends(x: ArrayLike, y: ArrayLike, lower_is_better: bool = False) -> list[Trend]:
    """Fit `y` against `x` with each curve that has fewer coefficients than `x` has distinct values.

    With `lower_is_better`, a peak is a local minimum.
    """
    points = pd.Series(np.asarray(y, float)).groupby(np.asarray(x, float)).mean().dropna()
    axis, means = points.index.to_numpy(), points.to_numpy()
    trends = []
    for kind, degree in _DEGREES.items():
        is_logarithmic = kind is TrendKind.LOGARITHMIC
        if len(axis) <= degree + 1 or np.ptp(means) == 0 or (is_logarithmic and axis[0] <= 0):
            continue
        inputs = np.log(axis) if is_logarithmic else axis
        curve = Polynomial.fit(inputs, means, degree, full=True)[0]
        r_squared = 1 - np.var(means - curve(inputs)) / np.var(means)
        peaks = [
            float(root.real)
            for root in curve.deriv().roots()
            if np.isreal(root)
            and axis[0] <= root.real <= axis[-1]
            and (curve.deriv(2)(root.real) > 0) == lower_is_better
        ]
        coefficients = tuple(np.real(curve.convert().coef).tolist())
        trends.append(Trend(kind, coefficients, float(r_squared), peaks[0] if peaks else None))
    return trends
