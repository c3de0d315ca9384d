"""Which configurations count as still improving."""

import pandas as pd

from archsweep.core.metrics import get_metric
from archsweep.stats.convergence import find_unconverged


def test_trial_that_solves_its_validation_split_is_not_flagged():
    names = ["solved", "learning"]
    columns = {"trial": names, "configuration": names, "status": "ok", "val_exact_match": [1, 0.9]}
    curves = pd.DataFrame({"trial": names * 2, "epoch": [1, 1, 2, 2], "val_loss": [4, 4, 1, 1]})
    assert find_unconverged(pd.DataFrame(columns), curves, get_metric("mse")) == ["learning"]
