import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.preprocessing import StandardScaler

from archsweep import InputError, Shapes
from archsweep.testing import check_task
from archsweep_tasks.tabular.table import Table

OLD_MEMORY_KEYS = "columns", "array", "width", "kind", "classes", "remarks"  # of release 0.2.0
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture
def make_task(tmp_path):
    """Return a factory for the task of a small CSV, with `columns` or a `cell` on line 5 set."""

    def make(columns=None, cell=None, **settings):
        defaults = {"weight": np.arange(60) + 0.1, "hue": ["red", "green"] * 30}
        frame = pd.DataFrame(defaults | {"ripe": ["yes", "no", "no"] * 20} | (columns or {}))
        if cell:
            frame = frame.astype(object)
            frame.loc[3, cell[0]] = cell[1]
        frame.to_csv(tmp_path / "fruit.csv", index=False)
        return Table(**{"path": tmp_path / "fruit.csv", "target": "ripe"} | settings)

    return make


@pytest.mark.parametrize(
    ("name", "suffix", "shapes"),
    [
        ("digits", "csv", Shapes("class", 64, outputs=10)),
        *(("wine", suffix, Shapes("class", 13, outputs=3)) for suffix in WRITERS),
        ("diabetes", "csv", Shapes("real", 10)),
        ("diabetes", "parquet", Shapes("real", 10)),
    ],
)
def test_scikit_learn_datasets_match_their_source(tmp_path, name, suffix, shapes):
    source = getattr(datasets, f"load_{name}")(as_frame=True)
    WRITERS[suffix](source.frame, path := tmp_path / f"{name}.{suffix}")
    task = Table(path=path, target="target")
    check_task(task)
    assert task.shapes() == shapes
    assert task.get_fold_count() == 5
    data = task.dataset()
    np.testing.assert_allclose(data.inputs, source.data, rtol=1e-6)
    np.testing.assert_array_equal(data.targets.ravel(), source.target)
    scaling, reference = task.scaling(data[:100]), StandardScaler().fit(source.data[:100])
    np.testing.assert_allclose(scaling.input_mean, reference.mean_, rtol=1e-4)
    np.testing.assert_allclose(scaling.input_scale, reference.scale_, rtol=1e-4)
    if shapes.kind == "real":
        assert scaling.target_mean == pytest.approx([source.target[:100].mean()])
        assert scaling.target_scale == pytest.approx([source.target[:100].std(ddof=0)])


def test_text_is_one_hot_and_not_scaled(make_task):
    task = make_task(breakdown=["hue"])
    data = task.dataset()
    assert task.shapes() == Shapes("label", 3)
    np.testing.assert_allclose(data.inputs[:2], [[0.1, 0, 1], [1.1, 1, 0]])
    assert data.targets[:2].tolist() == [1, 0]
    assert data.fields["hue"][:2].tolist() == ["red", "green"]
    assert task.describe(data[:1]) == {"weight": 0.1, "hue": "red", "ripe": "yes"}
    assert task.scaling(data).input_scale[1:].tolist() == [1, 1]
    assert "'yes' as positive" in task.note()


def test_settings_select_columns_and_encoding(make_task):
    assert make_task(positive="no").dataset().targets[:2].tolist() == [0, 1]
    assert make_task(drop=["Hue"]).shapes().features == 1
    assert make_task(features=["hue"]).shapes().features == 2
    check_task(coded := make_task({"hue": [10, 20, 30] * 20}, categories=["hue"]))
    assert coded.shapes().features == 4
    grades = make_task({"ripe": [3, 5, 9] * 20}, kind="class")
    assert grades.decode({}, np.array(2)) == 9
    assert len((task := make_task(cell=("weight", ""), missing="drop")).dataset()) == 59
    assert "empty cell: 1" in task.note()
    assert make_task(cell=("ripe", "YES")).dataset().targets[3] == 1
    assert make_task(cell=("hue", "\uff52ed")).shapes().features == 3


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("marker", ["", "NA", "n/a", "?", "null", "-"])
def test_missing_marker_in_text_target_is_not_a_class(make_task, marker, missing):
    task = make_task(cell=("ripe", marker), missing=missing)
    assert (task.shapes().kind, len(task.dataset())) == ("label", 59)
    assert "Rows left out for an empty" in task.note()


