"""Every metric that Keras exports equals an independent reference, or is rejected by name."""

import keras
import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

from archsweep.core.examples import Shapes
from archsweep.core.metrics import get_column_name
from archsweep.core.training import Training
from archsweep.engine.keras.metrics import compute_keras_metric
from archsweep.planning.keras_compatibility import check_keras_names
from archsweep.planning.keras_names import list_keras_names
from archsweep.utils.errors import InputError

THRESHOLD = 0.3
SHAPES = {
    "label": Shapes("label", 1),
    "bits": Shapes("bits", 1, outputs=3),
    "class": Shapes("class", 1, outputs=7),
    "symbols": Shapes("symbols", 1, length=2, outputs=3, per_step=1),
    "real": Shapes("real", 1),
    "vector": Shapes("real", 1, outputs=3),
}
BINARY, CATEGORICAL, REAL = {"label", "bits"}, {"class", "symbols"}, {"real", "vector"}
NAMES = sorted(set(list_keras_names("metrics").values()) - {"Accuracy", "Precision", "Recall"})
# The first key that is part of a metric's column name applies.
SUPPORTED_TARGETS = {
    "_at_": set(),
    "binary_iou": BINARY,
    "iou": set(),
    "io_u": set(),
    "binary_accuracy": BINARY,
    "binary": BINARY | CATEGORICAL,
    "top_k": {"class"},
    "categorical": CATEGORICAL,
    "percentage": REAL,
    **dict.fromkeys(("cosine", "kl_"), CATEGORICAL | {"vector"}),
    **dict.fromkeys(("auc", "f1", "beta", "true", "false"), BINARY | CATEGORICAL),
    "": set(SHAPES),
}
BINARY_REFERENCES = {
    "binary_accuracy": metrics.accuracy_score,
    "F1Score": metrics.f1_score,
    "FBetaScore": metrics.f1_score,
    "BinaryIoU": lambda y, p: metrics.jaccard_score(y, p, average="macro"),
    "TruePositives": lambda y, p: metrics.confusion_matrix(y, p)[1, 1],
    "TrueNegatives": lambda y, p: metrics.confusion_matrix(y, p)[0, 0],
    "FalsePositives": lambda y, p: metrics.confusion_matrix(y, p)[0, 1],
    "FalseNegatives": lambda y, p: metrics.confusion_matrix(y, p)[1, 0],
}
CORRELATIONS = {
    "pearson_correlation": lambda y, p: stats.pearsonr(y, p).statistic,
    "concordance_correlation": lambda y, p: (
        2 * np.cov(y, p, bias=True)[0, 1] / (y.var() + p.var() + (y.mean() - p.mean()) ** 2)
    ),
}


def draw_case(kind):
    shapes, rng = SHAPES[kind], np.random.default_rng(0)
    shape = {"label": (40,), "class": (40,), "symbols": (40, 2)}.get(kind, (40, shapes.outputs))
    if shapes.is_real:
        targets = rng.uniform(1, 2, shape)
        return shapes, targets, (targets + rng.uniform(-0.5, 0.5, shape)).astype("f4")
    targets = rng.integers(shapes.class_count or 2, size=shape)
    if shapes.is_binary:
        return shapes, targets, special.expit(targets - 0.5 + rng.normal(size=shape)).astype("f4")
    logits = np.eye(shapes.outputs)[targets] + rng.normal(size=(*shape, shapes.outputs))
    return shapes, targets, special.softmax(logits, axis=-1).astype("f4")


def compute_reference(name, shapes, targets, predictions):
    predictions = predictions.reshape(-1, 1 if shapes.is_binary else shapes.outputs)
    if shapes.is_binary and name in BINARY_REFERENCES:
        return BINARY_REFERENCES[name](targets.ravel(), predictions.ravel() >= THRESHOLD)
    if predictions.shape[1] == 1 and name in CORRELATIONS:
        return CORRELATIONS[name](targets.ravel(), predictions.ravel())
    if shapes.is_categorical and "sparse" not in name:
        targets = np.eye(shapes.outputs)[targets]
    metric = getattr(keras.metrics, name)
    model = keras.Sequential([keras.Input(predictions.shape[1:]), keras.layers.Identity()])
    metric = metric() if isinstance(metric, type) else metric
    model.compile(None, lambda _, outputs: outputs[:, 0], metrics=[metric], run_eagerly=True)
    targets = targets.reshape(len(predictions), -1).astype("f4")
    return np.mean(model.test_on_batch(predictions, targets)[1])


