"""The SQLite store of a run directory. It holds only text, JSON and numeric arrays."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from archsweep.core.metadata import BaselineScores
from archsweep.core.settings import JsonObject, to_json_value
from archsweep.core.trial import Trial, TrialLabels
from archsweep.core.trial_result import ExportRecord, TrialResult, TrialStatus
from archsweep.storage.predictions import PredictionRecord
from archsweep.storage.records import RunMetadata, RunRecords, TrialSpec
from archsweep.utils.errors import InputError

FORMAT_VERSION = 2
STORE_NAME = "study.db"
MAX_MODELS_PER_TASK = 100
_APPLICATION_ID = int.from_bytes(b"asw1")
_SCHEMA = f"""
BEGIN IMMEDIATE;
-- The RunMetadata of the last study, one row for each field, and the stamp of its plan.
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
-- Its trials. `place` is the index in the plan, and `recipe` a TrialSpec.
CREATE TABLE IF NOT EXISTS plan (
    place INTEGER PRIMARY KEY, key TEXT NOT NULL, labels TEXT NOT NULL, recipe TEXT NOT NULL);
-- Every finished trial, of any study. `curve` is (epochs, 2) little-endian float32.
CREATE TABLE IF NOT EXISTS trials (
    key TEXT PRIMARY KEY, status TEXT NOT NULL, record TEXT NOT NULL, curve BLOB NOT NULL);
