from pathlib import Path

import pandas as pd
import pytest

from archsweep.stats.trends import fit_trends


def test_trends_match_published_fits():
    rates = pd.read_csv(Path(__file__).parents[1] / "fixtures" / "cycle-learning-rates.csv")
    adam = rates.query("optimizer == 'adam'")
    sgd = rates.query("optimizer == 'sgd' and learning_rate >= 0.003")
    cubic = fit_trends(adam["learning_rate"], adam["test_accuracy"])[1]
    logarithmic = fit_trends(sgd["learning_rate"], sgd["test_accuracy"])[2]
    assert cubic.peak == pytest.approx(0.00287, abs=5e-6)
    assert logarithmic.coefficients == pytest.approx((0.455, -0.0431), abs=2e-4)


def test_minimum_is_peak_only_if_lower_is_better():
    x, y = [0, 1, 2, 3], [4, 1, 0, 1]
    assert [(trend.kind, trend.peak) for trend in fit_trends(x, y)] == [("quadratic", None)]
    assert fit_trends(x, y, lower_is_better=True)[0].peak == pytest.approx(2)