def test_class_that_resembles_a_missing_marker_is_kept(make_task):
    for classes in ["+", "-"], ["none", "mild", "severe"]:
        assert len(make_task({"ripe": np.resize(classes, 60)}).memory()["classes"]) == len(classes)
    assert make_task(cell=("ripe", "NA"), categories=["ripe"]).shapes().outputs == 3
    assert make_task(cell=("hue", "red."), categories=["hue"]).shapes().features == 4


@pytest.mark.parametrize(("count", "expected"), [(1, "fraud"), (23, "fraud"), (24, "legit")])
def test_rare_class_is_positive(make_task, count, expected):
    labels = np.where(np.arange(60) < count, "fraud", "legit")
    task = make_task({"ripe": labels})
    np.testing.assert_array_equal(task.dataset().targets, labels == expected)
    assert f"{expected!r} as positive" in task.note()
    assert make_task({"ripe": labels}, positive="legit").memory()["classes"][1] == "legit"


def test_imputation_uses_the_training_rows(make_task):
    weights, hues = np.arange(60) ** 2 / 7, ["red", "green", None] * 20
    weights[::4] = np.nan
    task = make_task({"weight": weights, "hue": hues, "size": np.arange(60) % 7}, missing="impute")
    rows = task.dataset()
    assert rows.inputs[:3, 1:4].tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
    scaling, median = task.scaling(rows[:20]), np.nanmedian(weights[:20])
    assert scaling.input_fill[0] == pytest.approx(median)
    assert scaling.input_mean[0] == pytest.approx(np.nan_to_num(weights[:20], nan=median).mean())
    for index in range(4):
        record = json.loads(json.dumps(task.describe(rows[[index]]), allow_nan=False))
        np.testing.assert_allclose(task.encode(record), rows.inputs[index], rtol=1e-6)


def test_test_file_is_encoded_as_the_training_file(make_task, tmp_path):
    (test_path := tmp_path / "test.csv").write_text("Ripe,hue,weight\nYES,blue,1\nno,Red,2\n")
    task = make_task(test_path=test_path)
    assert task.get_fold_count() is None
    test = task.dataset()[task.roles().is_test]
    assert (test.inputs.tolist(), test.targets.tolist()) == ([[1, 0, 0], [2, 0, 1]], [1, 0])
    digest = task.digest()
    for text, message in [
        ("ripe,hue,weight\nmaybe,red,1\n", "no class 'maybe'"),
        ("ripe,hue,weight\nno,red,1\nno,red,x\n", "test.csv, line 3: 'x' in column 'weight'"),
        ("ripe,hue,weight\nno,red,\n", "test.csv, line 2: column 'weight' is empty"),
        ("ripe,hue\nno,red\n", "test.csv: unknown column 'weight'"),
    ]:
        test_path.write_text(text)
        task = make_task(test_path=test_path)
        assert task.digest() != digest
        with pytest.raises(InputError, match=message):
            task.dataset()