-- The best trials' weights. `error` is the validation score, negated if higher is better.
CREATE TABLE IF NOT EXISTS models (
    key TEXT PRIMARY KEY, task TEXT NOT NULL, error REAL, content BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS leaders ON models (task, error);
CREATE TABLE IF NOT EXISTS baselines (key TEXT PRIMARY KEY, rows TEXT NOT NULL);
-- Since format 2: the ExportRecord of each trial that has one. `test_split` is a key of that table.
CREATE TABLE IF NOT EXISTS exports (
    key TEXT PRIMARY KEY, test_split TEXT, is_checked INTEGER NOT NULL, failure TEXT NOT NULL);
-- Since format 2: the ExportData and the test targets of a task, seed and fold, by content hash.
CREATE TABLE IF NOT EXISTS test_splits (key TEXT PRIMARY KEY, content BLOB NOT NULL);
-- Since format 2: the PredictionRecord of each trial that has one. `targets` is in `test_splits`.
CREATE TABLE IF NOT EXISTS predictions (
    key TEXT PRIMARY KEY, targets TEXT NOT NULL, content BLOB NOT NULL);
-- Since format 2: why baselines were subsampled or are missing, as a JSON list of sentences.
CREATE TABLE IF NOT EXISTS baseline_notes (key TEXT PRIMARY KEY, notes TEXT NOT NULL);
-- Since format 2: what planning needs of a table, as JSON.
CREATE TABLE IF NOT EXISTS task_infos (key TEXT PRIMARY KEY, content TEXT NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def _to_json(value: object) -> str:
    return json.dumps(to_json_value(value), separators=(",", ":"))


@contextmanager
def open_store(directory: Path, create: bool = False) -> Iterator[Store]:
    """Open the store in `directory`. SQLite errors become InputError.

    With `create`, a missing store is created, and one in an earlier format is migrated.
    """
    path = directory / STORE_NAME
    if not create and not path.is_file():
        raise InputError(f"{directory} is not a run directory: it has no {STORE_NAME}")
    try:
        # SQLite's default journal, unlike WAL, works on network file systems.
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
        with closing(sqlite3.connect(uri, timeout=60, uri=True)) as connection:
            yield Store(connection, path, create)
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError) and "no such" not in str(error):
            advice = "Stored trials are intact; fix this and run the command again."
            raise InputError(f"{path}: {error}. {advice}") from None
        advice = "It was not modified. Restore it from a backup, or use another directory."
        raise InputError(f"{path} is damaged or not archsweep's: {error}. {advice}") from None


class Store:
    """The database at `path`, through `connection`. Use `open_store` to get one."""

    def __init__(self, connection: sqlite3.Connection, path: Path, create: bool) -> None:
        self._db, self.directory = connection, path.absolute().parent
        connection.execute("PRAGMA trusted_schema = OFF")
        if create and not self._query_value("SELECT count(*) FROM sqlite_master"):
            connection.executescript(_SCHEMA)
        if self._query_value("PRAGMA application_id") != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it holds no study")
        if (version := self._query_value("PRAGMA user_version")) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {version}, from a newer archsweep; this one reads up to "
                f"{FORMAT_VERSION}. Upgrade archsweep, or use another directory."
            )
        if self._query_value("PRAGMA quick_check(1)") != "ok":
            raise sqlite3.DatabaseError("its pages are corrupt")
        if create and not self._has_table("task_infos"):
            connection.executescript(_SCHEMA)  # adds the missing tables

    def _has_table(self, name: str) -> bool:
        return bool(self._query_value("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def _query_value(self, query: str, *parameters: str) -> Any:
        row = self._db.execute(query, parameters).fetchone()
        return row and row[0]

    def get_statuses(self) -> dict[str, TrialStatus]:
        """Return the status of every stored trial, by key."""
        rows = self._db.execute("SELECT key, status FROM trials")
        return {key: TrialStatus(status) for key, status in rows}

    def get_finished_names(self) -> set[tuple[str, str, str, int]]:
        """Return (task, configuration, tuned, seed) of the last study's finished trials."""
        query = "SELECT labels FROM plan JOIN trials USING (key)"
        rows = (json.loads(labels) for (labels,) in self._db.execute(query))
        return {(row["task"], row["configuration"], row["tuned"], row["seed"]) for row in rows}

    def get_record(self, key: str) -> JsonObject:
        """Return the result columns of the trial `key`, or {} if it is not stored."""
        return json.loads(self._query_value("SELECT record FROM trials WHERE key = ?", key) or "{}")

    def get_model(self, key: str) -> bytes | None:
        """Return `TrialResult.model` of the trial `key`, if it is stored."""
        return self._query_value("SELECT content FROM models WHERE key = ?", key)

    def get_export_record(self, key: str) -> ExportRecord:
        """Return `TrialResult.export` of the trial `key`."""
        if not self._has_table("exports"):
            return ExportRecord()
        row = self._db.execute(
            "SELECT content, is_checked, failure FROM exports"
            " LEFT JOIN test_splits ON test_split = test_splits.key WHERE exports.key = ?",
            (key,),
        ).fetchone()
        return ExportRecord(row[0], bool(row[1]), row[2]) if row else ExportRecord()

    def get_predictions(self, key: str) -> PredictionRecord | None:
        """Return the test predictions of the trial `key`, if they are stored."""
        if not self._has_table("predictions"):
            return None
        row = self._db.execute(
            "SELECT predictions.content, test_splits.content FROM predictions"
            " JOIN test_splits ON targets = test_splits.key WHERE predictions.key = ?",
            (key,),
        ).fetchone()
        return row and PredictionRecord(*row)

    def get_task_info(self, key: str) -> str | None:
        """Return the entry `key` of `add_task_infos`, if it is stored."""
        query = "SELECT content FROM task_infos WHERE key = ?"
        return self._query_value(query, key) if self._has_table("task_infos") else None

    def get_spec(self, key: str) -> TrialSpec:
        """Return the spec of the last study's trial `key`."""
        spec = self._query_value("SELECT recipe FROM plan WHERE key = ?", key)
        return TrialSpec.from_json(json.loads(spec))

    def get_stamp(self) -> str | None:
        """Return the `stamp` of the last call of `set_plan`."""
        stamp = self._query_value("SELECT value FROM facts WHERE name = 'stamp'")
        return stamp and json.loads(stamp)

    def get_revision(self) -> int:
        """Return a number that increases whenever a trial or baselines are stored."""
        tables = filter(self._has_table, ("trials", "baseline_notes"))
        return sum(self._query_value(f"SELECT max(rowid) FROM {name}") or 0 for name in tables)

    def has_baselines(self, key: str) -> bool:
        """Return whether baseline scores are stored under `key`."""
        return bool(self._query_value("SELECT 1 FROM baselines WHERE key = ?", key))

    def read_records(self) -> RunRecords:
        """Return the last study's finished trials, from one transaction, also during a run."""
        with self._db:
            self._db.execute("BEGIN")
            rows = self._db.execute("SELECT name, value FROM facts")
            metadata = {name: json.loads(value) for name, value in rows}
            if "study" not in metadata:
                raise InputError("the store has no study yet")
            if self._has_table("baseline_notes"):
                self._add_baseline_notes(metadata)
            baseline_query = "SELECT rows FROM baselines WHERE key = ?"
            metadata["baselines"] = [
                {"task": task, "seed": seed, **row}
                for task, seed, key in metadata["baselines"]
                for row in json.loads(self._query_value(baseline_query, key) or "[]")
            ]
            trials = self._db.execute(
                "SELECT key, labels, record, curve FROM plan JOIN trials USING (key) ORDER BY place"
            ).fetchall()
        return RunRecords(
            metadata,
            [
                {"trial": key} | json.loads(labels) | json.loads(record)
                for key, labels, record, _ in trials
            ],
            [curve for *_, curve in trials],
        )

    def _add_baseline_notes(self, metadata: JsonObject) -> None:
        """Append to the note of each task in `metadata` those of its baselines, once each."""
        notes = dict(self._db.execute("SELECT key, notes FROM baseline_notes"))
        for label, _, key in metadata["baselines"]:
            for note in json.loads(notes.get(key, "[]")):
                if note not in (task := metadata["tasks"][label])["note"]:
                    task["note"] = f"{task['note']} {note}".lstrip()

    def set_plan(self, trials: list[Trial], metadata: RunMetadata, stamp: str) -> None:
        """Make `trials` and `metadata` the study that is reported. `stamp` identifies them."""
        # Serialized once for all the seeds of a configuration, which share their labels.
        serialized: dict[TrialLabels, tuple[str, str]] = {}
        rows = []
        for index, trial in enumerate(trials):
            if trial.labels not in serialized:
                spec = _to_json(vars(TrialSpec.from_trial(trial)))
                serialized[trial.labels] = _to_json(trial.labels.to_columns())[:-1], spec
            open_labels, spec = serialized[trial.labels]
            labels = f'{open_labels},"seed":{trial.seed},"fold":{trial.fold}}}'
            rows.append((index, trial.key, labels, spec))
        facts = metadata.to_json() | {"stamp": stamp}
        with self._db:
            self._db.execute("DELETE FROM plan")
            self._db.executemany("INSERT INTO plan VALUES (?, ?, ?, ?)", rows)
            values = [(name, _to_json(value)) for name, value in facts.items()]
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", values)

    def delete_trials(self, keys: Iterable[str]) -> None:
        """Delete the results of the trials `keys`."""
        with self._db:
            self._db.executemany("DELETE FROM trials WHERE key = ?", ((key,) for key in keys))

    def add_task_infos(self, entries: Mapping[str, str]) -> None:
        """Store `entries`, which are `TaskInfoCache.new_entries`."""
        if entries:
            with self._db:
                self._db.executemany("REPLACE INTO task_infos VALUES (?, ?)", entries.items())

    def add_baselines(
        self, key: str, baselines: list[BaselineScores] | None, notes: list[str]
    ) -> None:
        """Store `baselines`, unless they are None, and the `notes` on them under `key`."""
        with self._db:
            if baselines is not None:
                rows = _to_json([vars(baseline) for baseline in baselines])
                self._db.execute("REPLACE INTO baselines VALUES (?, ?)", (key, rows))
            self._db.execute("REPLACE INTO baseline_notes VALUES (?, ?)", (key, _to_json(notes)))

    def add_results(self, results: list[tuple[Trial, TrialResult, float | None]]) -> None:
        """Store `results`, each with its validation error, in one transaction."""

        @cache
        def add_test_split(content: bytes) -> str:
            key = hashlib.sha256(content).hexdigest()
            self._db.execute("INSERT OR IGNORE INTO test_splits VALUES (?, ?)", (key, content))
            return key

        with self._db:
            for trial, result, error in results:
                record, curve = _to_json(result.to_record()), result.curve.astype("<f4").tobytes()
                row = result.key, result.status.value, record, curve
                self._db.execute("REPLACE INTO trials VALUES (?, ?, ?, ?)", row)
                if result.model is not None:
                    # Only a model that `export` can train again gets an error, and may be evicted.
                    error = error if trial.is_rebuildable else None
                    model_row = result.key, trial.task.key, error, result.model
                    self._db.execute("REPLACE INTO models VALUES (?, ?, ?, ?)", model_row)
                if predictions := PredictionRecord.from_result(result):
                    values = (
                        result.key,
                        add_test_split(predictions.targets),
                        predictions.predictions,
                    )
                    self._db.execute("REPLACE INTO predictions VALUES (?, ?, ?)", values)
                else:
                    self._db.execute("DELETE FROM predictions WHERE key = ?", (result.key,))
                data, is_checked, failure = result.export
                if any(result.export):
                    export_row = result.key, data and add_test_split(data), is_checked, failure
                    self._db.execute("REPLACE INTO exports VALUES (?, ?, ?, ?)", export_row)
                else:
                    self._db.execute("DELETE FROM exports WHERE key = ?", (result.key,))
            for task_key in {trial.task.key for trial, _, _ in results}:
                self._db.execute(
                    "DELETE FROM models WHERE rowid IN (SELECT rowid FROM models"
                    " WHERE task = ? AND error NOT NULL ORDER BY error LIMIT -1 OFFSET ?)",
                    (task_key, MAX_MODELS_PER_TASK),
                )
