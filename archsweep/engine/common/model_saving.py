"""Adds to a trial's result what `export` needs, so that it never has to run the user's code."""

import io
from pathlib import Path

import numpy as np

from archsweep.core.trial import Trial
from archsweep.core.trial_result import ExportRecord, TrialResult, stores_weights_only
from archsweep.data.splits import Splits
from archsweep.engine.common.export_check import check_test_scores
from archsweep.engine.common.trial_state import TrialState
from archsweep.storage.export_data import ExportData, Padding
from archsweep.storage.model_file import ModelMetadata
from archsweep.utils.error_context import format_exception
from archsweep.utils.errors import InputError

_MAX_CACHED_BYTES = 100_000_000
_export_data_cache: dict[tuple[object, ...], bytes] = {}


def attach_model[C](state: TrialState[C], result: TrialResult) -> None:
    """Set `model` and `export` of `result`, which has the scores of the finished `state`."""
    trial, is_checked = state.trial, False
    try:
        if stores_weights_only(trial):
            # One flat array: a zip entry for each weight takes as long as several dense epochs.
            flat_weights = [weight.ravel() for weight in state.get_weights()]
            np.save(file := io.BytesIO(), np.concatenate(flat_weights, dtype="float32"))
            content = file.getvalue()
        else:
            content, output = state.serialize_model()
            if output is not None:
                check_test_scores(trial.shapes, output, state.splits.by_name["test"], result.scores)
                is_checked = True
        needs_data = not (is_checked or _can_redraw_splits(trial))
        data = _serialize_export_data(trial, state.splits) if needs_data else None
    except Exception as error:  # the trial's scores are still valid
        failure = str(error) if isinstance(error, InputError) else format_exception(error)
        result.export = ExportRecord(failure=failure)
    else:
        result.model, result.export = content, ExportRecord(data, is_checked)


def create_export_data(trial: Trial, splits: Splits) -> ExportData:
    """Return what an exported model of `trial` needs of its `splits`."""
    task, dataset = trial.task, splits.dataset
    metadata = ModelMetadata(
        task.name, task.is_installed, task.settings, task.value.memory(), trial.shapes, None, False
    )
    padding = Padding.NONE
    if dataset.lengths is not None:
        is_nonzero = dataset.inputs.any(axis=tuple(range(2, dataset.inputs.ndim)))
        are_zeros_padding = np.array_equal(is_nonzero, dataset.step_mask)
        padding = Padding.ZEROS if are_zeros_padding else Padding.MASK
    return ExportData(metadata, padding, splits.scaling, splits.by_name["test"])


def _can_redraw_splits(trial: Trial) -> bool:
    task = trial.task.value
    reads_file = any(isinstance(value, Path) for _, value in task)
    return trial.task.is_installed and not (task.has_fixed_dataset or reads_file)


def _serialize_export_data(trial: Trial, splits: Splits) -> bytes:
    key = trial.task.key, trial.task.name, repr(trial.task.value.memory()), trial.seed, trial.fold
    if key not in _export_data_cache:
        if sum(map(len, _export_data_cache.values())) > _MAX_CACHED_BYTES:
            _export_data_cache.clear()
        _export_data_cache[key] = create_export_data(trial, splits).to_bytes()
    return _export_data_cache[key]
