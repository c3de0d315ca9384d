from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from archsweep.core.report_settings import ReportSettings
from archsweep.stats.claims import evaluate_claims

NOISE = np.random.default_rng(0).normal(size=(8, 8))
NOISE -= NOISE.mean(axis=1, keepdims=True)


def make_scores(*means, sd=0.002):
    """Return 8 scores with each of `means`, for the axis values 1, 2, ..."""
    sds = np.broadcast_to(sd, len(means))
    return {index + 1: list(mean + sds[index] * NOISE[index]) for index, mean in enumerate(means)}


@pytest.fixture
def evaluate_claim(make_results):
    def evaluate(claim, scores, split_scores=None, **options):
        results = make_results(scores, claims=[{"text": "x"} | claim], **options)
        (result,) = evaluate_claims(
            results if split_scores is None else replace(results, scores=split_scores)
        )
        return result

    return evaluate


OF_ONE_LAYER = {"of": {"layers": 1}}
CASES = [  # a claim, and the scores on which it holds, fails and is undecided
    (
        {"kind": "beats", **OF_ONE_LAYER},
        make_scores(0.7, 0.5),
        make_scores(0.5, 0.7),
        make_scores(0.5, 0.5),
    ),
    (
        {"kind": "beats", **OF_ONE_LAYER, "than": {"layers": [2, 3]}, "margin": 0.1},
        *(make_scores(0.8, 0.7, 0.5, 0.9), make_scores(0.65, 0.7, 0.5), make_scores(0.7, 0.7, 0.5)),
    ),
    (
        {"kind": "beats", "than": "baselines", "pick": "best"},
        *(make_scores(0.1, 0.6), make_scores(0.1, 0.4), make_scores(0.1, 0.5)),
    ),
    ({"kind": "reaches", "value": 0.7}, make_scores(0.8), make_scores(0.6), make_scores(0.7)),
    ({"kind": "reaches", "value": 1}, {1: [1, 1, 1]}, {1: [1, 1, 0.99]}, {1: [1]}),
    (
        {"kind": "near", "value": 0.5, "margin": 0.04},
        make_scores(0.53),
        make_scores(0.4),
        make_scores(0.5, sd=0.2),
    ),
    (
        {"kind": "same", "margin": 0.05},
        *(make_scores(0.5, 0.52, 0.5), make_scores(0.5, 0.5, 0.6), make_scores(0.5, 0.5, sd=0.1)),
    ),
    (
        {"kind": "best", **OF_ONE_LAYER},
        make_scores(0.7, 0.6, 0.1),
        make_scores(0.7, 0.8, 0.1),
        make_scores(0.7, 0.7, 0.1),
    ),
    (
        {"kind": "varies_more", **OF_ONE_LAYER},
        *(
            make_scores(0.5, 0.5, sd=[0.1, 0.001]),
            make_scores(0.5, 0.5, sd=[0.001, 0.1]),
            make_scores(0.5, 0.5),
        ),
    ),
    (
        {"kind": "correlates", "column": "layers", "above": 0},
        *(make_scores(0.1, 0.2, 0.3), make_scores(0.3, 0.2, 0.1), make_scores(0.2, 0.2, 0.2)),
    ),
    (
        {"kind": "peaks", "column": "layers", "value": 2, "margin": 0.3},
        *(
            make_scores(0.7, 0.8, 0.7, 0.4),
            make_scores(0.1, 0.2, 0.3, 0.4),
            make_scores(0.7, 0.8, 0.7, 0.6, sd=0.2),
        ),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0]["kind"] for case in CASES])
def test_each_claim_kind_reaches_each_verdict(evaluate_claim, case):
    results = [evaluate_claim(case[0], scores) for scores in case[1:]]
    assert [result.verdict for result in results] == ["holds", "fails", "undecided"]
    assert results[0].estimate.low <= results[0].estimate.value <= results[0].estimate.high


def test_best_configuration_is_selected_on_validation_data(evaluate_claim):
    claim = {"kind": "reaches", "pick": "best", "value": 0.2}
    assert evaluate_claim(claim, make_scores(0.1, 0.3), metric="mse").verdict == "holds"
    assert (
        evaluate_claim(
            claim, make_scores(0.1, 0.3), metric="mse", val_scores=make_scores(0.3, 0.1)
        ).verdict
        == "fails"
    )


@pytest.mark.parametrize(("metric", "is_capped"), [("f1", True), ("mse", False)])
def test_interval_is_clipped_to_metric_bounds(evaluate_claim, metric, is_capped):
    result = evaluate_claim({"kind": "reaches", "value": 0.5}, {1: [0.2, 0.8]}, metric=metric)
    assert (result.verdict, result.estimate.low) == ("undecided", 0)
    assert result.estimate.high == (1 if is_capped else pytest.approx(0.5 + 0.3 * 12.7062))


