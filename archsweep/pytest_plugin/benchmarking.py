"""Trains the studies of a pytest run, and records their trials with pytest-benchmark."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from archsweep.core.settings import JsonObject, to_json_value
from archsweep.core.trial_result import TrialStatus
from archsweep.execution import pools
from archsweep.execution.plan_loading import load_plan
from archsweep.execution.probing import Prober
from archsweep.execution.runner import Runner
from archsweep.pytest_plugin.entries import BenchmarkEntry, Suite, create_entries
from archsweep.report.summary import summary
from archsweep.report.write import render
from archsweep.stats.ranking import rank_configurations
from archsweep.storage.output_directory import Manifest, lock_directory
from archsweep.storage.results_reader import read_store
from archsweep.storage.store import open_store
from archsweep.utils.errors import InputError
from archsweep.utils.fingerprint import compute_digest

_AVERAGED_COLUMNS = ["accuracy", "f1", "mse", "train_seconds"]
_LABEL_COLUMNS = ["task", "architecture", "configuration", "parameters", "time_basis"]


class BenchmarkRun:
    """The plugin's state in the pytest run `config`."""

    def __init__(self, config: pytest.Config) -> None:
        self.directories: set[Path] = set()
        """The run directories that get a report."""
        self.metadata: dict[str, JsonObject] = {}
        """`RunRecords.metadata` by suite name, for pytest-benchmark's JSON."""
        self.summary_lines: list[str] = []
        self._config = config
        self._suites: dict[str, Suite] = {}
        self._is_xdist_worker = hasattr(config, "workerinput")
        self._pool: pools.Pool | None = None
        self._resources = ExitStack()

    def list_entries(self, marker: pytest.Mark, directory: Path) -> list[BenchmarkEntry]:
        """Plan the study of `marker`, whose test file is in `directory`, and return its entries."""
        source, overrides = marker.args[0], marker.kwargs.get("overrides") or {}
        if isinstance(source, str | Path) and (directory / source).is_file():
            source = directory / source
        # The repr of a DataFrame or an array omits rows.
        if (
            key := repr((source, overrides)) + compute_digest(source, overrides)
        ) not in self._suites:
            with _fail_on_input_error():
                plan = load_plan(source, overrides)
            name = re.sub(r"[^\w-]+", "-", plan.study.name)
            if any(suite.name == name for suite in self._suites.values()):
                name += f"-{len(self._suites) + 1}"
            self._suites[key] = Suite(
                plan, name, marker.kwargs.get("out"), Prober(plan.import_scope)
            )
        return create_entries(self._suites[key])

    def measure_entry(
        self, entry: BenchmarkEntry, session: pytest.Session, benchmark: BenchmarkFixture
    ) -> pd.DataFrame:
        """Train `entry` if `session` has not yet, record it in `benchmark`, return its trials."""
        suite = entry.suite
        if suite.rows is None or self._is_xdist_worker:
            suite.rows = []  # so that a failure is not repeated for each entry
            with _fail_on_input_error():
                self._train_suite(entry, session)
        rows = [
            row
            for row in suite.rows
            if row["task"] == entry.task and entry.configuration in (None, row["configuration"])
        ]
        if not rows:
            pytest.fail("its study could not be run; see the first error", pytrace=False)
        trials = pd.DataFrame(rows).drop(columns="splits", errors="ignore")
        _record_benchmark(benchmark, entry, rows, trials)
        if reasons := [row["reason"] for row in rows if row["status"] == TrialStatus.FAILED]:
            pytest.fail(f"{len(reasons)} of {len(rows)} trials failed: {reasons[0]}", pytrace=False)
        return trials

    def _train_suite(self, entry: BenchmarkEntry, session: pytest.Session) -> None:
        """Train all the selected entries of a study together, so that they share cohorts.

        An xdist worker does not know which entries it will receive, so it trains only `entry`.
        """
        suite, is_worker = entry.suite, self._is_xdist_worker
        specs = (getattr(item, "callspec", None) for item in session.items)
        entries = {spec.params["sweep"] for spec in specs if spec and "sweep" in spec.params}
        selected = {trial for one in entries if one.suite is suite for trial in one.trials}
        trials = [trial for trial in suite.plan.trials if trial in selected]
        labels = {trial.labels.task for trial in trials}
        tasks = {label: task for label, task in suite.plan.tasks.items() if label in labels}
        plan = replace(suite.plan, trials=trials, tasks=tasks)
        directory = self._get_directory(suite, suite_count=len({one.suite for one in entries}))
        if self._pool is None:
            pool = pools.create_pool(plan.backend, 1 if is_worker else None)
            self._pool = self._resources.enter_context(pool)
        if directory not in self.directories and not is_worker:
            self._resources.enter_context(lock_directory(directory))
        directory.mkdir(parents=True, exist_ok=True)
        with open_store(directory, create=True) as store:
            self.directories.add(directory)
            runner = Runner(plan, store, quiet=self._config.getoption("capture") != "no")
            subset = entry.trials if is_worker else None
            runner.train(self._pool, retrain=True, subset=subset, prober=suite.prober)
            records = store.read_records()
        self.metadata[suite.name], suite.rows = records.metadata, records.rows

    def _get_directory(self, suite: Suite, suite_count: int) -> Path:
        if option := self._config.getoption("archsweep_out"):
            directory = self._config.invocation_params.dir / option
        else:
            directory = self._config.rootpath / (suite.out or "reports/latest")
        has_subdirectory = suite_count > 1 or (suite.out and not option)
        return directory / suite.name if has_subdirectory else directory

    def write_reports(self, session: pytest.Session) -> None:
        """Write each study's report and release the workers, at the end of `session`."""
        if self._is_xdist_worker:
            self._config.workeroutput["archsweep"] = list(map(str, self.directories))  # type: ignore[attr-defined]
            self._resources.close()
            return
        lines = self.summary_lines
        with self._resources:
            for directory in sorted(self.directories):
                try:
                    with open_store(directory) as store:
                        results = read_store(store)
                    Manifest(directory).write_files(render(results))
                except InputError as error:
                    lines.append(str(error))
                    session.exitstatus = pytest.ExitCode.USAGE_ERROR
                    continue
                lines += [summary(results), f"Leaderboard: {directory / 'leaderboard.md'}"]
                if unfinished_count := results.study.planned - len(results.trials):
                    lines.append(f"{unfinished_count} trials did not finish, and were not timed.")
        benchmarks = getattr(self._config, "_benchmarksession", None)
        if self.directories and benchmarks and benchmarks.disabled:
            lines.append(
                "pytest-benchmark is off (xdist or --benchmark-disable), so nothing was timed for "
                "its table or its JSON. The scores are in results.csv."
            )


