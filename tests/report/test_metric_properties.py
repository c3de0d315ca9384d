import numpy as np

from archsweep.report import charts
from archsweep.report.figures import build_sweep_figure
from archsweep.report.side_by_side import render_side_by_side
from archsweep.report.sweeps import find_sweeps
from archsweep.report.task_report import create_task_reports
from archsweep.report.write import render


def test_every_format_states_direction(make_results, make_depth_entries):
    results = make_results(make_depth_entries([1]), kind="bits", seed_count=1)
    for files in render(results), render_side_by_side({"a": results, "b": results}):
        for suffix in "md", "html", "tex":
            assert b"lower is better" in files[f"leaderboard.{suffix}"]


def test_trend_and_error_bars_are_within_bounds(make_results, make_depth_entries, monkeypatch):
    results = make_results(make_depth_entries(range(1, 7)), seed_count=2)
    scores = results.trials["layers"].map({1: 0.5, 2: 0.8, 3: 1, 4: 1, 5: 1, 6: 0.95})
    results.trials["f1"] = scores - 0.1 * results.trials["seed"] * (results.trials["layers"] == 3)
    monkeypatch.setattr(charts, "plot_sweep", lambda series, *_: series)
    [report] = create_task_reports(results)
    [sweep] = find_sweeps(report)
    [series] = build_sweep_figure(report, sweep).png.values()
    assert sweep.trends["gru"][0](series.trend[0]).max() > 1
    assert np.nanmax(series.trend[1]) == 1
    assert (series.means[1] + series.errors[1]).max() == 1


def test_tie_of_single_trials_is_called_tie(make_results, make_depth_entries):
    results = make_results(make_depth_entries([1, 2]), seed_count=1)
    results.trials[["f1", "val_f1"]] = 1.0
    assert create_task_reports(results)[0].verdict.startswith("It is a tie: 2 configurations")
