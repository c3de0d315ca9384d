import csv
import io

import numpy as np
import pandas as pd
import pytest

from archsweep.report.csv_files import render_csv, render_trials_csv


def round_trip_cells(*values):
    text = render_csv(pd.DataFrame({"a": values, "b": 0})).decode()
    return [row[0] for row in csv.reader(io.StringIO(text, newline=""))][1:]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "\t1", "\r=1"])
def test_formulas_are_escaped(text):
    assert round_trip_cells(text) == [f"'{text}"]


def test_other_text_is_unchanged():
    texts = ["a|b", "<script>", 'a,"b"', "x\r=1", "$x_1$", "100%", "-0.5", "24-28"]
    assert round_trip_cells(*texts) == texts


def test_floats_have_six_digits_and_integers_are_exact():
    assert round_trip_cells(0.123456789, -1e-7, 12345678.0, np.nan) == [
        "0.123457",
        "-1e-07",
        "12345678",
        "",
    ]


def test_results_csv_round_trips(make_results, make_depth_entries):
    trials = make_results(make_depth_entries()).trials
    parsed = pd.read_csv(io.BytesIO(render_trials_csv(trials, ["layers"])), dtype={"trial": str})
    assert list(parsed.columns[:5]) == ["task", "model", "architecture", "seed", "status"]
    assert list(parsed.columns[13:16]) == ["train_seconds", "time_basis", "layers"]
    compared_columns = trials.columns.drop(["structure", "tuned", "reason"])
    pd.testing.assert_frame_equal(
        parsed[compared_columns], trials[compared_columns], check_dtype=False, rtol=1e-5
    )


def test_large_study_omits_only_detail_columns():
    row = {"tp": 1, "val_tp": 1, "train_recall": 0.5, "train_f1": 0.5}
    small, large = (
        set(
            pd.read_csv(io.BytesIO(render_trials_csv(pd.DataFrame(row, range(count)), [])), nrows=0)
        )
        for count in (10_000, 10_001)
    )
    assert small - large == {"val_tp", "train_recall"}