@pytest.mark.parametrize("name", NAMES)
def test_exported_metric_equals_reference_or_is_rejected(name):
    column = get_column_name(name)
    supported = next(kinds for part, kinds in SUPPORTED_TARGETS.items() if part in column)
    for kind in SHAPES:
        shapes, targets, predictions = draw_case(kind)
        if kind not in supported or name in ("Mean", "Sum"):
            with pytest.raises(InputError, match=f"metrics: {column} "):
                check_keras_names(Training(metrics=[name]), shapes)
            continue
        check_keras_names(Training(metrics=[name]), shapes)
        actual = compute_keras_metric(shapes, name, targets, predictions, THRESHOLD)
        expected = compute_reference(name, shapes, targets, predictions)
        assert actual == pytest.approx(expected, rel=1e-4, abs=1e-6), kind


@pytest.mark.parametrize(
    ("kind", "metric", "reference"),
    [
        ("label", keras.metrics.BinaryCrossentropy(from_logits=True), metrics.log_loss),
        ("class", keras.metrics.SparseCategoricalCrossentropy(from_logits=True), metrics.log_loss),
        ("class", keras.losses.CategoricalCrossentropy(from_logits=True), metrics.log_loss),
        ("label", keras.metrics.AUC(20_000, from_logits=True), metrics.roc_auc_score),
        ("label", keras.metrics.PearsonCorrelation(), CORRELATIONS["pearson_correlation"]),
        ("label", keras.metrics.F1Score(threshold=0.6), lambda y, p: metrics.f1_score(y, p > 0.6)),
        (
            "label",
            keras.metrics.FBetaScore(beta=2.0),
            lambda y, p: metrics.fbeta_score(y, p >= THRESHOLD, beta=2),
        ),
        *(
            ("class", metric, lambda y, p: metrics.jaccard_score(y, p.argmax(1), average="macro"))
            for metric in (keras.metrics.MeanIoU(7), keras.metrics.OneHotMeanIoU(7))
        ),
    ],
)
def test_metric_instance_equals_reference(kind, metric, reference):
    shapes, targets, predictions = draw_case(kind)
    check_keras_names(Training(metrics=[metric]), shapes)
    actual = compute_keras_metric(shapes, metric, targets, predictions, THRESHOLD)
    assert actual == pytest.approx(reference(targets, predictions), rel=1e-4)


def test_column_mask_supports_only_elementwise_metrics():
    shapes, targets, predictions = draw_case("vector")
    arguments = targets[targets > 1.3], predictions[targets > 1.3]
    actual = compute_keras_metric(shapes, "RootMeanSquaredError", *arguments, 0.5)
    assert actual == pytest.approx(metrics.root_mean_squared_error(*arguments), rel=1e-5)
    with pytest.raises(InputError, match="target_mask"):
        compute_keras_metric(shapes, "R2Score", *arguments, 0.5)


@pytest.mark.parametrize(
    ("loss", "supported"),
    [
        *((name, set()) for name in ("dice", "tversky", "ctc", "circle")),
        ("categorical_generalized_cross_entropy", set()),
        ("categorical_hinge", CATEGORICAL),
        ("sparse_categorical_crossentropy", CATEGORICAL),
        ("binary_focal_crossentropy", BINARY | CATEGORICAL),
        (keras.losses.BinaryCrossentropy(), BINARY | CATEGORICAL),
        ("cosine_similarity", CATEGORICAL | {"vector"}),
        ("huber", set(SHAPES)),
    ],
)
def test_loss_is_rejected_on_other_targets(loss, supported):
    for kind, shapes in SHAPES.items():
        if kind in supported:
            check_keras_names(Training(loss=loss), shapes)
            continue
        with pytest.raises(InputError, match=f"loss: {get_column_name(loss)} "):
            check_keras_names(Training(loss=loss), shapes)
