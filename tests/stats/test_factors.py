from itertools import product

import numpy as np
import pandas as pd
import pytest

from archsweep.core.metadata import TaskMetadata
from archsweep.stats.factors import derive_layout_columns, estimate_factor_effects
from archsweep.stats.score_matrix import ScoreMatrix


def test_layout_columns_are_derived_from_list_values():
    layouts = {"a": [8], "b": [8, 8, 16], "c": [32, 16], "d": [8, 32, 16]}
    table = pd.DataFrame({"h": [*layouts, None], "units": 8})
    layout = derive_layout_columns(table, ["h", "units"], {"h": layouts})
    assert layout.dropna().to_numpy().tolist() == [
        [1, 8, "constant"],
        [3, 8, "widening"],
        [2, 16, "narrowing"],
        [3, 16, "mixed"],
    ]


def test_size_effect_is_zero_at_equal_parameters():
    layouts = {
        "-".join(map(str, widths)): list(widths)
        for depth in (1, 2, 3)
        for widths in product([8, 16, 32], repeat=depth)
    }
    names, sizes = list(layouts), np.array([sum(widths) for widths in layouts.values()])
    table = pd.DataFrame({"configuration": names, "hidden": names, "parameters": sizes})
    values = pd.DataFrame(np.log(sizes) + np.arange(4)[:, None], columns=names)
    task = TaskMetadata("t", "bits", "mse", axes=["hidden"], list_values={"hidden": layouts})
    effects = {
        (factor.name, factor.at_equal_parameters): [level.effect for level in factor.levels]
        for factor in estimate_factor_effects(ScoreMatrix(values), table, task)
    }
    depth_one = effects["hidden_depth", False][0]
    # An offset that a seed adds to every configuration does not widen the interval.
    expected = np.log([8, 16, 32]).mean() - np.log(sizes).mean()
    assert [depth_one.low, depth_one.high] == pytest.approx([expected] * 2)
    adjusted = [effect.value for effect in effects["hidden_depth", True]]
    assert adjusted == pytest.approx([0] * 3, abs=1e-9)