def test_digest_does_not_parse_the_file(tmp_path):
    (path := tmp_path / "t.csv").write_text('"')
    code = (
        "import sys; from archsweep_tasks.tabular.table import Table;"
        f"Table(path={str(path)!r}, target='y').digest(); print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_file_that_changes_after_its_digest_is_rejected(make_task):
    (task := make_task()).digest()
    make_task(cell=("weight", 7))
    with pytest.raises(InputError, match="the data changed"):
        task.dataset()


def test_frame_is_read_as_its_file(make_task):
    expected = make_task(cell=("weight", ""), missing="impute")
    frame = pd.read_csv(expected.path)
    typed = frame.convert_dtypes().astype({"hue": "category"}).rename_axis("id")
    for data in frame, typed, frame.astype(object):
        task = Table(data=data, target="ripe", missing="impute")
        np.testing.assert_array_equal(task.dataset().inputs, expected.dataset().inputs)
        assert task.memory() == expected.memory()
        assert task.digest() == task.replace(data=data.copy()).digest()
        assert task.digest() != task.replace(data=data[::-1]).digest()
        assert "green" not in repr(task) + task.model_dump_json()
        assert b"pandas" not in (pickled := pickle.dumps(task))
        assert len(pickle.loads(pickled).dataset()) == 60
        assert task.data is data


def test_dict_is_read_as_an_npz(tmp_path):
    x = np.random.default_rng(0).random((30, 4), "float32")
    x[0, 0] = np.nan
    labels = pd.Series([None, *"ab" * 14, "NA"])
    np.savez(test_path := tmp_path / "test.npz", x=x[:3], y=list("aba"), site=[7, 7, 8])
    settings = {"target": "y", "group": "site", "missing": "impute", "test_path": test_path}
    task = Table(data=(data := {"x": x, "y": labels, "site": np.arange(30) // 3}), **settings)
    np.testing.assert_array_equal(task.dataset().inputs, np.vstack([x[1:-1], x[:3]]))
    assert (task.roles().is_test.sum(), len(set(task.roles().groups))) == (3, 10)
    assert task.digest() == Table(data=data | {"x": np.asfortranarray(x)}, **settings).digest()
    assert task.digest() != Table(data=data | {"x": x + 1}, **settings).digest()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": ["secret"]}, "DataFrame or a dict of arrays, not list"),
        ({"data": {"x": ["secret"]}, "path": "a.npz"}, "path or data, not both"),
        ({"path": "a.csv", "test_path": "b.npz"}, "test_path must be"),
        ({"path": "a.csv", "group": "g", "independent": True}, "group or independent"),
        ({"path": "a.csv", "time": "Y"}, "cannot be time too"),
        ({}, "path is missing"),
    ],
)
def test_conflicting_sources_and_roles_are_rejected(settings, message):
    with pytest.raises(ValueError, match=message) as error:
        Table(target="y", **settings).digest()
    assert "secret" not in str(error.value)


def test_folds_are_the_default_of_small_data_only(make_task, tmp_path):
    assert make_task(folds=3).get_fold_count() == 3
    assert make_task(split=[0.7, 0.15, 0.15]).get_fold_count() is None
    np.savez(tmp_path / "big.npz", x=np.arange(2000), y=np.arange(2000) % 2)
    assert Table(path=tmp_path / "big.npz", target="y").get_fold_count() is None


def test_pickled_and_restored_tasks_do_not_read_the_file(make_task):
    other_digest = make_task(cell=("weight", 7)).digest()
    task = make_task()
    assert task.digest() != other_digest
    pickled = pickle.dumps(task)
    stored = json.dumps([task.model_dump(mode="json"), task.memory()])
    task.path.unlink()
    worker = pickle.loads(pickled)
    assert (len(worker.dataset()), worker.digest()) == (60, task.digest())
    settings, memory = json.loads(stored)
    assert set(memory) == {*OLD_MEMORY_KEYS, "dates", "step_shape", "imputes"}
    predictor = Table(**settings)
    predictor.recall({key: memory[key] for key in OLD_MEMORY_KEYS})
    assert predictor.encode({"hue": "Green", "Weight": "3", "id": 1}).tolist() == [3, 1, 0]
    assert predictor.decode({}, np.array(1)) == "yes"
    for record, message in [
        ({"weight": 1}, "no 'hue'"),
        ({"weight": 1, "hue": "red."}, "hue: 'red.' differs from 'red' only in punctuation"),
        ({"weight": None, "hue": "red"}, "weight: "),
        ({"weight": 1e300, "hue": "red"}, "too large"),
    ]:
        with pytest.raises(InputError, match=message):
            predictor.encode(record)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cell": ("weight", "")}, "line 5: column 'weight' is empty"),
        ({"cell": ("ripe", "")}, "line 5: column 'ripe' is empty"),
        ({"cell": ("weight", "3.1o")}, "line 5: '3.1o' in column 'weight' is not a number"),
        ({"cell": ("weight", "1e300")}, "line 5: .* too large"),
        ({"cell": ("weight", "high"), "target": "weight"}, "line 5: 'high'"),
        ({"cell": ("hue", "Total")}, "line 5: 'Total' looks like a totals row"),
        (
            {"columns": {"weight": ["kg", *range(59)], "hue": ["", *"r" * 59]}, "missing": "drop"},
            "line 2: 'kg' in column 'weight' is not a number",
        ),
        ({"columns": {"id": [f"row{i}" for i in range(60)]}}, "'id' has 60 different values"),
        ({"columns": {"weight": [f"{i % 9} kg" for i in range(60)]}}, "'0 kg' .* with a unit"),
        ({"cell": ("hue", "red.")}, "line 5: 'red.' .* differs from 'red' only in punctuation"),
        ({"cell": ("ripe", "Yes.")}, "line 5: 'Yes.' .* only in punctuation"),
        ({"columns": {"hue": [""] * 60}, "missing": "impute"}, "'hue' has no value"),
        ({"cell": ("ripe", "NA")}, "line 5: column 'ripe' is empty or NA"),
        ({"columns": {"ripe": [3, 5, 9] * 20}}, "classes or quantities"),
        ({"columns": {"ripe": ["yes"] * 60}}, "always 'yes'"),
        ({"target": "ripen"}, "Did you mean 'ripe'"),
        ({"kind": "real"}, "line 2: 'yes'"),
        ({"target": "weight", "kind": "class"}, "60 different values"),
        ({"positive": "maybe"}, "not positive = 'maybe'"),
        ({"drop": ["weight", "hue"]}, "no column to read"),
        ({"path": "absent/fruit.csv"}, "cannot be read"),
    ],
)
def test_invalid_table_is_rejected(make_task, changes, message):
    with pytest.raises(InputError, match=f"fruit.csv.*{message}"):
        make_task(**changes).dataset()


