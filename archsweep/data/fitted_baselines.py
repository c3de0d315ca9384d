"""Fits a linear model and gradient-boosted trees to a fixed data set, as baselines."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archsweep.core.examples import Array, Examples, Shapes
from archsweep.data.splits import Splits
from archsweep.utils.error_context import format_exception

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from threadpoolctl import ThreadpoolController

_MAX_ROWS = 200_000
_MAX_INPUT_VALUES = 20_000_000
_PENALTIES = (1, 30, 1000)  # L2, on standardized inputs

type Predictor = Callable[[Array], Array]
"""Maps (N, features) inputs to (N, outputs) values or class probabilities."""


class _Rows(NamedTuple):
    """Flat, scaled inputs, with real targets or class indices."""

    inputs: Array
    targets: Array


def _fit_linear_model(train: _Rows, val: _Rows, class_count: int, seed: int) -> Predictor:
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(train.inputs)  # the task may have no scaling
    inputs, val_inputs = scaler.transform(train.inputs), scaler.transform(val.inputs)
    expected = val.targets[:, None] == np.arange(class_count) if class_count else val.targets
    models = [
        LogisticRegression(C=1 / penalty, max_iter=200) if class_count else Ridge(penalty)
        for penalty in _PENALTIES
    ]
    best = min(
        (partial(_predict_outputs, one.fit(inputs, train.targets), class_count) for one in models),
        key=lambda predict: np.square(predict(val_inputs) - expected).mean(),
    )
    return lambda inputs: best(scaler.transform(inputs))


def _fit_trees(train: _Rows, val: _Rows, class_count: int, seed: int) -> Predictor:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    if class_count:
        val = _Rows(*(values[np.isin(val.targets, train.targets)] for values in val))
    model_class = HistGradientBoostingClassifier if class_count else HistGradientBoostingRegressor
    leaf_size = int(np.clip(len(train.inputs) // 10, 1, 20))  # the default cannot split 39 rows
    model = model_class(early_stopping=True, min_samples_leaf=leaf_size, random_state=seed % 2**32)
    model.fit(train.inputs, train.targets.ravel(), X_val=val.inputs, y_val=val.targets.ravel())
    return partial(_predict_outputs, model, class_count)


def _predict_outputs(model: BaseEstimator, class_count: int, inputs: Array) -> Array:
    if not class_count:
        return model.predict(inputs).reshape(len(inputs), -1)
    probabilities = np.zeros((len(inputs), class_count), "float32")
    probabilities[:, model.classes_] = model.predict_proba(inputs)  # training may lack a class
    return probabilities


@dataclass(frozen=True)
class _Baseline:
    """A model, with the limits that bound the time to fit it."""

    name: str
    fit: Callable[[_Rows, _Rows, int, int], Predictor]
    fits_several_targets: bool
    """Whether one call of `fit` takes all columns of a real target."""
    max_outputs: int
    max_width: int
    """Features times outputs."""
    max_size: int
    """Rows times features times outputs. A larger training split is subsampled."""

    def count_rows(self, shapes: Shapes) -> int:
        """Return the maximum count of rows to fit on."""
        size_bound = self.max_size // (shapes.input_size * shapes.outputs)
        return min(_MAX_ROWS, _MAX_INPUT_VALUES // shapes.input_size, size_bound)


_BASELINES = (
    _Baseline("linear model", _fit_linear_model, True, 1000, 100_000, 200_000_000),
    _Baseline("gradient-boosted trees", _fit_trees, False, 100, 10_000, 20_000_000),
)


def predict_fitted_baselines(splits: Splits) -> tuple[dict[str, dict[str, Array]], list[str]]:
    """Fit each baseline on the training split of `splits`, and tune it on the validation split.

    Returns:
        The predictions by baseline name and then by split, and a sentence for each baseline that
        was subsampled, was skipped or failed. Both are empty without a fixed data set, and for
        per-step targets.
    """
    shapes, predictions, notes = splits.task.value.shapes(), {}, []
    is_applicable = splits.task.value.has_fixed_dataset and not shapes.per_step
    for baseline in _BASELINES if is_applicable else ():
        subject, row_count = f"The baseline {baseline.name!r}", baseline.count_rows(shapes)
        if reason := _explain_skip(baseline, shapes, splits.dataset):
            notes.append(f"{subject} is skipped: {reason}.")
            continue
        try:
            with (
                _load_thread_controller().limit(limits=1),
                warnings.catch_warnings(action="ignore"),
            ):
                predictions[baseline.name] = _predict_splits(baseline, shapes, splits)
        except Exception as error:
            notes.append(f"{subject} failed: {format_exception(error)}.")
            continue
        if len(splits.train) > row_count:
            notes.append(f"{subject} is fitted on {row_count:,} of the training rows.")
    return predictions, notes


def _explain_skip(baseline: _Baseline, shapes: Shapes, dataset: Examples) -> str:
    if dataset.target_mask is not None and not dataset.target_mask.all():
        return "target_mask omits targets"
    if shapes.outputs > baseline.max_outputs:
        return f"{shapes.outputs:,} outputs exceed its limit of {baseline.max_outputs:,}"
    if shapes.input_size * shapes.outputs > baseline.max_width:
        return (
            f"{shapes.input_size:,} features times {shapes.outputs:,} outputs exceed its limit of "
            f"{baseline.max_width:,}"
        )
    return ""


@cache
def _load_thread_controller() -> ThreadpoolController:
    import sklearn.ensemble  # noqa: F401 - the controller finds only the libraries that are loaded
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _predict_splits(baseline: _Baseline, shapes: Shapes, splits: Splits) -> dict[str, Array]:
    def flatten_rows(examples: Examples) -> _Rows:
        scaled = splits.scale_examples(examples)
        inputs, targets = (one.reshape(len(scaled), -1) for one in (scaled.inputs, scaled.targets))
        return _Rows(inputs.astype(float), targets.astype(float if shapes.is_real else int))

    # The rows of a split are in random order.
    row_count, class_count = baseline.count_rows(shapes), shapes.class_count or 2 * shapes.is_binary
    train, val = (flatten_rows(splits.by_name[name][:row_count]) for name in ("train", "val"))
    columns: list[int | slice] = list(range(train.targets.shape[1]))
    if shapes.is_real and baseline.fits_several_targets:
        columns = [slice(None)]
    predictors: list[Predictor] = []
    for column in columns:
        train_rows, val_rows = (_Rows(one.inputs, one.targets[:, column]) for one in (train, val))
        if class_count and np.ptp(train_rows.targets) == 0:  # a classifier needs two classes
            predictors.append(partial(_predict_class, train_rows.targets[0], class_count))
        else:
            predictors.append(baseline.fit(train_rows, val_rows, class_count, splits.seed))

    def predict_chunk(examples: Examples) -> Array:
        inputs = flatten_rows(examples).inputs
        outputs = np.hstack([predict(inputs)[:, int(shapes.is_binary) :] for predict in predictors])
        if shapes.is_categorical:
            return outputs
        return splits.unscale_predictions(outputs.reshape(examples.targets.shape))

    return {
        name: np.concatenate(
            [
                predict_chunk(one[start : start + row_count])
                for start in range(0, len(one), row_count)
            ],
            dtype="float32",
        )
        for name, one in splits.by_name.items()
        if name != "train" and one.inputs.shape[1:] == splits.train.inputs.shape[1:]
    }


def _predict_class(index: int, class_count: int, inputs: Array) -> Array:
    return np.tile(np.arange(class_count) == index, (len(inputs), 1))