def test_best_seed_on_further_split(evaluate_claim):
    scores = {1: [0.8, 0.9], 2: [0.9, 0.8]}
    split_scores = pd.DataFrame(
        {"trial": ["1/0", "1/1", "2/0", "2/1"], "value": [0.1, 1, 0.6, 0.7]}
    )
    split_scores = split_scores.assign(split="length=100", metric="f1")
    claim = {"kind": "beats", **OF_ONE_LAYER, "split": "length=100"}
    assert evaluate_claim(claim, scores, split_scores).verdict == "undecided"
    result = evaluate_claim(claim | {"seeds": "best"}, scores, split_scores)
    assert (result.verdict, result.estimate.value) == ("holds", pytest.approx(0.4))


def test_at_equal_parameters_removes_size_effect(evaluate_claim):
    layouts = [[8, 16], [8, 32], [16, 32], [16, 8], [32, 8], [32, 16]]
    lists = {f"{first}-{second}": [first, second] for first, second in layouts}
    sizes = np.array([30, 50, 90, 10, 20, 40])
    scores = dict(
        zip(
            lists,
            make_scores(*np.log(sizes) / 10 - [0.02, 0.02, 0.02, 0, 0, 0]).values(),
            strict=True,
        )
    )
    claim = {"kind": "beats", "of": {"hidden_shape": "widening"}}
    options = {"axis": "hidden", "lists": lists, "parameters": np.repeat(sizes, 8)}
    assert evaluate_claim(claim, scores, **options).verdict == "holds"
    result = evaluate_claim(claim | {"at_equal": "parameters"}, scores, **options)
    assert (result.verdict, result.estimate.value) == ("fails", pytest.approx(-0.02))


@pytest.mark.parametrize(
    ("value", "expected"), [([8, 16], 0.3), ("8-16", 0.3), ([8], 0.5), (8, 0.5), ([], 0.7)]
)
def test_selector_matches_list_valued_axis(evaluate_claim, value, expected):
    lists = {"8-16": [8, 16], "8": [8], "none": []}
    scores = dict(zip(lists, make_scores(0.3, 0.5, 0.7).values(), strict=True))
    claim = {"kind": "reaches", "value": 0, "of": {"hidden": [value]}}
    result = evaluate_claim(claim, scores, axis="hidden", lists=lists)
    assert result.estimate.value == pytest.approx(expected)


@pytest.mark.parametrize(("metric", "value"), [("f1", 0.8), ("mse", 1)])
def test_diverged_trial_is_penalized(evaluate_claim, metric, value):
    result = evaluate_claim(
        {"kind": "reaches", "value": value}, {1: [0.9, 0.9, 0.9, None]}, metric=metric
    )
    assert result.verdict == "undecided"
    assert "1 diverged" in result.measured


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"of": {"layrs": 1}}, "Did you mean 'layers'"),
        ({"of": {"layers": 9}}, "no selected trial has a score"),
        ({"task": "other"}, "no task"),
        ({"split": "length=9"}, "no trial has f1"),
        ({"metric": "configuration"}, "metric"),
    ],
)
def test_unevaluable_claim_reports_reason(evaluate_claim, change, reason):
    result = evaluate_claim({"kind": "reaches", "value": 0} | change, make_scores(0.5))
    assert (result.verdict, result.estimate) == ("undecided", None)
    assert reason in result.measured


@pytest.mark.parametrize(
    "claim",
    [
        {"kind": "same"},
        {"kind": "correlates", "column": "x"},
        {"kind": "beats", "than": "baselines", "at_equal": "parameters"},
    ],
)
def test_incomplete_claims_are_rejected(claim):
    with pytest.raises(ValidationError):
        ReportSettings(claims=[{"text": "x"} | claim])


def test_claim_on_metric_of_unknown_direction_is_undecided(make_results):
    claim = {"text": "", "kind": "reaches", "metric": "regret", "value": 0.1}
    [result] = evaluate_claims(make_results({1: [0.5, 0.5]}, claims=[claim], regret=0.9))
    assert result.verdict == "undecided"
    assert "lower or higher values of 'regret'" in result.measured


def test_interval_of_lead_is_within_bounds(make_results):
    claim = {"text": "", "kind": "beats", "of": {"layers": 1}, "than": "rest"}
    [result] = evaluate_claims(make_results({1: [0.9, 0.5], 2: [0.4, 0.5]}, claims=[claim]))
    assert (result.estimate.low, result.estimate.high) == (-1, 1)
