"""`archsweep export`: writes a trained model of a run directory as a .keras file."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from archsweep.cli.predict import RawTask, register_layers
from archsweep.core.results import Results
from archsweep.core.settings import JsonObject, to_json_value
from archsweep.core.task import Task
from archsweep.core.trial import Component, Trial
from archsweep.core.trial_result import EngineName, ExportRecord, TrialStatus
from archsweep.data.splits import Splits
from archsweep.engine.common.export_check import check_test_scores
from archsweep.engine.common.model_saving import create_export_data
from archsweep.engine.selection import load_engine, select_engine
from archsweep.execution import pools
from archsweep.execution.worker import create_call
from archsweep.planning.plugins import list_entry_points, load_installed_plugin
from archsweep.planning.validation import create_training, inspect_task
from archsweep.stats.ranking import rank_configurations
from archsweep.storage.export_data import ExportData
from archsweep.storage.model_file import (
    ModelMetadata,
    add_metadata,
    list_custom_objects,
    read_metadata,
)
from archsweep.storage.output_directory import write_atomically
from archsweep.storage.records import TrialSpec
from archsweep.storage.results_reader import read_store
from archsweep.storage.store import open_store
from archsweep.utils.console import print_status
from archsweep.utils.environment import get_backend
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError, resolve_name

_NPY_PREFIX = b"\x93NUMPY"


def export_model(
    directory: Path,
    out: Path,
    task: str | None = None,
    architecture: str | None = None,
    seed: int | None = None,
) -> str:
    """Export the best trial by validation score, and return a line that describes it.

    The file is written only if it reproduces the trial's test scores, where it can be checked.

    Args:
        directory: The run directory.
        out: The .keras file to write.
        task: A task label. None: the study's first.
        architecture: An architecture or a configuration. None: the best.
        seed: The trial's seed. None: the best.
    """
    if out.suffix != ".keras":
        raise InputError(f"--out must end in .keras, which Keras requires, not {out.name!r}")
    if out.exists():
        with error_context("--out would overwrite a file"):
            read_metadata(out)
    with open_store(directory) as store:
        results = read_store(store)
        row = _select_trial(results, task, architecture, seed)
        content, spec = store.get_model(row["trial"]), store.get_spec(row["trial"])
        record = store.get_export_record(row["trial"])
    metric = results.tasks[row["task"]].rank_by
    columns = {key: row.get(key) for key in ("architecture", "configuration", "seed", "threshold")}
    columns["scores"] = {key: row[key] for key in (metric, f"val_{metric}")}
    with error_context(f"{directory}: cannot export {row['configuration']}, seed {row['seed']}"):
        if record.failure or (content is None and not spec.repeatable):
            raise InputError(record.failure or "it was not saved: give its layers a get_config")
        if content is None:
            print_status("The store has only the best weights, so this trial is trained again.")
        is_checked, labels = record.is_checked, to_json_value(columns)
        if content is not None and is_checked:
            content = _add_labels(content, labels)
        else:
            call = create_call(_create_checked_file, spec, row.to_dict(), labels, content, record)
            with pools.create_pool(get_backend(), 1) as pool:
                ((content, is_checked),) = pool.map([call])
    if not is_checked:
        print_status(
            "The model was not checked against its recorded scores: this trial is from format 1 "
            "of the store, and checking it needs your code or data. Run the study again for that."
        )
    write_atomically(out, content)
    return (
        f"{out}: {row['configuration']} on {row['task']}, seed {row['seed']}, "
        f"test {metric} {row[metric]:.4f}"
    )


def _select_trial(
    results: Results, task: str | None, architecture: str | None, seed: int | None
) -> pd.Series:
    label = resolve_name(task or next(iter(results.tasks)), results.tasks, "--task")
    metadata, trials = results.tasks[label], results.trials
    trials = trials[trials["task"] == label]
    if architecture is not None:
        names = trials[["architecture", "configuration"]]
        name = resolve_name(architecture, pd.unique(names.to_numpy().ravel()), "--architecture")
        trials = trials[(names == name).any(axis=1)]
    if len(trials):
        trials = rank_configurations(trials, metadata).trials
    if seed is not None:
        trials = trials[trials["seed"] == seed]
    if (trials := trials[trials["status"] == TrialStatus.OK]).empty:
        raise InputError(f"no such trial on {label} has finished with status ok")
    best = trials[trials["configuration"] == trials["configuration"].iloc[0]]
    errors = metadata.ranking_metric.to_error(best[f"val_{metadata.rank_by}"])
    return best.loc[errors.sort_values(kind="stable").index[0]]


def _add_labels(content: bytes, labels: JsonObject) -> bytes:
    return add_metadata(content, replace(read_metadata(content), **labels))


def _create_checked_file(
    spec: TrialSpec,
    row: JsonObject,
    labels: JsonObject,
    content: bytes | None,
    record: ExportRecord,
) -> tuple[bytes, bool]:
    """Return the file to write, and whether it was checked. This runs in a worker.

    Args:
        spec: The trial's names and settings.
        row: Its result columns.
        labels: The fields of `ModelMetadata` that describe it.
        content: Its `TrialResult.model`. None: train it again.
        record: Its `TrialResult.export`.
    """
    from archsweep.engine.keras.model_loading import load_model, predict_examples
    from archsweep.engine.keras.serialization import restore_model

    data = ExportData.from_bytes(record.data) if record.data else None
    if content is None or content.startswith(_NPY_PREFIX):
        trial = _rebuild_trial(spec, row, data if content else None)
        data = data or create_export_data(trial, Splits(trial.task, trial.seed, trial.fold))
        weights = content or _retrain_trial(trial, row["engine"])
        odds_correction = to_json_value(row.get("odds_correction")) or 1  # only labels have one
        content = restore_model(trial, weights, data, odds_correction)
    content = _add_labels(content, labels)
    metadata = read_metadata(content)
    if list_custom_objects(content):
        if not metadata.builder:
            return content, False
        register_layers(metadata)
    model = load_model(content, {})
    if data is not None:
        test = data.test
    elif _can_draw_examples(metadata):
        test = Splits(_rebuild_task(spec), row["seed"], row["fold"]).by_name["test"]
    else:
        return content, False
    try:
        check_test_scores(metadata.shapes, predict_examples(model, test), test, row)
    except InputError as error:
        raise InputError(
            f"{error}. If the code of {spec.task[0]} or {spec.model[0]}, or a library, has changed "
            "since the run, run the study again. If a column varies only in its last float32 "
            "digits, subtract its offset in the data"
        ) from None
    return content, True


def _can_draw_examples(metadata: ModelMetadata) -> bool:
    if not (metadata.installed and metadata.task in list_entry_points("tasks")):
        return False
    task_class = load_installed_plugin("tasks", metadata.task).definition
    return getattr(task_class, "dataset", None) is Task.dataset


def _rebuild_task(spec: TrialSpec) -> Component[Task]:
    return load_installed_plugin("tasks", spec.task[0]).create_component(spec.task[1], Path())


def _rebuild_trial(spec: TrialSpec, row: JsonObject, data: ExportData | None) -> Trial:
    """Reconstruct a trial from installed plugins only, so that a store cannot run a file.

    With `data`, the task is not loaded, and the trial cannot be trained.
    """
    model = load_installed_plugin("models", spec.model[0]).create_component(spec.model[1], Path())
    training = create_training(spec.training[1], directory=None)
    if data is None:
        info = inspect_task((task := _rebuild_task(spec)).value)
        shapes, example_count = info.shapes, info.example_count
    else:
        task = Component[Task](spec.task[0], RawTask(), spec.task[1], key="", is_installed=False)
        shapes, example_count = data.metadata.shapes, 0
    seed, fold = row["seed"], row["fold"]
    return Trial(task, model, training, shapes, example_count, seed, fold, solo=spec.solo)


def _retrain_trial(trial: Trial, engine: str) -> bytes:
    """Return the weights of `trial` from `engine`. The other engine has other dropout masks."""
    if engine == EngineName.KERAS and select_engine(trial).engine != engine:
        settings = trial.training.settings | {"engine": "keras"}
        trial = replace(trial, training=create_training(settings, directory=None))
    if select_engine(trial).engine != engine:
        raise InputError(f"the {engine} engine trained it, but no longer can. Run the study again")
    result = next(load_engine(trial).train([trial]))
    if result.model is None:
        raise InputError(f"training it again failed: {result.reason or result.export.failure}")
    return result.model
