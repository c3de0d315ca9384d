"""Encode the values of the target column or array."""

from typing import Literal

import numpy as np

from archsweep import Array, InputError

from .data import MAX_CLASSES, Category, sort_unique

_MAX_RARE_FRACTION = 0.4

type TargetKind = Literal["label", "class", "real"]


def encode_targets(
    values: Array, train_count: int, kind: TargetKind | None, positive: str | None, subject: str
) -> tuple[Array, TargetKind, list[Category]]:
    """Return the encoded targets, their kind and the class names.

    Args:
        values: The targets as they are in the file, (rows,) or (rows, outputs).
        train_count: The count of rows before those of a test file. They determine the classes.
        kind: The kind of target. None: infer it.
        positive: The class of a label to encode as 1. None: the rare one, or else the later one.
        subject: The start of each error message, which names the file and the target.
    """
    classes = sort_unique((train_values := values[:train_count]).ravel())
    if len(classes) < 2:
        raise InputError(f"{subject} is always {classes[0]!r}, so there is nothing to learn")
    kind = kind or _infer_kind(train_values, classes, subject)
    if positive is not None and kind != "label":
        raise InputError(f'{subject} is of kind {kind}, but positive requires kind = "label"')
    if kind == "real":
        if values.dtype == object:
            raise InputError(f'{subject} is text, but kind = "real" requires numbers')
        return values.astype(np.float32).reshape(len(values), -1), kind, []

    if values.ndim > 1:
        raise InputError(f"{subject} has {values.shape[1]} values a row, but a class is one value")
    limit = 2 if kind == "label" else min(MAX_CLASSES, len(values) // 2)
    if len(classes) > limit:
        raise InputError(
            f"{subject} has {len(classes):,} different values, such as {classes[:5]!r:.100}, "
            f'but kind = "{kind}" allows {limit:,} here'
        )
    if positive is not None:
        names = [str(name).casefold() for name in classes]
        if positive.casefold() not in names:
            raise InputError(f"{subject} has the classes {classes}, not positive = {positive!r}")
        classes.append(classes.pop(names.index(positive.casefold())))
    elif kind == "label" and np.mean(train_values == classes[0]) < _MAX_RARE_FRACTION:
        classes.reverse()
    class_indices = {name: index for index, name in enumerate(classes)}
    for value in values[train_count:].tolist():
        if value not in class_indices:
            raise InputError(f"{subject} has no class {value!r:.60}, which test_path has")
    return np.array([class_indices[value] for value in values.tolist()], np.int32), kind, classes


def _infer_kind(values: Array, classes: list[Category], subject: str) -> TargetKind:
    if values.ndim > 1:
        if classes == [0, 1]:
            raise InputError(f'{subject} looks one-hot. Use class indices, or set kind = "real"')
        return "real"
    if len(classes) == 2:
        return "label"
    if values.dtype == object:
        return "class"
    if (values % 1).any():
        return "real"
    minimum, maximum = int(values.min()), int(values.max())
    is_consecutive = minimum in (0, 1) and maximum - minimum + 1 == len(classes)
    if is_consecutive and len(classes) <= 20:
        return "class"
    if not is_consecutive and len(classes) > 50:
        return "real"
    raise InputError(
        f"{subject} has {len(classes)} different integers from {minimum} to {maximum}, which may "
        'be classes or quantities. Set kind = "class" or kind = "real"'
    )
