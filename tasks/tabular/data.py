"""The options, result and size limits that the table reader and the array reader share."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from archsweep import Array, InputError, RowRoles

MAX_INPUT_VALUES = 250_000_000  # 1 GB as float32
MAX_CLASSES = 10_000
MIN_ROWS = 10
FLOAT32_MAX = float(np.finfo(np.float32).max)

# Unlike "none", these are not the name of a class, a group or a date.
_MISSING_MARKERS = {"", "na", "n/a", "n.a.", "nan", "<na>", "nat", "null", "\\n", "#n/a", "#nv"}
_MISSING_MARKERS |= {"?", ".", "-", "--", "\u2013", "\u2014", "#div/0!", "#value!", "#num!"}

type Category = str | int | float | None
"""None is the category of an empty cell."""
type Missing = Literal["refuse", "drop", "impute"]
type InputKind = Literal["numbers", "padded", "tokens"]


@dataclass(frozen=True)
class ReadOptions:
    """The settings of the `table` task that select and convert the data."""

    path: Path
    """The data file, or the name that messages use for `data`."""
    data: object
    test_path: Path | None
    target: str
    features: tuple[str, ...]
    drop: tuple[str, ...]
    categories: tuple[str, ...]
    breakdown: tuple[str, ...]
    group: str | None
    time: str | None
    independent: bool
    kind: str | None
    missing: Missing

    @property
    def role_names(self) -> list[str]:
        """The columns or arrays that constrain the split."""
        return [name for name in (self.group, self.time) if name is not None]


@dataclass(frozen=True)
class TableData:
    """The rows of the data and then those of the test file, with the targets not yet encoded."""

    inputs: Array
    targets: Array
    roles: RowRoles
    columns: list[tuple[str, list[Category]]] = field(default_factory=list)
    """A table's feature columns, each with its categories if it is one-hot."""
    dates: dict[str, bool | None] = field(default_factory=dict)
    """The feature columns that hold dates, each with whether the day is first, if known."""
    array_name: str = ""
    """The name of the input array of an .npz."""
    input_kind: InputKind = "numbers"
    fields: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def check_size(path: Path, row_count: int, value_count: int) -> None:
    """Raise InputError for `path` if `row_count` is too low or `value_count` is too high."""
    if row_count < MIN_ROWS:
        raise InputError(
            f"{path}: {row_count} usable rows are too few to split; the minimum is {MIN_ROWS}"
        )
    if value_count > MAX_INPUT_VALUES:
        raise InputError(
            f"{path}: {value_count:,} input values exceed the limit of {MAX_INPUT_VALUES:,}"
        )


def list_missing_markers(texts: list[str]) -> list[str]:
    """Return those of the unique `texts` that mean "no value". Beside "+", "-" is a value."""
    markers = _MISSING_MARKERS - {"-", "--"} if "+" in texts else _MISSING_MARKERS
    return [text for text in texts if text.strip().casefold() in markers]


def fold_text(text: str) -> str:
    """Return `text` in a form that ignores letter case and full-width letters."""
    return unicodedata.normalize("NFKC", text).casefold()


def strip_punctuation(text: str) -> str:
    """Return `text` in lower case, without the stray punctuation that may surround a category."""
    return fold_text(text).strip(".,;:!'\" ") or text


def sort_unique(values: Array) -> list[Category]:
    """Return the unique entries of `values` in ascending order, case-insensitive for text."""
    if values.dtype != object:
        return np.unique(values).tolist()
    return sorted(set(values.tolist()), key=lambda text: (text.casefold(), text))
