import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from archsweep import InputError
from archsweep.data.splits import Splits
from archsweep_tasks.tabular.table import Table

RNG = np.random.default_rng(0)
PATIENTS = np.repeat(np.arange(60), 5)
UNEVEN_PATIENTS = RNG.integers(60, size=300)
DAYS = pd.date_range("2019-12-02", periods=300, freq="7D")


def create_frame(groups=PATIENTS, **columns):
    """Return noise with one random label for each of `groups`."""
    rng = np.random.default_rng(1)
    return pd.DataFrame({"x": rng.random(300), "y": rng.integers(2, size=300)[groups], **columns})


@pytest.mark.parametrize(
    ("name", "values", "groups"),
    [
        ("PatientID", UNEVEN_PATIENTS, np.arange(300)),
        ("subject", PATIENTS // 10, np.arange(300)),
        ("c", [f"P{one:03}" for one in UNEVEN_PATIENTS], np.arange(300)),
        ("c", RNG.permutation(PATIENTS) * 7, np.arange(300)),
        ("c", RNG.integers(10**6, size=60)[UNEVEN_PATIENTS], UNEVEN_PATIENTS),
        ("c", ["ab"[one % 2] * (one + 1) for one in UNEVEN_PATIENTS], UNEVEN_PATIENTS),
    ],
)
def test_repeated_id_needs_a_role(name, values, groups):
    frame = create_frame(groups, **{name: values})
    for settings in {}, {"drop": [name]}, {"features": ["x"]}:
        with pytest.raises(InputError, match=f'repeated ID.* group = "{name}"'):
            Table(data=frame, target="y", **settings).dataset()
    task = Table(data=frame, target="y", group=name)
    np.testing.assert_array_equal(task.roles().groups, pd.factorize(frame[name])[0])
    assert task.shapes().features == 1
    assert Table(data=frame, target="y", independent=True).roles().is_empty


def test_group_and_time_constrain_the_splits(plan_trials):
    frame = create_frame(patient=PATIENTS, date=DAYS[::-1])
    task = {"name": "table", "data": frame, "target": "y", "features": ["x"]}
    trial = plan_trials(task | {"group": "patient"}, "dense")[0]
    assert sum(len(set(PATIENTS[rows])) for rows in Splits(trial.task, 0, 0).rows) == 60
    (trial,) = plan_trials(task | {"time": "date"}, "dense")
    train, val, test = Splits(trial.task, 0, 0).rows
    assert test.max() < val.min() <= val.max() < train.min()


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S+00:00", "%Y.%m.%d", "%G-W%V"),
        *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%m-%Y %H:%M", "%m/%d/%Y %I:%M %p"),
        *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%a, %d %b %Y %H:%M:%S GMT"),
    ],
)
def test_dates_need_a_role_and_are_parsed(date_format):
    frame = create_frame(c=DAYS.strftime(date_format))
    with pytest.raises(InputError, match=r'a date.* time = "c"'):
        Table(data=frame, target="y", drop=["c"]).dataset()
    task = Table(data=frame, target="y", time="c", features=["c"])
    expected = DAYS.to_numpy("datetime64[D]").astype(int)
    np.testing.assert_array_equal(task.roles().times, expected)
    assert task.encode({"c": frame["c"][0]}) == task.dataset().inputs[0] == expected[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("c", DAYS),
        ("c", DAYS.date),
        ("c", DAYS.strftime("%Y%m%d").astype(int)),
        ("c", DAYS.as_unit("s").astype("int64")),
        ("c", DAYS.strftime("%Y-%m")),
        ("c", DAYS.strftime("%b %Y")),
        ("c", DAYS.to_period("Q").astype(str)),
        ("week", np.arange(300)),
        ("Year", DAYS.year),
    ],
)
def test_other_times_need_a_role_and_keep_their_order(name, values):
    frame = create_frame(**{name: values})
    with pytest.raises(InputError, match=f'time = "{name}"'):
        Table(data=frame, target="y").dataset()
    times = Table(data=frame, target="y", time=name).roles().times
    np.testing.assert_array_equal(np.unique(times, return_inverse=True)[1], pd.factorize(values)[0])


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 2: '01/02/2024' .* ambiguous"),
        (["01/13/2024", "13/01/2024"], "line 2: .* another order"),
        (["2024-01-01", "2024-02-30"], "line 2: .* not a valid date"),
        (["2024-01-01", "2024-13-01"], "line 2: .* not a valid date"),
        (["2024-01-01", "soon"], "line 2: 'soon' .* not a date"),
        (["2024-01-01", "NA"], "line 2: column 'c' is empty"),
        (["24-01-13", "24-01-14"], "may begin with its year"),
    ],
)
def test_invalid_dates_are_rejected(dates, message):
    with pytest.raises(InputError, match=message):
        Table(data=create_frame(c=dates * 150), target="y", time="c").dataset()


def test_index_and_arrays_need_a_role(tmp_path):
    frame = create_frame().set_axis(DAYS)
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    for source in {"data": frame}, {"path": tmp_path / "t.csv"}, {"path": tmp_path / "t.parquet"}:
        with pytest.raises(InputError, match='time = "column 1"'):
            Table(target="y", **source).dataset()
        assert Table(target="y", time="column 1", **source).shapes().features == 1
    for setting, values in ("time", DAYS.to_numpy()), ("group", PATIENTS):
        arrays = dict(create_frame()) | {"c": values}
        with pytest.raises(InputError, match=f'{setting} = "c"'):
            Table(data=arrays, target="y", drop=["c"]).dataset()
        assert not Table(data=arrays, target="y", **{setting: "c"}).roles().is_empty


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Id", RNG.choice(10**6, 300, replace=False)),
        ("Unnamed: 0", RNG.choice(10**4, 300, replace=False)),
        ("c", RNG.permutation(400)[:300]),
        ("c", np.arange(300) * 10.0),
    ],
)
def test_row_id_is_not_a_default_feature(name, values):
    frame = create_frame(**{name: values})
    with pytest.raises(InputError, match=rf'unique identifier.* drop = \["{name}"\]'):
        Table(data=frame, target="y", independent=True).dataset()
    assert Table(data=frame, target="y", drop=[name]).shapes().features == 1
    assert Table(data=frame, target="y", features=["x", name]).shapes().features == 2


@pytest.mark.parametrize("seed", range(6))
def test_ordinary_columns_need_no_role(seed):
    rng, row_count = np.random.default_rng(seed), [40, 300, 3000][seed % 3]
    ranges = {"age": (18, 90), "income": (10**4, 10**6), "code": (0, 30), "category_id": (0, 15)}
    ranges |= {"year": (1950, 2020), "month": (1, 13), "time": (0, 300), "user_count": (0, 99)}
    frame = pd.DataFrame({name: rng.integers(*one, row_count) for name, one in ranges.items()})
    frame["paid"] = rng.poisson(20, row_count)
    frame["state"] = rng.choice([a + b for a in "ABCD" for b in "EFGHI"], row_count)
    frame["y"] = frame["age"] > 50 if seed < 3 else frame["age"] + rng.random(row_count)
    for data in frame, frame.sort_values("age"), pd.concat([frame] * 3):
        assert len(Table(data=data, target="y").dataset()) == len(data)


@pytest.mark.parametrize("name", ["wine", "diabetes", "digits", "iris", "breast_cancer"])
def test_scikit_learn_tables_need_no_role(name):
    settings = {"scaled": False} if name == "diabetes" else {}
    frame = getattr(datasets, f"load_{name}")(as_frame=True, **settings).frame
    assert Table(data=frame, target="target").shapes().features == frame.shape[1] - 1
