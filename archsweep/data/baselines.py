"""Reference scores of a task: the best constant, the task's own rules, and its ceiling."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from archsweep.core.examples import Array, Examples, Shapes
from archsweep.core.metadata import BaselineRole, BaselineScores
from archsweep.core.metrics import STANDARD_METRICS, list_standard_metrics
from archsweep.core.scoring import Scores, compute_scores, find_best_threshold
from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.data.datasets import create_test_tasks
from archsweep.data.splits import Splits
from archsweep.data.validation import validate_predictions

_MAX_SELECTION_OUTPUTS = 2_000_000  # limits the training rows that the candidates are compared on
_CEILING = "ceiling", BaselineRole.CEILING


def compute_baselines(
    splits: Splits, fitted: Mapping[str, Mapping[str, Array]] | None = None
) -> list[BaselineScores]:
    """Score every baseline on each of `splits` except the training split.

    `fitted` has the predictions of more baselines, by name and then by split.
    """
    task = splits.task.value
    shapes, test_tasks = task.shapes(), create_test_tasks(task)
    constant = ConstantBaseline(shapes, splits.train)
    rows: list[BaselineScores] = []
    thresholds: dict[tuple[str, BaselineRole], float] = {}
    for split, examples in splits.by_name.items():
        if split == "train":
            continue
        rules = predict_rules(test_tasks.get(split, task), examples)
        models = {
            (name, BaselineRole.BASELINE): by_split[split]
            for name, by_split in (fitted or {}).items()
            if split in by_split and (name, BaselineRole.BASELINE) not in rules
        }
        if split == "val" and shapes.kind == "label":
            scored = examples.scored_index
            thresholds = {
                key: find_best_threshold(predicted[scored], examples.targets[scored])
                for key, predicted in (rules | models).items()
                if key in models or key == _CEILING
            }
        subsets: dict[str, Array | slice] = {split: slice(None)}
        if split == "test":
            subsets |= splits.select_test_subsets(Training(), epoch_count=1)
        for subset, index in subsets.items():
            scores = constant.compute_scores(examples[index])
            rows.append(BaselineScores("constant", BaselineRole.BASELINE, subset, scores))
            for key, predicted in (models | rules).items():
                values = (
                    predicted[index] if key in models else _to_predictions(shapes, predicted[index])
                )
                threshold = thresholds.get(key, thresholds.get(_CEILING, 0.5))
                scores = compute_scores(shapes, values, examples[index], threshold)
                rows.append(BaselineScores(*key, subset, scores))
    return rows


def predict_rules(task: Task, examples: Examples) -> dict[tuple[str, BaselineRole], Array]:
    """Return the validated predictions of the baselines and ceiling of `task` on `examples`."""
    rules = {
        (name, BaselineRole.BASELINE): predicted
        for name, predicted in task.baselines(examples).items()
    }
    if (ceiling := task.ceiling(examples)) is not None:
        rules[_CEILING] = ceiling
    return {
        (name, role): validate_predictions(f"the baseline {name!r}", predicted, examples)
        for (name, role), predicted in rules.items()
    }


class ConstantBaseline:
    """For each metric of `shapes`, the constant prediction that is best on `train`.

    A candidate has one value for each position of the flattened targets. Its extra last value is
    fitted on all positions, and predicts those that only longer inputs have.
    """

    def __init__(self, shapes: Shapes, train: Examples) -> None:
        self._shapes = shapes
        targets = train.targets.reshape(len(train), -1)
        mask = np.broadcast_to(
            True if train.target_mask is None else train.target_mask, train.targets.shape
        )
        fit = _fit_real_candidates if shapes.is_real else _fit_class_candidates
        self._candidates = fit(shapes, targets, mask.reshape(targets.shape))
        rows = train[: 1 + _MAX_SELECTION_OUTPUTS // shapes.output_size]
        scores = [self._score_candidate(candidate, rows) for candidate in self._candidates]
        self._best_indices = {
            name: int(np.argmin([STANDARD_METRICS[name].to_error(one[name]) for one in scores]))
            for name in list_standard_metrics(shapes)
            if name != "loss"
        }

    def compute_scores(self, examples: Examples) -> Scores:
        """Return each metric of its best candidate on `examples`, which may have any length."""
        scores = {
            index: self._score_candidate(self._candidates[index], examples)
            for index in set(self._best_indices.values())
        }
        return {name: scores[index][name] for name, index in self._best_indices.items()}

    def _score_candidate(self, candidate: Array, examples: Examples) -> Scores:
        positions = np.arange(examples.targets[0].size).reshape(examples.targets.shape[1:])
        row = candidate[np.minimum(positions, len(candidate) - 1)]
        predictions = np.broadcast_to(row, (len(examples), *row.shape))
        return compute_scores(self._shapes, predictions, examples)


def _fit_real_candidates(shapes: Shapes, targets: Array, mask: Array) -> list[Array]:
    """Return the means and the medians of the (N, positions) `targets` under `mask`."""
    values, candidates = np.ma.masked_array(targets, ~mask, dtype=float), []
    for average in (np.ma.mean, np.ma.median):
        pooled = average(values)
        candidates.append(np.append(np.ma.filled(average(values, axis=0), pooled), pooled))
    return candidates


def _fit_class_candidates(shapes: Shapes, targets: Array, mask: Array) -> list[Array]:
    """Return constant probabilities for the (N, positions) `targets` under `mask`."""
    class_count, position_count = shapes.class_count or 2, targets.shape[1]
    cells = targets.astype(np.intp) + class_count * np.arange(position_count)
    flat_counts = np.bincount(cells[mask], minlength=position_count * class_count)
    counts = flat_counts.reshape(position_count, class_count)
    pooled = counts.sum(axis=0, keepdims=True)
    filled = np.vstack([np.where(counts.any(axis=1, keepdims=True), counts, pooled), pooled])
    frequencies = filled / filled.sum(axis=1, keepdims=True)
    rows = targets * mask
    mode = np.frombuffer(Counter(map(np.ndarray.tobytes, rows)).most_common(1)[0][0], rows.dtype)
    mode = _to_predictions(shapes, np.append(mode, pooled.argmax()))
    if shapes.is_categorical:
        return [frequencies, mode]
    # Precision, F1 and recall are highest for a prediction of 1 wherever ones are frequent enough.
    ones = frequencies[:, 1]
    order = np.argsort(-ones[:-1], kind="stable")
    f1 = counts[order, 1].cumsum() / (counts[order].sum(axis=1).cumsum() + pooled[0, 1] + 1e-9)
    return [ones, mode, *(ones >= cutoff for cutoff in (ones.max(), ones[order[f1.argmax()]], 0))]


def _to_predictions(shapes: Shapes, predicted: Array) -> Array:
    if shapes.is_categorical:
        predicted = predicted[..., None] == np.arange(shapes.outputs)
    return predicted.astype("float32")
