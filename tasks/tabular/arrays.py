"""Read inputs and targets from an .npz file or a dict of arrays."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

import numpy as np

from archsweep import Array, InputError, RowRoles

from .data import FLOAT32_MAX, ReadOptions, TableData, check_size, list_missing_markers
from .scaling import classify_inputs

if TYPE_CHECKING:
    import pandas as pd

MAX_ARRAY_BYTES = 2_000_000_000  # uncompressed


def read_arrays(options: ReadOptions) -> TableData:
    """Read the arrays that `options` names.

    Inputs of 2 dimensions are flat. With more, the second is time and the rest are one step.
    """
    path, target = options.path, options.target
    if isinstance(options.data, Mapping):
        arrays = convert_arrays(options.data)
        name = _select_input_array(list(arrays), options)
    else:
        arrays, name = _read_npz(path, options)
    arrays = _validate_arrays(arrays, name, path, options)
    check_size(path, row_count := len(arrays[name]), arrays[name].size)
    _check_unused_arrays(arrays, name, options)
    arrays = {key: arrays[key] for key in (name, target, *options.role_names)}
    input_kind, notes, is_test = classify_inputs(arrays[name]), [], None
    if options.test_path:
        arrays = _append_test_rows(arrays, name, options.test_path, options)
        is_test = np.arange(len(arrays[name])) >= row_count

    if options.missing == "impute":
        has_target = ~_find_missing(arrays[target]).reshape(len(arrays[name]), -1).any(axis=1)
        if not has_target.all():
            notes.append(f"Rows left out for an empty target: {np.count_nonzero(~has_target):,}.")
            arrays = {key: values[has_target] for key, values in arrays.items()}
            is_test = None if is_test is None else is_test[has_target]
        notes.append(
            f"NaN inputs: {np.isnan(arrays[name]).sum():,}. Each gets the median of the training "
            "split."
        )
    inputs, targets = arrays[name], arrays[target]
    check_size(path, len(inputs), inputs.size)
    roles = RowRoles(is_test=is_test)
    if options.role_names:
        from .roles import read_roles

        roles = read_roles(_create_table(arrays, options.role_names, path), options, is_test)
    if targets.dtype.kind == "U":
        targets = targets.astype(object)
    if inputs.dtype.itemsize > 4:
        inputs = inputs.astype(np.float32)
    return TableData(inputs, targets, roles, array_name=name, input_kind=input_kind, notes=notes)


def convert_arrays(data: Mapping[object, object]) -> dict[str, Array]:
    """Return the values of the dict `data` as plain arrays. Objects become text."""
    arrays = {}
    for key, value in data.items():
        try:
            array = np.atleast_1d(np.asarray(value))
            if array.dtype.hasobject:
                array = np.array(np.where(np.equal(array, np.array(None)), np.nan, array).tolist())
        except TypeError, ValueError:
            raise InputError(
                f"data: {key!r} must be one array, with rows of equal length"
            ) from None
        arrays[str(key)] = array.astype(str) if array.dtype.hasobject else array
    return arrays


def _read_npz(path: Path, options: ReadOptions, name: str = "") -> tuple[dict[str, Array], str]:
    """Return the plain arrays of `path`, and the `name` of the inputs, by default as selected."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            name = name or _select_input_array(archive.files, options)
            if any(part.file_size > MAX_ARRAY_BYTES for part in ZipFile(file).filelist):
                raise InputError(f"{path}: an array exceeds the limit of {MAX_ARRAY_BYTES:,} bytes")
            _check_names(
                required := [name, options.target, *options.role_names], archive.files, path
            )
            arrays = {key: np.atleast_1d(archive[key]) for key in required}
            for key in (key for key in archive.files if key not in required):
                with suppress(ValueError):  # an unused array may be pickled
                    arrays[key] = np.atleast_1d(archive[key])
            return arrays, name
    except InputError:
        raise
    except (BadZipFile, EOFError, MemoryError, ValueError, zlib.error) as error:
        raise InputError(f"{path}: not a readable .npz of plain arrays: {error}") from None


def _check_names(required: list[str], names: list[str], path: Path) -> None:
    for name in required:
        if name not in names:
            raise InputError(f"{path}: there is no array {name!r}, only {names[:20]}")


