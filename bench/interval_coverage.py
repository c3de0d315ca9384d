"""Measures how often a leaderboard's 95% intervals miss, by training on independent data sets.

Trials go from the planner to the engine and on to the report. The store and the baselines, which
change no interval, are skipped.
"""

from dataclasses import replace
from itertools import batched, groupby

import numpy as np
import pandas as pd

from archsweep.core.results import Results
from archsweep.execution.plan_loading import load_plan
from archsweep.execution.worker import train_trials
from archsweep.report.task_report import create_task_reports

SEED_COUNT = 20
FEATURE_COUNT = 4
TRAINING = {"epochs": 3, "batch_size": 64, "learning_rate": 0.02}
DIFFERENT_MODELS = [
    {"name": "dense", "label": "first", "hidden": [4], "activation": "tanh"},
    {"name": "dense", "label": "second", "hidden": [12]},
]


def train_study(tasks, models, seeds=SEED_COUNT):
    """Return the results of `models` on `tasks`, which are entries of a study."""
    study = {"seeds": seeds, "tasks": tasks, "models": models, "training": TRAINING}
    plan, rows = load_plan(study, {}), []
    for labels, group in groupby(plan.trials, lambda trial: trial.labels):
        trials = list(group)
        for trial, result in zip(trials, train_trials(trials), strict=True):
            assert (result.status, result.summary and result.summary.engine) == ("ok", "native"), (
                result.reason
            )
            names = {"task": labels.task, "configuration": labels.configuration}
            rows.append(result.to_record() | names | {"seed": trial.seed, "fold": trial.fold})
    empty = pd.DataFrame()
    return Results(plan.metadata, plan.tasks, pd.DataFrame(rows), empty, empty, empty)


def write_table(directory, index, row_count):
    """Write data set `index`, whose arrays `first` and `second` are equally informative.

    Return its task entry.
    """
    rng = np.random.default_rng([row_count, index])
    first, second = rng.normal(size=(2, row_count, FEATURE_COUNT))
    signal = sum(part[:, 0] + part[:, 1] * part[:, 2] for part in (first, second))
    path = directory / f"{index}.npz"
    np.savez(path, first=first, second=second, y=signal + rng.normal(size=row_count))
    return {"name": "table", "path": str(path), "target": "y", "features": ["first"]}


def train_on_table(directory, index, row_count=2000):
    """Return the results of two different models on the table `index`."""
    return train_study([write_table(directory, index, row_count)], DIFFERENT_MODELS)


def train_equal_models(directory, index, row_count=2000):
    """Return the results of one model on each half of the features of the table `index`.

    By symmetry the true difference is 0, although one half fits each data set better by chance.
    """
    # No row repeats. `allow_overlap` only makes the splits independent of the selected features.
    task = write_table(directory, index, row_count)
    task |= {"split": [0.7, 0.15, 0.15], "allow_overlap": True}
    halves = [task | {"label": name, "features": [name]} for name in ("first", "second")]
    results = train_study(halves, DIFFERENT_MODELS[1:])
    trials = results.trials.assign(configuration=results.trials["task"], task="first")
    return replace(results, trials=trials)


def train_on_cycle(index, shares_dataset):
    """Return the results of two different models on the repetition `index` of `cycle`."""
    task = {"name": "cycle", "samples": 2000} | ({"data_seed": index} if shares_dataset else {})
    seeds = list(range(index * SEED_COUNT, (index + 1) * SEED_COUNT))
    return train_study([task], DIFFERENT_MODELS, seeds)


def remove_correction(results):
    """Return `results` as if their seeds were independent."""
    tasks = {label: replace(task, shares_dataset=False) for label, task in results.tasks.items()}
    return replace(results, tasks=tasks)


def analyze_seed_sets(results, seed_count):
    """Return the leaderboard's analysis of each disjoint set of `seed_count` seeds in `results`."""
    trials = results.trials
    return [
        create_task_reports(replace(results, trials=trials[trials["seed"].isin(seeds)]))[0].analysis
        for seeds in batched(trials["seed"].unique(), seed_count, strict=True)
    ]


def compute_miss_rate(analyses, true_difference=None):
    """Return the fraction of the intervals in `analyses` that exclude `true_difference`.

    It is the score of "first" minus that of "second". By default, the mean over all `analyses`.
    """
    if true_difference is None:
        values = pd.concat(analysis.scores.values for analysis in analyses)
        true_difference = (values["first"] - values["second"]).mean()
    expected = {"first": true_difference, "second": -true_difference}
    differences = [analysis.differences[0] for analysis in analyses]
    return np.mean([not one.low <= expected[one.name] <= one.high for one in differences])


def compute_winner_rate(analyses):
    """Return the fraction of `analyses` that name a winner."""
    return np.mean([analysis.winner is not None for analysis in analyses])
