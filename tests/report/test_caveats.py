"""Shared data sets, overlap, unconverged fits and better baselines, from results to the text."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

from archsweep.cli.compare import compare_groups
from archsweep.core.metrics import find_metric
from archsweep.report.csv_files import add_test_ratios, render_trials_csv
from archsweep.report.data_notes import describe_dependence, describe_overlap
from archsweep.report.ranking_table import list_status_notes
from archsweep.report.summary import summary
from archsweep.report.task_report import create_task_reports
from archsweep.report.write import render
from archsweep.stats.claims import evaluate_claims
from archsweep.stats.factors import estimate_factor_effects
from archsweep.utils.errors import InputError

ENTRIES = [
    {"configuration": "a", "layers": 1, "quality": 0.7},
    {"configuration": "b", "layers": 2, "quality": 0.68},
]
CLAIM = {"text": "x", "kind": "beats", "of": {"layers": 2}}


def replace_task(results, **changes):
    return replace(results, tasks={"cycle": replace(results.tasks["cycle"], **changes)})


def create_report(results):
    return create_task_reports(results)[0]


def write_csv(results, path):
    path.write_bytes(render_trials_csv(add_test_ratios(results), []))
    return path


@pytest.mark.parametrize(
    ("shares_dataset", "seed_count", "fold_count", "ratio", "expected_text"),
    [
        (False, 10, 1, 0, ""),
        (True, 10, 1, 4500 / 21000, "All seeds split one data set"),
        (True, 2, 5, 1 / 3, "All seeds split one data set"),
        (False, 1, 5, 1 / 3, "The folds split one data set"),
        (False, 4, 5, 0, "Each seed draws its own data set"),
    ],
)
def test_all_intervals_allow_for_shared_data(
    make_results, tmp_path, shares_dataset, seed_count, fold_count, ratio, expected_text
):
    results = make_results(ENTRIES, seed_count * fold_count, claims=[CLAIM])
    seeds, folds = divmod(results.trials["seed"], fold_count)
    results = replace(results, trials=results.trials.assign(seed=seeds, fold=folds))
    results = replace_task(results, shares_dataset=shares_dataset)
    first, second = results.trials["f1"].to_numpy().reshape(2, seed_count, fold_count)
    differences = (second - first).ravel() if ratio else (second - first).mean(axis=1)
    count = len(differences)
    expected = stats.t.isf(0.025, count - 1) * differences.std(ddof=1) * (1 / count + ratio) ** 0.5

    report, path = create_report(results), write_csv(results, tmp_path / "results.csv")
    comparison = compare_groups(path, ["configuration"], "f1", "seed")
    (factor,) = estimate_factor_effects(report.scores, report.table, report.task)
    intervals = [*report.analysis.differences, *comparison.analysis.differences]
    intervals += [evaluate_claims(results)[0].estimate]
    assert [(one.high - one.low) / 2 for one in intervals] == approx([expected] * 3, rel=1e-3)
    assert factor.levels[0].effect.high - factor.levels[0].effect.low == approx(expected)
    assert describe_dependence(report).partition(",")[0] == expected_text
    assert ("test_train_ratio" in pd.read_csv(path)) == bool(expected_text)
    unpaired = compare_groups(path, ["configuration"], "f1").analysis
    assert (unpaired.groups[0].n, unpaired.scores.test_ratio) == (count, approx(ratio, rel=1e-5))


@pytest.mark.parametrize("cell", ["-0.2", "inf", "much"])
def test_compare_rejects_invalid_ratio(tmp_path, cell):
    (tmp_path / "t.csv").write_text(f"g,f1,test_train_ratio\na,0.5,0.2\nb,0.6,{cell}\n")
    with pytest.raises(InputError, match="line 3"):
        compare_groups(tmp_path / "t.csv", ["g"], "f1")


def test_small_gap_on_shared_data_needs_more_data(make_results):
    results = make_results([entry | {"quality": 0.7} for entry in ENTRIES], 10)
    assert " seeds to show" in create_report(results).verdict
    shared = create_report(replace_task(results, shares_dataset=True))
    assert "would take more data, not more seeds, to show" in shared.verdict


def add_overlap(results, test_fraction, split_fractions):
    rows = [
        results.trials[["trial"]].assign(split=split, metric="test_overlap", value=value)
        for split, value in split_fractions.items()
    ]
    trials = results.trials.assign(test_overlap=test_fraction, odds_correction=0.1)
    return replace(results, trials=trials, scores=pd.concat([results.scores, *rows]))


def test_allowed_overlap_is_stated_and_not_ranked(make_results):
    results = make_results(ENTRIES[:1], 1, splits=["unseen"])
    results = replace_task(add_overlap(results, 0.342, {}), settings={"allow_overlap": True})
    text = render(results)["leaderboard.md"].decode()
    for part in ("34.2% of the test examples", "scores the rest", "published protocol"):
        assert part in text
    for column in ("test_overlap", "odds_correction"):
        assert find_metric(column) is None
        assert column not in create_report(results).table


def test_overlap_of_few_inputs_is_recall(make_results):
    def describe(test_fraction, split_fractions):
        results = add_overlap(make_results(ENTRIES), test_fraction, split_fractions)
        return describe_overlap(create_report(results))

    assert describe(0, {"length=9": 0}) == describe(np.nan, {}) == ""
    assert describe(1, {}).startswith("100% of the test examples")
    assert "The task has too few distinct inputs" in describe(1, {})
    assert describe(np.nan, {f"length={length}": 1 / length for length in range(1, 41)}) == (
        "Inputs that were trained on make up 100% of the split length=1, 50% of the split "
        "length=2, 33.3% of the split length=3 and up to 25% of 37 other splits. Such a split has "
        "too few distinct inputs to hold any out, so it measures recall of them."
    )


@pytest.mark.parametrize(
    ("losses", "val_f1", "expected"),
    [
        (np.linspace(1.9, 1.4, 20), 0.7, True),
        (np.linspace(-1, -2, 20), 0.7, True),
        ([2, 1], 0.7, True),
        ([2], 0.7, False),
        (1 + 0.5 ** np.arange(20), 0.7, False),
        ([*np.linspace(2, 1, 19), 1.01], 0.7, False),  # stopped early
        (0.5 ** np.arange(20), 1.0, False),  # solved
    ],
)
def test_fit_that_was_still_improving_is_flagged(make_results, losses, val_f1, expected):
    results = make_results(ENTRIES, epochs=len(losses))
    curves, is_first = results.curves.copy(), results.trials["configuration"] == "a"
    curves.loc[is_first.repeat(len(losses)).to_numpy(), "val_loss"] = np.tile(losses, 5)
    trials = results.trials.assign(val_f1=np.where(is_first, val_f1, 0.5))
    curves.loc[~is_first.repeat(len(losses)).to_numpy(), "val_loss"] = 1.0
    results = replace(results, trials=trials, curves=curves)
    report = create_report(results)
    assert list_status_notes(report.table) == ["still improving" if expected else "", ""]
    for text in (report.verdict, summary(results)):
        assert ("a was still improving fast" in text) == expected


@pytest.mark.parametrize(
    ("kind", "score", "expected"),
    [("label", 0.8, True), ("label", 0.7, False), ("real", 0.08, True), ("real", 0.1, False)],
)
def test_verdict_names_baseline_that_beats_leader(make_results, kind, score, expected):
    results = make_results(ENTRIES, kind=kind, noise=0)  # the ceiling beats it in every case
    fitted = results.baselines.query("name == 'constant'").assign(name="linear model", value=score)
    results = replace(results, baselines=pd.concat([results.baselines, fitted]))
    for text in (create_report(results).verdict, summary(results)):
        assert ("has a better mean" in text) == expected
        assert ('The baseline "linear model"' in text) == expected