def _select_input_array(names: list[str], options: ReadOptions) -> str:
    excluded = [options.target, *options.role_names, *options.drop]
    _check_names([*excluded, *options.features], names, options.path)
    candidates = options.features or [name for name in names if name not in excluded]
    if len(candidates) != 1:
        raise InputError(
            f"{options.path}: features must name one array, among {names[:20]}. An array of IDs "
            "or dates belongs in group or time, and several feature columns in a table"
        )
    return candidates[0]


def _validate_arrays(
    arrays: dict[str, Array], name: str, path: Path, options: ReadOptions
) -> dict[str, Array]:
    """Return `arrays` with inputs `name` of at least 2 dimensions, and others of 1 if possible."""
    inputs, target, imputes = arrays[name], options.target, options.missing == "impute"
    _check_finite_numbers(inputs, name, path, imputes)
    arrays = arrays | {name: inputs if inputs.ndim > 1 else inputs[:, None]}
    for key, values in arrays.items():
        if key != name and len(values) == len(inputs):
            values = values.reshape(len(values), values.size // len(values))
            values = values.astype(str) if values.dtype.kind in "SM" else values
            arrays[key] = values[:, 0] if values.shape[1] == 1 else values
    for key in target, *options.role_names:
        if len(values := arrays[key]) != len(inputs):
            raise InputError(f"{path}: {name!r} has {len(inputs)} rows, {key!r} has {len(values)}")
        if key != target and values.ndim > 1:
            raise InputError(f"{path}: {key!r} must have one value a row, not {values.shape[1]}")
        allow_missing = imputes and key == target
        if values.dtype.kind != "U" or values.ndim > 1:
            _check_finite_numbers(values, key, path, allow_missing)
        elif not allow_missing and (is_missing := _find_missing(values)).any():
            index = is_missing.argmax()
            raise InputError(f"{path}: {key}[{index}] is {str(values[index])!r}, a missing value")
    return arrays


def _append_test_rows(
    arrays: dict[str, Array], name: str, path: Path, options: ReadOptions
) -> dict[str, Array]:
    test_arrays = _validate_arrays(*_read_npz(path, options, name), path, options)
    for key, expected in arrays.items():
        values = test_arrays[key]
        is_same_type = (values.dtype.kind == "U") == (expected.dtype.kind == "U")
        if values.shape[1:] != expected.shape[1:] or not is_same_type:
            raise InputError(
                f"{path}: {key!r} is {values.shape} {values.dtype}, but in {options.path} it is "
                f"{expected.shape} {expected.dtype}"
            )
    return {key: np.concatenate([values, test_arrays[key]]) for key, values in arrays.items()}


def _check_unused_arrays(arrays: dict[str, Array], name: str, options: ReadOptions) -> None:
    """Reject an array beside the inputs `name` that holds IDs or dates, and has no role."""
    names = [key for key, values in arrays.items() if values.shape == (len(arrays[name]),)]
    if set(names) - {options.target}:
        from .roles import check_roles

        # One number for each input shows which rows are equal.
        rows = arrays[name].reshape(len(arrays[name]), -1)
        keys = np.einsum("ij,j->i", rows, np.random.default_rng(0).random(rows.shape[1]))
        check_roles(_create_table(arrays | {"": keys}, [*names, ""], options.path), [], options)


def _create_table(arrays: dict[str, Array], names: list[str], path: Path) -> pd.DataFrame:
    """Return the `arrays` with `names` as columns, indexed by `path` and by row from 1."""
    import pandas as pd

    columns = {name: arrays[name].ravel() for name in names}
    return pd.concat({str(path): pd.DataFrame(columns, range(1, len(arrays[names[0]]) + 1))})


def _find_missing(values: Array) -> Array:
    if values.dtype.kind == "U":
        return np.isin(values, list_missing_markers(np.unique(values).tolist()))
    return np.isnan(values)


def _check_finite_numbers(values: Array, name: str, path: Path, allow_nan: bool) -> None:
    if values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"{path}: {name!r} must hold numbers, not {values.shape} {values.dtype}")
    if values.dtype.kind != "f":
        return
    is_valid = np.abs(values) <= np.float32(FLOAT32_MAX)
    if allow_nan:
        is_valid |= np.isnan(values)
    if not is_valid.all():
        index = [int(entry) for entry in np.unravel_index(is_valid.argmin(), is_valid.shape)]
        raise InputError(f"{path}: {name}{index} is {values[*index]}, not a finite float32")
