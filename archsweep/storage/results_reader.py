"""Reads `Results` from a store or from pytest-benchmark's JSON."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from archsweep.core.metadata import StudyMetadata, TaskMetadata
from archsweep.core.results import Results
from archsweep.core.settings import JsonObject
from archsweep.storage.migrations import migrate_tasks
from archsweep.storage.predictions import PredictionRecord
from archsweep.storage.records import RunRecords
from archsweep.storage.store import Store, open_store
from archsweep.utils.errors import InputError
from archsweep.utils.text import read_text

# These exist, in this order, even if no trial has a value for them.
_LEADING_COLUMNS = [
    *("trial", "task", "model", "architecture", "configuration", "tuned", "structure"),
    *("seed", "fold", "status", "reason", "parameters", "flops", "epochs"),
    *("accuracy", "f1", "mse", "val_accuracy", "val_f1", "val_mse"),
    *("train_seconds", "compile_seconds", "time_basis", "engine"),
]

type PredictionSource = Callable[[str], PredictionRecord | None]
"""Returns the predictions for a trial's key, if it has them."""


def read_results(source: Path) -> dict[str, Results]:
    """Read `source`, a run directory or pytest-benchmark's JSON. Return results by study name."""
    if source.is_dir() or source.suffix == ".db":
        with open_store(source if source.is_dir() else source.parent) as store:
            results = read_store(store)
        return {results.study.name: results}
    return _read_benchmark_json(source)


def read_store(
    store: Store, in_memory: bool = False, fallback: PredictionSource | None = None
) -> Results:
    """Return the results of the last study in `store`.

    Args:
        store: The open store.
        in_memory: Whether to read all predictions now, as the store will be deleted.
        fallback: Provides the predictions that are not stored.
    """
    results = _create_results(store.read_records())
    source: PredictionSource = partial(_read_predictions, store.directory)
    if in_memory:
        records, targets = {}, dict[bytes, bytes]()
        for key in results.trials["trial"]:
            if record := store.get_predictions(key):  # one copy of the targets that trials share
                shared = targets.setdefault(record.targets, record.targets)
                records[key] = PredictionRecord(record.predictions, shared)
        source = records.get
    return replace(results, prediction_loader=partial(_load_predictions, source, fallback))


def _read_predictions(directory: Path, key: str) -> PredictionRecord | None:
    with open_store(directory) as store:
        return store.get_predictions(key)


def _load_predictions(
    source: PredictionSource, fallback: PredictionSource | None, key: str, threshold: float | None
) -> pd.DataFrame | None:
    record = source(key) or (fallback(key) if fallback else None)
    return None if record is None else record.to_frame(threshold)


def _read_benchmark_json(path: Path) -> dict[str, Results]:
    text, results = read_text(path), {}
    try:
        content = json.loads(text)
        entries = [entry["extra_info"] for entry in content["benchmarks"]]
        for name, metadata in content["archsweep"].items():
            rows = {  # by key, because several tests may share a trial
                row["trial"]: row
                for entry in entries
                if entry.get("study") == name
                for row in entry["rows"]
            }
            results[name] = _create_results(RunRecords(metadata, list(rows.values()), []))
    except ValueError, KeyError, TypeError, RecursionError:
        results = {}
    if not results:
        raise InputError(f"{path} is not a JSON file of pytest-benchmark with archsweep's results")
    return results


def _create_results(records: RunRecords) -> Results:
    metadata, rows = records.metadata, records.rows
    split_scores = [
        (row["trial"], split, metric, value)
        for row in rows
        for split, scores in row.pop("splits", {}).items()
        for metric, value in scores.items()
    ]
    baseline_keys = ["task", "seed", "name", "role", "split"]
    baseline_scores = [
        (*(row[key] for key in baseline_keys), metric, value)
        for row in metadata["baselines"]
        for metric, value in row["scores"].items()
    ]
    trials = _create_trials_frame(rows)
    tasks = migrate_tasks(metadata["tasks"], rows)
    return Results(
        TypeAdapter(StudyMetadata).validate_python(metadata["study"]),
        TypeAdapter(dict[str, TaskMetadata]).validate_python(tasks),
        trials,
        _create_scores_frame(split_scores, ["trial", "split"]),
        _create_curves_frame(trials["trial"], records.curves),
        _create_scores_frame(baseline_scores, baseline_keys),
        metadata["environment"],
    )


def _create_trials_frame(rows: list[JsonObject]) -> pd.DataFrame:
    trials = pd.DataFrame(rows)
    trials = trials.reindex(columns=list(dict.fromkeys([*_LEADING_COLUMNS, *trials])))
    empty_columns = [name for name in trials if trials[name].isna().all()]
    return trials.astype(dict.fromkeys(empty_columns, float)) if rows else trials


def _create_scores_frame(rows: Sequence[tuple], keys: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[*keys, "metric", "value"]).astype({"value": float})


def _create_curves_frame(keys: pd.Series, curves: list[bytes]) -> pd.DataFrame:
    epoch_counts = np.array([len(curve) // 8 for curve in curves], int)
    offsets = (epoch_counts.cumsum() - epoch_counts).repeat(epoch_counts)
    losses = np.frombuffer(b"".join(curves), "<f4").reshape(-1, 2)
    return pd.DataFrame(
        {
            "trial": np.array(keys[: len(curves)], object).repeat(epoch_counts),
            "epoch": np.arange(1, len(losses) + 1) - offsets,
            "loss": losses[:, 0],
            "val_loss": losses[:, 1],
        }
    )
