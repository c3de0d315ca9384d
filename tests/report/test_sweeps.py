import pytest

from archsweep.report.sweeps import find_sweeps
from archsweep.report.task_report import create_task_reports


@pytest.mark.parametrize(
    ("name", "series_name"),
    [
        ("gru(learning_rate={1}, optimizer={0})", "gru(optimizer={0})"),
        ("gru(units=8) optimizer={0}, learning_rate={1}", "gru(units=8) optimizer={0}"),
        ("{0} [learning_rate={1}]", "{0}"),
    ],
)
def test_other_axes_define_separate_series(make_results, name, series_name):
    entries = [
        {"configuration": name.format(optimizer, rate), "quality": quality}
        | {"optimizer": optimizer, "learning_rate": rate}
        for optimizer, quality in (("sgd", 0.4), ("adam", 0.7))
        for rate in (1e-5, 0.001, 0.1)
    ]
    [sweep] = find_sweeps(create_task_reports(make_results(entries, 2, noise=0))[0])
    actual = {name: list(rows["y"]) for name, rows in sweep.series.items()}
    assert actual == {series_name.format("adam"): [0.7] * 6, series_name.format("sgd"): [0.4] * 6}
