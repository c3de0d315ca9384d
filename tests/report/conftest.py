"""Synthetic results with the columns of a real run."""

import itertools

import numpy as np
import pandas as pd
import pytest

from archsweep.core.metadata import StudyMetadata, TaskMetadata
from archsweep.core.report_settings import ReportSettings
from archsweep.core.results import Results

RANK_BY = {"label": "f1", "bits": "mse", "real": "mse", "class": "accuracy", "symbols": "accuracy"}


def create_results(
    entries, seed_count=5, tasks=("cycle",), kind="label", epochs=6, splits=(), noise=0.02, **report
):
    """Return results for `entries`: each has `configuration`, `quality` (0 to 1) and any axes."""
    rng = np.random.default_rng(0)
    layouts = {entry["hidden"]: entry["widths"] for entry in entries if "widths" in entry}
    entries = pd.DataFrame(entries).drop(columns="widths", errors="ignore")
    non_axis_columns = {"configuration", "quality", "model", "structure", "parameters", "tuned"}
    axes = [name for name in entries if name not in non_axis_columns]
    tuned = ["learning_rate"] if "tuned" in entries else []
    trials = (
        pd.DataFrame({"task": tasks})
        .merge(entries, how="cross")
        .merge(pd.DataFrame({"seed": range(seed_count)}), how="cross")
    )
    trial_count = len(trials)
    defaults = {"model": "gru", "structure": "", "tuned": "", "parameters": 1000}
    trials = trials.assign(
        **{
            name: trials[name].fillna(value) if name in trials else value
            for name, value in defaults.items()
        }
    )
    trials = trials.assign(
        trial=[f"{key:016x}" for key in rng.integers(2**62, size=trial_count)],
        architecture=trials["configuration"],
        fold=0,
        status="ok",
        reason="",
        flops=2.0 * trials["parameters"],
        epochs=epochs,
        best_epoch=epochs,
        train_seconds=trials["parameters"] / 2000 * rng.uniform(0.9, 1.1, trial_count),
        compile_seconds=rng.uniform(0, 2, trial_count),
        time_basis="shared" if kind == "bits" else "measured",
    )
    quality = trials.pop("quality") + rng.normal(0, noise, trial_count)
    for prefix in ("", "val_", "train_"):
        score = (quality + rng.normal(0, noise / 4, trial_count)).clip(0, 1)
        columns = {"mse": 0.3 * (1 - score), "loss": 1 - score}
        if kind == "real":
            columns |= {"mae": 1 - score, "r2": score}
        else:
            columns |= dict.fromkeys(("f1", "precision", "recall"), score)
            columns |= {"accuracy": 0.5 + score / 2, "exact_match": score**4}
        if kind in ("label", "bits"):
            true_positives = (800 * score).round()
            columns |= {
                "tp": true_positives,
                "fn": 800 - true_positives,
                "fp": 900 - true_positives,
                "tn": 2800 + true_positives,
            }
        trials = trials.assign(**{prefix + name: values for name, values in columns.items()})
    if kind == "bits":
        trials["dead_outputs"] = rng.poisson(0.5, trial_count)

    metric = RANK_BY[kind]
    scores = pd.DataFrame(columns=["trial", "split", "metric", "value"])
    if splits:
        scores = pd.concat(
            trials[["trial"]].assign(split=split, metric=metric, value=trials[metric] * 0.9**index)
            for index, split in enumerate(splits, 1)
        )
    epoch_numbers = np.tile(np.arange(1, epochs + 1), trial_count)
    loss = np.repeat(trials["loss"].to_numpy(), epochs) + 0.6 / epoch_numbers
    curves = pd.DataFrame(
        {
            "trial": trials["trial"].repeat(epochs).to_numpy(),
            "epoch": epoch_numbers,
            "loss": loss,
            # It rises in the last epoch, so that no trial is still improving.
            "val_loss": loss + rng.uniform(0, 0.05, len(loss)) + 0.4 * (epoch_numbers == epochs),
        }
    )
    baseline_scores = {("constant", "baseline"): 0.31, ("best possible", "ceiling"): 0.97}
    baselines = pd.DataFrame(
        [
            (task, seed, name, role, split, metric, 0.3 * (1 - score) if metric == "mse" else score)
            for task, seed, ((name, role), score), split in itertools.product(
                tasks, range(seed_count), baseline_scores.items(), ("val", "test", *splits)
            )
        ],
        columns=["task", "seed", "name", "role", "split", "metric", "value"],
    )
    metadata = {
        name: TaskMetadata(
            name,
            kind,
            metric,
            outputs=12 if kind == "bits" else 1,
            settings={"samples": 30000, "split": [0.7, 0.15, 0.15]},
            axes=[axis for axis in axes if axis not in tuned],
            tuned=tuned,
            sizes={"train": 21000, "val": 4500, "test": 4500},
            list_values={"hidden": layouts} if layouts else {},
        )
        for name in tasks
    }
    study = StudyMetadata(
        "example",
        description="Labels only, and six epochs.",
        planned=trial_count,
        seeds=tuple(range(seed_count)),
        report=ReportSettings(**report),
    )
    environment = {"python": "3.12.1", "keras": "3.15.1", "backend": "tensorflow", "workers": 2}
    return Results(study, metadata, trials, scores, curves, baselines, environment)


def list_depth_entries(depths=range(1, 11)):
    return [
        {
            "configuration": f"gru(layers={layers})",
            "layers": layers,
            "parameters": 15857 + 24960 * (layers - 1),
            "quality": 0.7 - 0.008 * (layers - 3) ** 2,
        }
        for layers in depths
    ]


def list_grid_entries(depths=(1, 2, 3, 4)):
    return [
        {
            "configuration": f"dense(hidden={'-'.join(map(str, widths))})",
            "model": "dense",
            "hidden": "-".join(map(str, widths)),
            "widths": list(widths),
            "parameters": sum(
                (inputs + 1) * outputs for inputs, outputs in itertools.pairwise((24, *widths, 12))
            ),
            "quality": 0.1
            + 0.008 * np.mean(widths)
            + 0.003 * (widths[-1] - widths[0])
            - 0.02 * depth,
        }
        for depth in depths
        for widths in itertools.product(range(12, 33, 4), repeat=depth)
    ]


@pytest.fixture(scope="session")
def make_results():
    return create_results


@pytest.fixture(scope="session")
def make_depth_entries():
    return list_depth_entries


@pytest.fixture(scope="session")
def make_grid_entries():
    return list_grid_entries
