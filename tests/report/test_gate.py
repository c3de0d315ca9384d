from pathlib import Path

import pytest

from archsweep.cli.report import write_report
from archsweep.report.gate import render_gate
from archsweep.stats.regression import check_regressions


def test_gate_renders_pass_and_failure(make_results, make_depth_entries):
    old, new = make_results(make_depth_entries([1, 2, 3])), make_results(make_depth_entries([1, 2]))
    assert (
        "found in 2 of the old run's 3 configurations. Not checked: 1 configuration."
        in render_gate(check_regressions(new, old))
    )
    new.trials.loc[new.trials["layers"] == 2, "f1"] -= 0.3
    text = render_gate(check_regressions(new, old))
    assert "Failed: 1 regression" in text
    assert "| cycle | gru(layers=2) | f1 went from" in text
    assert "the new run lacks were not checked: gru(layers=3)." in text
    assert "cycle was checked on F1; higher is better." in text


def test_gate_renders_cause_without_regression(make_results, make_depth_entries):
    old, new = make_results(make_depth_entries([1, 2])), make_results(make_depth_entries([1, 3]))
    text = render_gate(check_regressions(new, old))
    assert "Failed: the runs could not be compared" in text
    assert "It has others instead: gru(layers=3)." in text


@pytest.mark.parametrize(
    ("new_names", "expected_pass", "expected_text"),
    [
        ("ab", True, "Passed"),
        ("a", True, "Studies that the new run lacks were not checked: b."),
        ("ac", False, "It has others instead: c."),
    ],
)
def test_gate_reports_missing_studies(
    make_results, make_depth_entries, monkeypatch, new_names, expected_pass, expected_text
):
    results = make_results(make_depth_entries([1]))
    sources = {"old": dict.fromkeys("ab", results), "new": dict.fromkeys(new_names, results)}
    monkeypatch.setattr("archsweep.cli.report.read_results", lambda path: sources[path.name])
    text, passed = write_report([Path("new")], None, Path("old"), 2)
    assert passed == expected_pass
    assert expected_text in text
