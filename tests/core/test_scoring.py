import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from archsweep import Examples, Shapes
from archsweep.core.scoring import compute_scores, find_best_threshold
from archsweep.data.baselines import ConstantBaseline
from archsweep_tasks.arithmetic.multiplication import Multiplication
from archsweep_tasks.permutations.cycle import Cycle

rngs, counts = st.integers(0, 10**6).map(np.random.default_rng), st.integers(1, 40)


def compute_reference_scores(targets, predictions, average):
    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        targets, predictions, average=average, zero_division=0
    )
    accuracy = reference.accuracy_score(targets, predictions)
    return {"accuracy": accuracy, "precision": precision, "recall": recall, "f1": f1}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(rngs, counts, st.sampled_from([0, 0.3, 1]), st.sampled_from([0.4, 1]))
def test_bit_scores_match_sklearn(rng, count, ones, highest):
    targets = (rng.random((count, 12)) < ones).astype("u1")
    predictions = (rng.random((count, 12)) * highest).astype("f4")
    flat, predicted = targets.ravel(), predictions.ravel() >= 0.5
    expected = compute_reference_scores(flat, predicted, "binary") | {
        "mse": reference.mean_squared_error(flat, predictions.ravel()),
        "exact_match": reference.accuracy_score(targets, predictions >= 0.5),
    }
    confusion = reference.confusion_matrix(flat, predicted, labels=[0, 1]).ravel()
    expected |= zip(("tn", "fp", "fn", "tp"), confusion, strict=True)
    assert compute_scores(
        Shapes("bits", 1), predictions, Examples(targets, targets)
    ) == pytest.approx(expected, abs=1e-6)


@given(rngs, counts)
def test_masked_symbol_scores_match_sklearn(rng, count):
    targets, predictions = rng.integers(4, size=(count, 3)), rng.dirichlet(np.ones(5), (count, 3))
    mask = rng.random((count, 3)) < [0.3, 0.7, 1]
    expected = compute_reference_scores(targets[mask], predictions[mask].argmax(1), "macro") | {
        "mse": reference.mean_squared_error(np.eye(5)[targets[mask]], predictions[mask]),
        "exact_match": np.mean(
            [all((t == s.argmax(1))[m]) for t, s, m in zip(targets, predictions, mask, strict=True)]
        ),
    }
    result = compute_scores(
        Shapes("symbols", 1, 1, predictions.shape[-1], 1),
        predictions,
        Examples(targets, targets, target_mask=mask),
    )
    assert result == pytest.approx(expected, abs=1e-6)


@given(rngs, st.integers(2, 40))
def test_regression_scores_match_sklearn(rng, count):
    targets, predictions = rng.normal(size=(2, count, 3))
    functions = reference.mean_squared_error, reference.mean_absolute_error, reference.r2_score
    result = compute_scores(Shapes("real", 1), predictions, Examples(targets, targets))
    assert list(result.values()) == pytest.approx([one(targets, predictions) for one in functions])


@given(rngs)
def test_best_threshold_maximizes_f1(rng):
    labels, predictions = rng.integers(2, size=30), rng.random(30).astype("float32") ** 20
    examples = Examples(labels, labels)
    best = max(
        compute_scores(Shapes("label", 1), predictions, examples, threshold)["f1"]
        for threshold in predictions
    )
    result = reference.f1_score(
        labels, predictions >= find_best_threshold(predictions, labels), zero_division=0
    )
    assert result == pytest.approx(best)


def test_best_constant_is_chosen_for_each_metric():
    def score_best_constant(task):
        return ConstantBaseline(task.shapes(), task.dataset()).compute_scores(task.dataset())

    cycle = score_best_constant(Cycle())
    assert (cycle["f1"], cycle["accuracy"]) == pytest.approx((0.31, 0.82), abs=0.01)
    product = score_best_constant(Multiplication())
    assert product["mse"] == pytest.approx(0.218, abs=0.002)


def test_rows_and_columns_without_scored_targets_do_not_count():
    targets, mask = np.array([[1, 0], [0, 1], [1, 1]]), np.zeros((3, 2), bool)
    mask[0] = True
    examples = Examples(targets, targets, target_mask=mask)
    assert compute_scores(Shapes("bits", 1), 1.0 - targets, examples)["exact_match"] == 0
    examples = Examples(targets, targets, target_mask=np.array([[True, False]] * 3))
    assert compute_scores(Shapes("real", 1), 1.0 * targets, examples)["r2"] == 1
