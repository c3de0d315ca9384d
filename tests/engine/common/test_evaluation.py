from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from archsweep.core.examples import Examples, Shapes
from archsweep.core.trial_result import ReloadedOutput
from archsweep.engine.common.evaluation import SplitOutput, create_result
from archsweep.engine.common.export_check import check_test_scores
from archsweep.engine.native.data_loader import NativeDataLoader
from archsweep.engine.native.trial_state import NativeTrialState
from archsweep.utils.errors import InputError


@pytest.fixture
def evaluate_outputs(plan_trials):
    """Return a function that scores constant predictions, with other values on one `split`."""

    def evaluate(split="", prediction=0.4, loss=1.0, custom_metrics=()):
        task = {"name": "cycle", "samples": 100, "test_lengths": [3], "test_samples": 10}
        (trial,) = plan_trials(task, "gru")
        training = trial.training.value.replace(metrics=custom_metrics, threshold=0.3)
        trial = replace(trial, training=replace(trial.training, value=training))
        state = NativeTrialState(trial, NativeDataLoader(trial))
        outputs = {}
        for name, examples in state.splits.by_name.items():
            outputs[name] = SplitOutput(np.full(len(examples), 0.4, "f4"), 1.0)
        if split:
            outputs[split].predictions[0] = prediction
            outputs[split] = outputs[split]._replace(loss=loss)
        return create_result(state, outputs)

    return evaluate


@pytest.mark.parametrize("split", ["train", "val", "test"])
@pytest.mark.parametrize(("prediction", "loss"), [(np.nan, 1.0), (0.4, np.inf)])
def test_non_finite_output_on_standard_split_diverges(evaluate_outputs, split, prediction, loss):
    result = evaluate_outputs(split, prediction, loss)
    assert (result.status, result.scores, result.model) == ("diverged", {}, None)
    assert f"the {split} split" in result.reason


def test_non_finite_prediction_on_further_split_gives_nan_scores(evaluate_outputs):
    result = evaluate_outputs("length=3", np.nan)
    scores = result.split_scores["length=3"]
    assert (result.status, list(scores)) == (
        "ok",
        list(evaluate_outputs().split_scores["length=3"]),
    )
    assert np.isnan(list(scores.values())).all()


def test_nan_metric_fails_the_trial_by_name(evaluate_outputs):
    def undefined_ratio(y_true, y_pred):
        return y_pred * np.nan

    result = evaluate_outputs(custom_metrics=[undefined_ratio])
    assert (result.status, result.scores) == ("failed", {})
    assert "undefined_ratio is nan" in result.reason


def test_custom_metric_gets_the_trial_threshold(evaluate_outputs):
    scores = evaluate_outputs(custom_metrics=["F1Score"]).scores
    assert scores["train_f1_score"] == pytest.approx(scores["train_f1"], abs=1e-6)
    assert scores["train_f1"] > 0


def test_export_counts_may_differ_only_by_ties():
    labels, probabilities = np.array([1, 1, 0, 0]), np.array([0.5, 0.9, 0.2, 0.7], "f4")
    recorded = {"threshold": 0.5, "mse": metrics.mean_squared_error(labels, probabilities)}
    recorded |= {"accuracy": 0.75, "exact_match": 0.75, "tp": 2, "fp": 1, "f1": 0.8}
    output, test = ReloadedOutput(probabilities - 1e-6, 1e-5), Examples(labels[:, None], labels)
    check_test_scores(Shapes("label", 1), output, test, recorded)
    with pytest.raises(InputError, match="test accuracy"):
        check_test_scores(Shapes("label", 1), output, test, recorded | {"threshold": 0.51})
