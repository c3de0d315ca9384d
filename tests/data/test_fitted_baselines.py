"""The linear model and the trees, against independent fits."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import Field
from sklearn.datasets import load_diabetes

from archsweep import Examples, Shapes, Task
from archsweep.core.trial import Component
from archsweep.data import fitted_baselines
from archsweep.data.baselines import compute_baselines
from archsweep.data.fitted_baselines import predict_fitted_baselines
from archsweep.data.splits import Splits

LINEAR, TREES = "linear model", "gradient-boosted trees"
INPUTS = np.random.default_rng(0).normal(size=(400, 3)).astype("float32")


class FixedTask(Task):
    content: tuple[object, object] = Field(exclude=True)

    def shapes(self):
        return self.content[0]

    def dataset(self):
        return self.content[1]

    def draw(self, rng, count):
        return self.dataset()[:count]


def create_splits(shapes, *arrays, **options):
    task = FixedTask(content=(shapes, Examples(*arrays, **options)))
    return Splits(Component("fixed", task, {}, key=""), 0, 0)


def score_test_split(splits):
    fitted, notes = predict_fitted_baselines(splits)
    rows = compute_baselines(splits, fitted)
    assert {row.role for row in rows} == {"baseline"}
    return {row.name: row.scores for row in rows if row.split == "test"}, notes


def test_linear_model_scores_as_least_squares_on_diabetes():
    inputs, targets = load_diabetes(return_X_y=True)
    splits = create_splits(Shapes("real", 10), inputs, targets[:, None])
    train, _, test = splits.rows
    design = np.c_[inputs, np.ones(len(inputs))]
    errors = design[test] @ np.linalg.lstsq(design[train], targets[train])[0] - targets[test]
    scores, notes = score_test_split(splits)
    assert (scores[LINEAR]["mse"], notes) == (pytest.approx(np.mean(errors**2), rel=0.03), [])
    assert scores[TREES]["mse"] < scores["constant"]["mse"]


def test_only_trees_learn_xor_and_repeat_exactly():
    splits = create_splits(Shapes("label", 3), INPUTS, (INPUTS[:, 0] * INPUTS[:, 1] > 0) * 1)
    scores, _ = score_test_split(splits)
    assert scores[LINEAR]["accuracy"] < 0.7 < 0.9 < scores[TREES]["accuracy"]
    assert score_test_split(splits)[0] == scores


@pytest.mark.parametrize(
    ("shapes", "inputs", "targets", "metric"),
    [
        (Shapes("class", 3, outputs=4), INPUTS, np.digitize(INPUTS[:, 0], [-0.5, 0.5]), "accuracy"),
        (Shapes("bits", 3, outputs=2), INPUTS, (INPUTS[:, :2] > [0, 9]) * 1, "accuracy"),
        (Shapes("real", 1, length=3, outputs=2), INPUTS[..., None], INPUTS[:, :2] * 50, "r2"),
    ],
    ids=["absent class", "constant bit", "sequence with two targets"],
)
def test_every_kind_of_target_is_fitted(shapes, inputs, targets, metric):
    scores, notes = score_test_split(create_splits(shapes, inputs, targets))
    assert (min(scores[name][metric] for name in (LINEAR, TREES)) > 0.85, notes) == (True, [])


def test_test_targets_do_not_change_predictions():
    splits = create_splits(Shapes("real", 3), INPUTS, INPUTS[:, :1] ** 2)
    expected, _ = predict_fitted_baselines(splits)
    splits.by_name["test"].targets[:] = 0
    np.testing.assert_equal(predict_fitted_baselines(splits)[0], expected)


def test_subsample_skip_and_failure_are_noted(monkeypatch):
    linear, trees = fitted_baselines._BASELINES
    baselines = (
        replace(linear, max_size=150),
        replace(trees, max_width=2),
        replace(trees, name="broken", fit=lambda *_: 1 / 0),
    )
    monkeypatch.setattr(fitted_baselines, "_BASELINES", baselines)
    scores, notes = score_test_split(create_splits(Shapes("real", 3), INPUTS, INPUTS[:, :1]))
    assert (set(scores), scores[LINEAR]["r2"] > 0.99) == ({"constant", LINEAR}, True)
    causes = "fitted on 50 of", "skipped: 3 features times 1 outputs", "failed: ZeroDivisionError"
    assert all(cause in note for cause, note in zip(causes, notes, strict=True))
