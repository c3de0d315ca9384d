"""Predict one column of your own table, or one array of an .npz, from the others.

With target = "ripe", the row (weight 140, colour red, ripe yes) is 140 0 1 -> 1: a text column is
one-hot (green, red), and of two classes the rare one is positive.
"""

import sys
import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import ConfigDict, Field, PrivateAttr, model_validator

from archsweep import Array, Examples, InputError, RowRoles, Scaling, Shapes, Task

from . import records
from .arrays import read_arrays
from .data import Category, InputKind, Missing, ReadOptions
from .digests import compute_source_digest
from .scaling import compute_medians, compute_moments, compute_padded_scale
from .targets import encode_targets

# With fewer rows, one test split is too small to compare architectures on.
MIN_ROWS_WITHOUT_FOLDS = 2000
# Built-in sequence models make token ids one-hot, which costs too much with more columns.
_MAX_ONE_HOT_FEATURES = 1024
_SCALING_NOTES = {
    "numbers": "Numeric inputs are standardized on each training split.",
    "padded": "The inputs have zero padding, so they are scaled but not centered.",
    "tokens": "The inputs are token ids, so they are not scaled. If not, set scale = true.",
}

type Memory = dict[str, Any]
"""The JSON object that exported models store."""


class _LoadedData(NamedTuple):
    examples: Examples
    roles: RowRoles
    memory: Memory
    input_kind: InputKind
    index_count: int | None


