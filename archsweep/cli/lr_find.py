"""`archsweep lr-find`: the learning-rate range test."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from archsweep.core.examples import Array
from archsweep.core.trial import Trial
from archsweep.engine.selection import load_engine, needs_keras
from archsweep.execution import pools
from archsweep.execution.probing import Prober
from archsweep.execution.verification import verify_trial
from archsweep.execution.worker import create_call
from archsweep.planning.grid import Grid
from archsweep.planning.plan import Plan, create_plan
from archsweep.planning.study_file import StudySource, load_study
from archsweep.report.lr_find import render_range_test
from archsweep.storage.output_directory import Manifest
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError
from archsweep.utils.limits import check_limit
from archsweep.utils.user_imports import get_import_scope

LEARNING_RATES = np.geomspace(1e-5, 1, 400)
SMOOTHING = 0.98
DIVERGENCE_FACTOR = 4  # times the lowest loss
MAX_CONFIGURATIONS = 40
_WARMUP_STEPS = 50  # the mean of the first batches is mostly noise
_SLOPE_RADIUS = 10  # steps on each side of a finite difference


def run_range_test(
    source: StudySource, out: Path, overrides: Mapping[str, object], workers: int | None = None
) -> pd.DataFrame:
    """Test each configuration on the first seed, and return its suggested learning rates.

    Args:
        source: The study. Its learning rates are ignored.
        out: The directory for lr-find.md, lr-find.csv and the figure.
        overrides: Values by dotted key, such as training.batch_size.
        workers: The count of local processes. None: one for each usable core.
    """
    plan = _create_range_test_plan(source, overrides)
    trials = [trial for trial in plan.trials if trial.fold == 0]
    check_limit("lr-find: the count of configurations", len(trials), MAX_CONFIGURATIONS)
    manifest = Manifest(out)
    manifest.check_writable(["lr-find.md", "lr-find.csv"])

    with pools.create_pool(plan.backend, workers) as pool, error_context("lr-find"):
        scope = get_import_scope()
        trials = Prober(scope).complete_keys(trials, pool)
        for trial in trials:
            if trial.probe_error:
                raise InputError(f"{trial.labels.configuration}: {trial.probe_error}")
        calls = [
            create_call(_compute_losses, one, needs_keras=needs_keras(one), import_scope=scope)
            for one in trials
        ]
        all_losses = pool.map(calls)
    curves, suggestions = [], []
    for trial, losses in zip(trials, map(smooth_losses, all_losses), strict=True):
        names = {"task": trial.labels.task, "configuration": trial.labels.configuration}
        curve = {"learning_rate": LEARNING_RATES[: len(losses)], "loss": losses}
        curves.append(pd.DataFrame(names | curve))
        suggestions.append(names | suggest_learning_rates(losses))
    table = pd.DataFrame(suggestions)
    files = render_range_test(pd.concat(curves, ignore_index=True), table)
    manifest.write_files(files, group="lr-find")
    return table


def _create_range_test_plan(source: StudySource, overrides: Mapping[str, object]) -> Plan:
    """Plan one seed and one learning rate, with each tuned value as its own configuration."""

    def untune(grid: Grid) -> Grid:
        return replace(grid, tuned=frozenset())

    study = load_study(source, {**overrides, "training.learning_rate": 1.0})
    models = [
        replace(entry, grid=untune(entry.grid), training=untune(entry.training))
        for entry in study.models
    ]
    study = replace(study, seeds=study.seeds[:1], models=models, training=untune(study.training))
    return create_plan(replace(study, report=study.report.replace(reference=None)))


def _compute_losses(trial: Trial) -> Array:
    verify_trial(trial)
    return load_engine(trial).compute_step_losses(trial, LEARNING_RATES)


def smooth_losses(losses: Array) -> Array:
    """Return the exponential moving average of `losses`, up to where it diverges."""
    is_finite = np.isfinite(losses).cumprod().astype(bool)
    mean = pd.Series(losses[is_finite], dtype=float).ewm(alpha=1 - SMOOTHING).mean().to_numpy()
    is_stable = mean <= DIVERGENCE_FACTOR * np.minimum.accumulate(mean)
    return mean[is_stable.cumprod().astype(bool)]


def suggest_learning_rates(losses: Array) -> dict[str, float]:
    """Return the rates at the minimum of the smoothed `losses`, and at their steepest descent."""
    start, radius = _WARMUP_STEPS, _SLOPE_RADIUS
    if len(losses) <= start + 2 * radius:
        return {"steepest": np.nan, "lowest": np.nan}
    lowest = start + int(losses[start:].argmin())
    slopes = (losses[2 * radius :] - losses[: -2 * radius])[start - radius : lowest - radius + 1]
    return {"steepest": LEARNING_RATES[start + slopes.argmin()], "lowest": LEARNING_RATES[lowest]}