@pytest.mark.parametrize(
    "settings", [{"features": ["Ripe"]}, {"samples": 20}, {"tests": {"more": {}}}]
)
def test_leaking_or_unused_settings_are_rejected(make_task, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        make_task(**settings)


@pytest.mark.parametrize(
    ("shape", "targets", "shapes"),
    [
        ((30, 4), np.arange(30) % 2 == 0, Shapes("label", 4)),
        ((30, 8, 4), np.array(list("abc") * 10), Shapes("class", 4, 8, 3)),
        (
            (30, 8, 4, 3),
            np.arange(60).reshape(30, 2) / 7,
            Shapes("real", 12, 8, 2, step_shape=(4, 3)),
        ),
    ],
)
def test_npz_shapes_and_encoding(tmp_path, shape, targets, shapes):
    inputs = np.random.default_rng(0).random(shape)
    np.savez(tmp_path / "data.npz", x=inputs, y=targets)
    task = Table(path=tmp_path / "data.npz", target="y")
    check_task(task)
    assert task.shapes() == shapes
    np.testing.assert_allclose(task.encode({"x": inputs[3].tolist()}), task.dataset().inputs[3])
    for invalid in ([1], [[1], [1, 2]], ["a"], [None] * 4):
        with pytest.raises(InputError, match="x: expected"):
            task.encode({"x": invalid})


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([{}] * 20)}, "plain arrays"),
        ({"x": np.full((20, 2), np.nan)}, r"x\[0, 0\] is nan"),
        ({"x": np.zeros((21, 2))}, "21 rows"),
        ({"x": np.array(["a"] * 20)}, "must hold numbers"),
        ({"z": np.zeros(20)}, "name one array"),
        ({"y": np.eye(20)}, "one-hot"),
        ({"x": np.zeros(4), "y": np.arange(4)}, "too few"),
        (None, "not a readable"),
    ],
)
def test_invalid_arrays_are_rejected(tmp_path, arrays, message):
    path = tmp_path / "data.npz"
    path.write_text("x,y")
    if arrays:
        np.savez(path, **{"x": np.zeros((20, 2)), "y": np.arange(20) % 2} | arrays)
    with pytest.raises(InputError, match=f"data.npz.*{message}"):
        Table(path=path, target="y").dataset()