class Table(Task):
    """Your own data for classification or regression: CSV, TSV, xlsx, Parquet or .npz."""

    model_config = ConfigDict(hide_input_in_errors=True)

    path: Path | None = None
    """The data file, relative to the study file."""
    data: object = Field(None, exclude=True, repr=False)
    """From Python: a DataFrame, or a dict of arrays, instead of `path`."""
    target: str
    """The column, or the array of an .npz, to predict."""
    features: tuple[str, ...] = ()
    """The columns, or the one array, to read. Default: all the others."""
    drop: tuple[str, ...] = ()
    """Columns or arrays to leave out, such as an ID."""
    categories: tuple[str, ...] = ()
    """Columns to make one-hot whatever they hold, such as numeric codes."""
    kind: Literal["label", "class", "real"] | None = None
    """Two classes, several, or regression. Default: inferred, if the target is unambiguous."""
    positive: str | None = None
    """The class that precision, recall and F1 are about. Default: the rare one."""
    missing: Missing = "refuse"
    """For an empty cell: reject the file, drop the row, or impute from the training split."""
    group: str | None = None
    """A column or array, such as a patient's ID. Rows with equal values stay in one split."""
    time: str | None = None
    """A column or array of dates or numbers. Training rows come first, and test rows last."""
    independent: bool = False
    """States that the rows are independent, although a column looks like an ID or a date."""
    test_path: Path | None = None
    """A file with the same columns or arrays, which is the test split."""
    scale: bool | None = None
    """Whether to standardize. Default: yes, except token ids and zero padding."""

    _restored_memory: Memory | None = PrivateAttr(None)
    _reported_columns: set[str] = PrivateAttr(default_factory=set)

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.features and self.drop:
            raise ValueError("set features or drop, not both")
        if self.target.casefold() in map(str.casefold, self.features + self.drop):
            raise ValueError(f"the target {self.target!r} cannot be in features or drop too")
        for name in ("samples", "tests", "test_lengths"):
            if getattr(self, name) not in ((), {}, Task.model_fields[name].default):
                raise ValueError(f"{name} does not apply: a table uses all its rows, and no others")
        for name, column in ("group", self.group), ("time", self.time):
            if column is not None and column.casefold() == self.target.casefold():
                raise ValueError(f"the target {self.target!r} cannot be {name} too")
            if column is not None and self.independent:
                raise ValueError(f"set {name} or independent = true, not both")
        if self._has_arrays and (self.categories or self.missing == "drop"):
            name = "categories" if self.categories else "missing"
            raise ValueError(f"{name} has no effect on arrays, as it applies to columns")
        return self

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        if self.data is not None:
            if self.path is not None:
                raise ValueError("set path or data, not both")
            frame_class = getattr(sys.modules.get("pandas"), "DataFrame", Mapping)
            if not isinstance(self.data, (Mapping, frame_class)):
                raise ValueError(
                    f"data must be a pandas DataFrame or a dict of arrays, not "
                    f"{type(self.data).__name__}. For a file, set path"
                )
        if self.test_path and (self.path or self.data is not None):
            if self.test_path == self.path:
                raise ValueError("test_path must be another file than path")
            if (self.test_path.suffix.lower() == ".npz") != self._has_arrays:
                raise ValueError("test_path must be an .npz for arrays, and a table for a table")
        return self

    @property
    def _has_arrays(self) -> bool:
        return self.path.suffix.lower() == ".npz" if self.path else isinstance(self.data, Mapping)

    def _compute_digest(self) -> str:
        # An exported model has neither, so the validation of the settings cannot require one.
        if self.path is None and self.data is None:
            raise InputError("path is missing. From Python, data may replace it")
        sources = self.path, self.data, self.test_path
        return "+".join(compute_source_digest(one) for one in sources if one is not None)

    @cached_property
    def _digest(self) -> str:
        return self._compute_digest()

    @cached_property
    def _loaded_data(self) -> _LoadedData:
        digest, path = self._digest, self.path or Path("data")
        settings = {one.name: getattr(self, one.name) for one in fields(ReadOptions)}
        options = replace(ReadOptions(**settings), path=path)
        if self._has_arrays:
            data = read_arrays(options)
        else:
            from .columns import read_columns  # loads pandas, which a stored run does not need

            data = read_columns(options)
        if self.path and self._compute_digest() != digest:
            raise InputError(f"{path}: the data changed while the study was reading it")

        inputs, is_test = data.inputs, data.roles.is_test
        train_count = len(inputs) - (0 if is_test is None else int(is_test.sum()))
        if is_test is not None and not is_test.any():
            raise InputError(f"{self.test_path}: there is no usable row")
        subject = f"{path}: the target {self.target!r}"
        targets, kind, classes = encode_targets(
            data.targets, train_count, self.kind, self.positive, subject
        )
        memory = {
            "columns": data.columns,
            "dates": data.dates,
            "array": data.array_name,
            "width": inputs[0, 0].size if inputs.ndim > 2 else inputs.shape[1],
            "step_shape": inputs.shape[2:] if inputs.ndim > 3 else (),
            "imputes": self.missing == "impute",
            "kind": kind,
            "classes": classes,
            "remarks": data.notes,
        }
        input_kind, index_count = "numbers" if self.scale else data.input_kind, None
        if input_kind == "tokens" and inputs.shape[2:] == (1,) and self.missing != "impute":
            index_count = int(inputs.max()) + 1 if inputs.max() < _MAX_ONE_HOT_FEATURES else None
        examples = Examples(inputs, targets, fields=data.fields)
        return _LoadedData(examples, data.roles, memory, input_kind, index_count)

    def __getstate__(self) -> dict[str, Any]:
        """Workers receive the loaded arrays, and neither read a file nor unpickle `data`."""
        if self._restored_memory is None:
            self.dataset()
        state = super().__getstate__()
        return state | {"__dict__": state["__dict__"] | {"data": None}}

    def dataset(self) -> Examples:
        return self._loaded_data.examples

    def roles(self) -> RowRoles:
        return self._loaded_data.roles

    def memory(self) -> Memory:
        return self._restored_memory or self._loaded_data.memory

    def recall(self, memory: Mapping[str, object]) -> None:
        self._restored_memory = {"dates": {}, "step_shape": (), "imputes": False, **memory}

    def digest(self) -> str:
        return self._digest

    def shapes(self) -> Shapes:
        rows, memory = self.dataset(), self.memory()
        outputs = len(memory["classes"]) if memory["kind"] == "class" else rows.targets[0].size
        return Shapes(
            memory["kind"],
            memory["width"],
            rows.inputs.shape[1] if rows.inputs.ndim > 2 else None,
            outputs,
            indices=self._loaded_data.index_count,
            step_shape=memory["step_shape"],
        )

    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        """Sample `count` rows for display. They come from every split, so they are not new data."""
        rows = self.dataset()
        return rows[rng.choice(len(rows), count, replace=count > len(rows))]

    def get_fold_count(self) -> int | None:
        if self.folds or self.time or self.test_path or "split" in self.model_fields_set:
            return self.folds
        return 5 if len(self.dataset()) < MIN_ROWS_WITHOUT_FOLDS else None

    def scaling(self, train: Examples) -> Scaling | None:
        inputs, input_kind, fill = train.inputs, self._loaded_data.input_kind, None
        if self.missing == "impute":
            fill = compute_medians(inputs)
            inputs = np.where(np.isnan(inputs), fill.astype(np.float32), inputs)
        target_mean = target_scale = None
        if self.memory()["kind"] == "real" and self.scale is not False:
            target_mean, target_scale = compute_moments(train.targets)
        mean, scale = np.zeros(inputs.shape[-1]), np.ones(inputs.shape[-1])
        if self.scale is False or input_kind == "tokens":
            if fill is None and target_mean is None:
                return None
        elif input_kind == "padded":
            scale = compute_padded_scale(inputs)
        else:
            mean, scale = compute_moments(inputs)
        for _, categories, input_slice in self._get_column_slices():
            if categories:  # standardized, a rare category would become a very large input
                mean[input_slice], scale[input_slice] = 0, 1
        return Scaling(mean, scale, target_mean, target_scale, fill)

    def note(self) -> str:
        memory = self.memory()
        classes = memory["classes"]
        target_description = f"one of {len(classes)} classes" if classes else "real values"
        if memory["kind"] == "label":
            target_description = f"a label, with {classes[1]!r} as positive"
        names = [name for name, _ in memory["columns"]] or [memory["array"]]
        input_names = ", ".join(names[:12])
        if len(names) > 12:
            input_names += f" and {len(names) - 12:,} more"
        is_test, source = self.roles().is_test, self.path.name if self.path else "data"
        test_count = 0 if is_test is None else int(is_test.sum())
        sentences = [
            f"{len(self.dataset()) - test_count:,} rows of {source}.",
            f"The test split is the {test_count:,} of {self.test_path.name}."
            if self.test_path
            else "",
            f"Inputs: {input_names}. {self.target!r} is read as {target_description}.",
            self.group and f"Rows with the same {self.group!r} stay in one split.",
            self.time and f"Rows are split in order of {self.time!r}.",
            "Nothing is scaled."
            if self.scale is False
            else _SCALING_NOTES[self._loaded_data.input_kind],
        ]
        return " ".join(filter(None, [*sentences, *memory["remarks"]]))

    def _get_column_slices(self) -> list[tuple[str, list[Category], slice]]:
        """Return each column's name, its categories if it is one-hot, and its slice of an input."""
        slices, start = [], 0
        for name, categories in self.memory()["columns"]:
            stop = start + (len(categories) or 1)
            slices.append((name, categories, slice(start, stop)))
            start = stop
        return slices

    def describe(self, example: Examples) -> dict[str, object]:
        row, array_name = example.inputs[0], self.memory()["array"]
        record: dict[str, object] = {}
        if array_name:
            record[array_name] = np.where(np.isnan(row), np.array(None), row).tolist()
        for name, categories, input_slice in self._get_column_slices():
            values = row[input_slice]
            if categories:
                record[name] = categories[values.argmax()] if values.any() else None
            elif np.isnan(values[0]):
                record[name] = None
            elif name in self.memory()["dates"]:
                record[name] = str(np.datetime64(round(float(values[0]) * 86_400), "s"))
            else:
                record[name] = _round_float32(values[0])
        return record | {self.target: self.decode(record, example.targets[0])}

    def encode(self, record: Mapping[str, object]) -> Array:
        memory = self.memory()
        imputes = memory["imputes"]
        if memory["array"]:
            step_shape = tuple(memory["step_shape"]) or (memory["width"],)
            return records.read_array(record, memory["array"], step_shape, imputes)
        row = np.zeros(memory["width"])
        for name, categories, input_slice in self._get_column_slices():
            if (value := records.get_cell(record, name)) is None and not imputes:
                raise InputError(
                    f'{name}: the value is empty, but the model lacks missing = "impute"'
                )
            if name in memory["dates"] and value is not None:
                row[input_slice] = records.read_date(name, value, memory["dates"][name])
            elif not categories:
                row[input_slice] = records.read_number(name, value, imputes)
            elif (index := records.find_category(name, value, categories)) is not None:
                row[input_slice][index] = 1
            elif name not in self._reported_columns:
                self._reported_columns.add(name)
                warnings.warn(
                    f"{name}: {value!r:.60} is not in the training data. Each new category of this "
                    "column is encoded as all zeros",
                    stacklevel=2,
                )
        return row

    def decode(self, record: Mapping[str, object], predicted: Array) -> object:
        if classes := self.memory()["classes"]:
            return classes[round(predicted.item())]
        values = [_round_float32(value) for value in predicted.ravel()]
        return values if len(values) > 1 else values[0]


def _round_float32(value: float) -> float:
    """Return the shortest decimal that equals `value` in float32: 0.1, not 0.10000000149."""
    return float(str(np.float32(value)))
