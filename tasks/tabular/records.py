"""Convert the fields of an input record of `archsweep predict` to model inputs."""

import re
from contextlib import suppress
from math import prod

import numpy as np
from pydantic import FiniteFloat

from archsweep import Array, InputError

from ..common.input_fields import Record, read_field
from .data import FLOAT32_MAX, Category, fold_text, list_missing_markers, strip_punctuation


def get_cell(record: Record, name: str) -> object:
    """Return the value of the column `name` in `record`, in any letter case. None: it is empty."""
    key = name
    if name not in record:
        key = next((one for one in record if _normalize_name(one) == _normalize_name(name)), name)
    value = read_field(record, key, object)
    is_empty = not value.strip() if isinstance(value, str) else value != value
    return None if is_empty else value


def _normalize_name(name: str) -> str:
    return re.sub("[ _-]+", "_", name.strip().casefold())


def read_number(name: str, value: object, imputes: bool) -> float:
    """Return `value` of the column `name` as a number. A missing one is NaN, if `imputes`."""
    if imputes and (value is None or list_missing_markers([str(value)])):
        return np.nan
    value = {"true": 1, "false": 0}.get(str(value).casefold(), value)
    if abs(number := read_field({name: value}, name, FiniteFloat)) > FLOAT32_MAX:
        raise InputError(f"{name}: {value} is too large for float32")
    return number


def read_date(name: str, value: object, is_day_first: bool | None) -> float:
    """Return `value` of the column `name` in days since 1970, given the order `is_day_first`."""
    import pandas as pd

    from .dates import parse_dates

    try:
        return parse_dates(pd.Series({("", 0): str(value)}, name=name), is_day_first)[0].item()
    except InputError as error:
        raise InputError(str(error).partition(": ")[2]) from None


def find_category(name: str, value: object, categories: list[Category]) -> int | None:
    """Return the index of `value` among the `categories` of the column `name`, or None if new."""
    if not isinstance(value, str | int | float | None):
        raise InputError(f"{name}: expected text or a number, not {value!r:.60}")
    if value in categories:
        return categories.index(value)
    if value is None:
        return None
    text = fold_text(" ".join(str(value).split()))
    texts = {index: fold_text(str(one)) for index, one in enumerate(categories) if one is not None}
    for index, other in texts.items():
        with suppress(ValueError):
            if text == other or float(text) == float(other):
                return index
    for index, other in texts.items():
        if strip_punctuation(text) == strip_punctuation(other):
            raise InputError(
                f"{name}: {value!r} differs from {categories[index]!r} only in punctuation"
            )
    return None


def read_array(record: Record, name: str, step_shape: tuple[int, ...], imputes: bool) -> Array:
    """Return the field `name` of `record`, with steps of `step_shape`. `imputes` allows null."""
    nested = read_field(record, name, list)
    try:
        values = np.array(nested, dtype=float)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name}: expected numbers, in rows of equal length") from None
    if (
        not values.size
        or not ((np.abs(values) <= FLOAT32_MAX) | (imputes & np.isnan(values))).all()
    ):
        raise InputError(f"{name}: expected numbers that are finite in float32")
    if values.ndim > 2 and len(step_shape) > 1 and values.shape[1:] != step_shape:
        raise InputError(f"{name}: expected steps of shape {step_shape}, not {values.shape[1:]}")
    width = values[0].size if values.ndim > 1 else len(values)
    if width != prod(step_shape):
        raise InputError(f"{name}: expected rows of {prod(step_shape)} numbers, not {width}")
    return values.reshape(len(values), *step_shape) if values.ndim > 1 else values
