from math import inf

import pytest

from archsweep.core.metadata import TaskMetadata
from archsweep.core.metrics import Direction, find_metric, get_column_name
from archsweep.storage.migrations import migrate_tasks

MINIMIZED = """rmse RMSE nll logloss log_loss wer valLoss val/loss train_loss_epoch perplexity
    val_binary_crossentropy cross-entropy reconstruction_error output_1_loss fit_seconds latency_ms
    mean_fit_time neg_log_likelihood negative_log_likelihood top5_error parameters brier_score"""
MAXIMIZED = """test/acc auc roc_auc AUROC valAccuracy f1_macro F1-Score top_1_accuracy acc@5 mIoU
    neg_mean_squared_error mean_test_neg_log_loss neg_brier_score r2_score log_likelihood"""
UNKNOWN = """value score y mean sum accuracy_drop inverse_loss invloss loss_reduction 1-accuracy
    -loss inaccuracy rank_test_accuracy std_test_loss time_to_accuracy accuracy_per_seconds
    accuracy/seconds survival_time neg_recall loss_scale"""


@pytest.mark.parametrize(
    ("names", "expected"),
    [(MINIMIZED, Direction.MINIMIZE), (MAXIMIZED, Direction.MAXIMIZE), (UNKNOWN, None)],
    ids=["minimized", "maximized", "unknown"],
)
def test_conventional_names_have_directions(names, expected):
    directions = {name: getattr(find_metric(name), "direction", None) for name in names.split()}
    assert directions == dict.fromkeys(directions, expected)


def test_negation_mirrors_bounds():
    assert find_metric("neg_mean_absolute_error").bounds == (-inf, 0)


def test_registry_covers_keras():
    import keras

    without_direction = {"mean", "sum", "metric", "mean_metric_wrapper"}
    without_direction |= {"get", "serialize", "deserialize"}
    for name in "dice", "tversky":  # rejected as losses; elsewhere the names mean coefficients
        assert find_metric(name) is None
        without_direction.add(name)
    for module in keras.metrics, keras.losses:
        for name in dir(module):
            if name.startswith("_") or (column := get_column_name(name)) in without_direction:
                continue
            # The cosine similarity is negated as a loss, but not as a metric.
            is_loss = column.removesuffix("_error") in map(get_column_name, dir(keras.losses))
            is_loss |= column.endswith("_error") or column.startswith("false_")
            expected = is_loss and column != "cosine_similarity"
            assert find_metric(column).lower_is_better == expected, column


def test_given_direction_overrides_registry():
    task = TaskMetadata("t", "real", "auc", directions={"auc": Direction.MINIMIZE})
    assert task.get_metric("val_auc").lower_is_better
    task.directions["auc"] = Direction.MAXIMIZE
    assert task.ranking_metric.bounds == (0, 1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("reach", {"reach": "maximize"}),
        ("inverse_loss", {"inverse_loss": "minimize"}),
        ("huber", {}),
    ],
)
def test_migration_supplies_direction_of_unknown_metric(name, expected):
    tasks = migrate_tasks({"t": {"rank_by": name, "axes": [], "tuned": []}}, [])
    assert tasks["t"]["directions"] == expected
