"""Rejects Keras' losses and metrics on targets that they are not defined for, without Keras."""

import re

from archsweep.core.examples import Shapes
from archsweep.core.metrics import get_column_name
from archsweep.core.training import Training
from archsweep.utils.errors import InputError

_DEFAULT_TOP_K = 5
# The patterns match lower-case names without underscores, so a class matches as its function does.
_HAS_REQUIRED_ARGUMENTS = r"(onehot)?(mean)?iou|.+at(recall|precision|s.+ity)|.+generalized.+"
_CLASSIFICATION_METRICS = (
    r"auc|.*iou|f(1|beta)score|(true|false).+|(precision|recall|sensitivity|specificity).*"
)


def check_keras_names(training: Training, shapes: Shapes) -> None:
    """Raise InputError if a Keras loss or metric of `training` does not apply to `shapes`."""
    entries = [("loss", training.loss), *(("metrics", metric) for metric in training.metrics)]
    for key, definition in entries:
        is_keras = (getattr(definition, "__module__", None) or "").startswith("keras.")
        if not (is_keras or isinstance(definition, str)):
            continue
        if problem := _find_problem(key, definition, shapes):
            raise InputError(f"{key}: {get_column_name(definition)} {problem}")


def _find_problem(key: str, definition: object, shapes: Shapes) -> str:
    name = get_column_name(definition).replace("_", "")
    is_instance = not (isinstance(definition, str) or hasattr(definition, "__name__"))
    has_one_column = shapes.is_binary or shapes.outputs == 1
    kind = f"but the task's targets have kind {shapes.kind!r}"
    instance_hint = f'Define an instance in a file, and name it under {key} as "file.py:name"'
    top_k = getattr(definition, "k", _DEFAULT_TOP_K)
    rules = [
        (".*(categorical|onehot).*", not shapes.is_categorical, f"needs class targets, {kind}"),
        ("binary.*entropy", shapes.is_real, f"needs targets of 0 or 1, {kind}"),
        ("kldivergence", has_one_column, "needs distributions, but each target is one value"),
        ("cosinesimilarity", has_one_column, "needs vectors, but each target is one value"),
    ]
    if key == "loss":
        has_axis = getattr(definition, "axis", None) is not None
        rules += [("dice|tversky|ctc|circle", not has_axis, "is not one value for each target")]
    else:
        rules += [
            ("mean|sum", True, f"does not compare predictions with targets. {instance_hint}"),
            (_CLASSIFICATION_METRICS, shapes.is_real, f"needs binary or class targets, {kind}"),
            ("binary(accuracy|iou)", not shapes.is_binary, f"needs targets of 0 or 1, {kind}"),
            (".*percentageerror", not shapes.is_real, f"divides by the target, {kind}"),
            (".*topk.*", shapes.outputs <= top_k, f"is always 1, as k={top_k} covers all classes"),
        ]
    rules += [(_HAS_REQUIRED_ARGUMENTS, not is_instance, f"needs arguments. {instance_hint}")]
    problems = (text for pattern, applies, text in rules if applies and re.fullmatch(pattern, name))
    return next(problems, "")