def _record_benchmark(
    benchmark: BenchmarkFixture, entry: BenchmarkEntry, rows: list[JsonObject], trials: pd.DataFrame
) -> None:
    """Record one round for each trial, with the time that its worker measured."""
    ranked = rank_configurations(trials, entry.suite.plan.tasks[entry.task]).trials
    keys = set(ranked["trial"])
    timed_rows = [row for row in rows if row["trial"] in keys and "train_seconds" in row]
    # An entry of several configurations has the scores of its best.
    best = ranked["configuration"].iloc[0]
    best_row = next((row for row in timed_rows if row["configuration"] == best), rows[0])
    means = ranked[ranked["configuration"] == best].reindex(columns=_AVERAGED_COLUMNS).mean()
    labels = {column: best_row.get(column) for column in _LABEL_COLUMNS}
    benchmark.group = entry.task
    benchmark.extra_info.update(
        to_json_value(means.to_dict() | labels), study=entry.suite.name, rows=rows
    )
    if timed_rows:
        durations, now = iter([row["train_seconds"] for row in timed_rows]), 0.0

        def advance_clock() -> None:
            nonlocal now
            now += next(durations, 0)

        benchmark._timer = lambda: now
        benchmark.pedantic(advance_clock, rounds=len(timed_rows))


@contextmanager
def _fail_on_input_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise pytest.fail.Exception(f"archsweep: {error}", pytrace=False) from None
