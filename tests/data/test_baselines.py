from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from sklearn.dummy import DummyClassifier, DummyRegressor

from archsweep import Examples, Shapes
from archsweep.data.baselines import ConstantBaseline, compute_baselines
from archsweep.data.splits import Splits

rngs = st.integers(0, 10**6).map(np.random.default_rng)


def create_examples(targets, mask=None):
    return Examples(np.zeros((len(targets), 1)), np.asarray(targets), target_mask=mask)


@given(rngs)
def test_class_constant_equals_sklearn_dummy(rng):
    train, test = (create_examples(rng.integers(4, size=count)) for count in (30, 10))
    dummy = DummyClassifier().fit(train.inputs, train.targets)
    scores = ConstantBaseline(Shapes("class", 1, outputs=4), train).compute_scores(test)
    assert scores["accuracy"] == pytest.approx(dummy.score(test.inputs, test.targets))


@given(rngs)
def test_real_constant_equals_sklearn_dummy(rng):
    train, test = (create_examples(rng.exponential(size=(count, 2))) for count in (31, 10))
    scores = ConstantBaseline(Shapes("real", 1, outputs=2), train).compute_scores(test)
    for name, strategy, score in (
        ("mse", "mean", reference.mean_squared_error),
        ("r2", "mean", reference.r2_score),
        ("mae", "median", reference.mean_absolute_error),
    ):
        dummy = DummyRegressor(strategy=strategy).fit(train.inputs, train.targets)
        assert scores[name] == pytest.approx(score(test.targets, dummy.predict(test.inputs)))


@given(rngs)
def test_bits_constant_has_best_training_f1_of_all_constants(rng):
    targets = (rng.random((20, 4)) < rng.random(4) ** 2).astype("uint8")
    train, rows = create_examples(targets), np.array(list(product((0, 1), repeat=4)))
    expected = (2 * (rows @ targets.sum(0)) / np.maximum(20 * rows.sum(1) + targets.sum(), 1)).max()
    scores = ConstantBaseline(Shapes("bits", 1, outputs=4), train).compute_scores(train)
    assert scores["f1"] == pytest.approx(expected)


def test_real_constant_ignores_masked_targets():
    mask = np.array([[True, True], [True, False], [True, False]])
    train = create_examples([[1.0, 8], [1, 0], [1, 0]], mask)
    baseline = ConstantBaseline(Shapes("real", 1, outputs=2), train)
    scores = baseline.compute_scores(create_examples([[1.0, 8], [1, 8]]))
    assert (scores["mse"], scores["mae"]) == (0, 0)


@pytest.mark.parametrize(("row", "expected"), [([0], 1), ([0, 2, 2, 2, 2], 1), ([1, 1, 1, 1], 0)])
def test_constant_extends_to_other_lengths(row, expected):
    shapes = Shapes("symbols", 1, length=3, outputs=3, per_step=1)
    baseline = ConstantBaseline(shapes, create_examples([[0, 2, 2]] * 4))
    assert baseline.compute_scores(create_examples([row]))["accuracy"] == expected


def test_constant_is_near_chance_on_few_test_examples(plan_trials):
    task = {"name": "s5", "samples": 200, "test_lengths": [50], "test_samples": 10}
    (trial,) = plan_trials(task, "gru")
    rows = compute_baselines(Splits(trial.task, 0, 0))
    (scores,) = (row.scores for row in rows if (row.name, row.split) == ("constant", "length=50"))
    assert scores["accuracy"] < 0.03
